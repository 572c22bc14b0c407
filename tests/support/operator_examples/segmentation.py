"""Calls of the operators on masks. Most leave one choice, so that their values can be compared."""

import numpy as np

import ogive as og
from operator_examples import Example, example

_SIZE = 3


def _shapes(rng):
    ndim = int(rng.integers(1, 5))
    return rng.integers(2, (90, 14, 8, 5)[ndim - 1], (_SIZE, ndim))


def _batch(rows):
    return og.Batch([np.array(row, np.int32) for row in rows])


@example("segmentation.random_mask_pixel")
def random_mask_pixel(rng):
    dtype = rng.choice(["u1", "i1", "u2", "i4", "i8", "f4"])
    masks = [rng.integers(0, 5, shape).astype(dtype) for shape in _shapes(rng)]
    for mask in masks:
        mask.flat[rng.integers(mask.size)] = 9
    choices = [{"value": 9}, {"threshold": 4.5}, {"value": _batch([9] * _SIZE)}, {}]
    arguments = choices[rng.integers(len(choices))]
    return Example([og.Batch(masks)], arguments | {"foreground": 1}, drawn=not arguments)


@example("segmentation.random_object_bbox")
def random_object_bbox(rng):
    dtype = rng.choice(["u1", "i1", "u2", "i2", "u4", "i4"])
    masks = [rng.choice(3, shape, p=[0.4, 0.45, 0.15]).astype(dtype) for shape in _shapes(rng)]
    choices = [
        {"ignore_class": True},
        {"classes": [1], "output_class": True},
        {"classes": _batch(rng.integers(0, 4, (_SIZE, 1))), "output_class": True},
        {"class_weights": [0.0, 2.0], "threshold": rng.integers(1, 3, masks[0].ndim).tolist()},
        {"class_weights": [1.0], "background": 1, "cache_objects": True},
        {"foreground_prob": 0.0, "background": 2, "output_class": True},
    ]
    form = str(rng.choice(["anchor_shape", "start_end", "box"]))
    arguments = choices[rng.integers(len(choices))] | {"format": form, "k_largest": 1}
    return Example([og.Batch(masks)], arguments)


@example("segmentation.select_masks")
def select_masks(rng):
    width, dtype = rng.integers(1, 4), rng.choice(["f4", "i4", "u1", "f8"])
    ids, polygons, vertices = [], [], []
    for count in rng.integers(0, 7, _SIZE):
        # DALI keeps only the last polygon of a mask, so each has just one here.
        masks, edges = rng.permutation(9)[:count], np.cumsum(rng.integers(3, 7, count + 1))
        polygons.append(np.column_stack([masks, edges[:-1], edges[1:]]))
        vertices.append(rng.uniform(0, 99, (edges[-1], width)).astype(dtype))
        ids.append(rng.permutation(masks)[: rng.integers(0, 5)])
    inputs = [_batch(ids), _batch(polygons), og.Batch(vertices)]
    return Example(inputs, {"reindex_masks": bool(rng.integers(2))})


@example("roi_random_crop")
def roi_random_crop(rng):
    shapes = _shapes(rng)
    crop, drawn = rng.integers(1, shapes + 1), bool(rng.random() < 0.3)
    start = rng.integers(0, shapes - crop + 1)
    size = rng.integers(0, crop + 1) if drawn else crop
    arguments = {"crop_shape": _batch(crop), "roi_start": _batch(start)}
    far = {"roi_shape": size} if rng.random() < 0.5 else {"roi_end": start + size}
    bounds = rng.choice(["input", "in_shape", "none"])
    more = far | ({"in_shape": shapes} if bounds == "in_shape" else {})
    inputs = [og.Batch([np.zeros(shape, "u1") for shape in shapes])] if bounds == "input" else []
    return Example(inputs, arguments | {k: _batch(x) for k, x in more.items()}, drawn=drawn)
