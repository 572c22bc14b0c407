"""Random calls of the operators on boxes."""

import numpy as np

import ogive as og
from operator_examples import Example, example


def random_boxes(rng, count, ndim=2, grid=None):
    """Return boxes as starts and ends. Those on a coarse `grid` often tie."""
    if grid:
        points = np.sort([rng.permutation(grid + 1)[:2] for _ in range(count * ndim)], -1) / grid
    else:
        points = np.sort(rng.random((count * ndim, 2)), -1)
    return points.reshape(count, ndim, 2).transpose(0, 2, 1).reshape(count, 2 * ndim).astype("f4")


def labelled_boxes(rng, ltrb=True, grid=None):
    boxes = [random_boxes(rng, count, grid=grid) for count in rng.integers(0, 7, 4)]
    for sample in () if ltrb else boxes:
        sample[:, 2:] -= sample[:, :2]
    return og.Batch(boxes), og.Batch([rng.integers(1, 80, len(x), np.int32) for x in boxes])


def _each(rng, low, high, dtype=np.float32):
    values = rng.uniform(low, high, 4).astype(dtype)
    return og.Batch(values) if rng.integers(2) else values[0].item()


@example("bb_flip")
def bb_flip(rng):
    ltrb = bool(rng.integers(2))
    flags = {name: _each(rng, 0, 2, np.int32) for name in ("horizontal", "vertical")}
    return Example([labelled_boxes(rng, ltrb)[0]], {"ltrb": ltrb, **flags}, atol=2e-7)


@example("bbox_paste")
def bbox_paste(rng):
    ltrb = bool(rng.integers(2))
    places = {"ratio": _each(rng, 1, 4), "paste_x": _each(rng, 0, 1), "paste_y": _each(rng, 0, 1)}
    return Example([labelled_boxes(rng, ltrb)[0]], {"ltrb": ltrb, **places}, atol=3e-7)


@example("box_encoder")
def box_encoder(rng):
    grid = [None, 4, 8][rng.integers(3)]
    arguments = {
        "anchors": random_boxes(rng, rng.integers(1, 50), grid=grid or 64).ravel().tolist(),
        "criteria": [0.0, 0.25, 0.5, 1.0][rng.integers(4)],
        "offset": bool(rng.integers(2)),
        "scale": [1.0, 256.0][rng.integers(2)],
        "means": rng.uniform(-1, 1, 4).tolist(),
        "stds": rng.uniform(0.1, 1, 4).tolist(),
    }
    return Example(list(labelled_boxes(rng, grid=grid)), arguments, atol=1e-5, rtol=1e-5)


@example("bbox_rotate")
def bbox_rotate(rng):
    ltrb, relative = bool(rng.integers(2)), bool(rng.integers(2))
    boxes, labels = labelled_boxes(rng, ltrb)
    shapes = rng.integers(50, 200, (4, 3), np.int32)
    arguments = {
        "angle": _each(rng, -400, 400),
        "input_shape": og.Batch(shapes),
        "shape_layout": ["HW", "HWC", "CHW"][rng.integers(3)],
        "bbox_layout": "xyXY" if ltrb else "xyWH",
        "bbox_normalized": relative,
        "mode": ["expand", "fixed", "halfway"][rng.integers(3)],
        "remove_threshold": [0.0, 0.1, 0.6, 0.99][rng.integers(4)],
        **[{}, {"keep_size": True}, {"size": [80.0, 120.0]}][rng.integers(3)],
    }
    inputs = [boxes if relative else og.Batch([50 * x for x in boxes]), labels]
    return Example(inputs[: rng.integers(1, 3)], arguments, atol=1e-5 if relative else 1e-3)
