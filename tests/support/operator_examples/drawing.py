"""Calls of the random operators, of `transforms` and of `coord_transform`."""

import numpy as np

import ogive as og
from operator_examples import Example, example

_SIZE = 3


def _frames(rng):
    """Return the length of each sample's sequence, or None for samples that are not sequences."""
    return rng.integers(1, 4, _SIZE) if rng.random() < 0.35 else None


def _varying(rng, frames, shape, low=-3, high=3):
    """Return a batch of numbers of `shape` for each frame, or without `frames` for each sample."""
    if frames is None:
        return og.Batch(rng.uniform(low, high, (_SIZE, *shape)).astype("f4"))
    samples = [rng.uniform(low, high, (count, *shape)).astype("f4") for count in frames]
    return og.Batch(samples, "F" + "*" * len(shape))


def _argument(rng, frames, shape, low=-3, high=3):
    if rng.random() < 0.35:
        return rng.uniform(low, high, shape).astype("f4").ravel().tolist() if shape else float(high)
    return _varying(rng, frames if rng.random() < 0.6 else None, shape, low, high)


def _transform(rng, frames, count, arguments, centered=True):
    if centered and rng.random() < 0.6:
        arguments["center"] = _argument(rng, frames, (count,))
    inputs = []
    if rng.random() < 0.6:
        inputs = [_varying(rng, frames if rng.random() < 0.7 else None, (count, count + 1))]
    return Example(inputs, arguments | {"reverse_order": bool(rng.integers(2))}, 1e-5, 1e-5)


@example("transforms.translation")
def translation(rng):
    frames, count = _frames(rng), int(rng.integers(1, 5))
    return _transform(rng, frames, count, {"offset": _argument(rng, frames, (count,))}, False)


@example("transforms.scale")
def scale(rng):
    frames, count = _frames(rng), int(rng.integers(2, 5))
    if rng.random() < 0.3:
        return _transform(rng, frames, count, {"scale": _argument(rng, frames, ()), "ndim": count})
    return _transform(rng, frames, count, {"scale": _argument(rng, frames, (count,))})


@example("transforms.rotation")
def rotation(rng):
    frames, count = _frames(rng), int(rng.integers(2, 4))
    arguments = {"angle": _argument(rng, frames, (), -400, 400)}
    if count == 3:
        arguments["axis"] = _argument(rng, frames, (3,))
    return _transform(rng, frames, count, arguments)


@example("transforms.shear")
def shear(rng):
    frames, count = _frames(rng), int(rng.integers(2, 4))
    name, limit = ("angles", 70) if rng.random() < 0.5 else ("shear", 3)
    shape = (2,) if count == 2 else (3, 2)
    return _transform(rng, frames, count, {name: _argument(rng, frames, shape, -limit, limit)})


@example("transforms.crop")
def crop(rng):
    frames, count = _frames(rng), int(rng.integers(1, 4))
    ranges = {"from_start": (2, 3), "to_start": (-3, 3), "to_end": (-3, 3)}
    arguments = {"from_end": _argument(rng, frames, (count,), *[(4, 9), (-4, -1)][rng.integers(2)])}
    for name, limits in ranges.items():
        if rng.random() < 0.7:
            arguments[name] = _argument(rng, frames, (count,), *limits)
    return _transform(rng, frames, count, arguments | {"absolute": bool(rng.integers(2))}, False)


@example("transforms.combine")
def combine(rng):
    frames, count = _frames(rng), int(rng.integers(1, 5))
    inputs = [
        _varying(rng, frames if rng.random() < 0.7 else None, (count, count + 1))
        for _ in range(rng.integers(2, 5))
    ]
    return Example(inputs, {"reverse_order": bool(rng.integers(2))}, 1e-5, 1e-5)


@example("coord_transform")
def coord_transform(rng):
    frames, (rows, columns) = _frames(rng), rng.integers(1, 6, 2).tolist()
    rows = columns if rng.random() < 0.5 else rows
    dtype = str(rng.choice(["uint8", "int16", "uint16", "int32", "float32"]))
    leading = [()] * _SIZE if frames is None else [(count,) for count in frames]
    samples = [rng.uniform(0, 99, (*x, rng.integers(1, 9), columns)).astype(dtype) for x in leading]
    arguments = {"MT": _argument(rng, frames, (rows, columns + 1))}
    if rng.random() < 0.6:
        diagonal = rows == columns and rng.random() < 0.3
        arguments = {"M": _argument(rng, frames, () if diagonal else (rows, columns))}
        if rng.random() < 0.7:
            arguments["T"] = _argument(rng, frames, (rows,) if rng.random() < 0.7 else ())
    whole = dtype != "float32" and rng.random() < 0.5
    if whole:
        arguments["dtype"] = dtype
    data = og.Batch(samples, "" if frames is None else "FXC")
    return Example([data], arguments, atol=1 if whole else 1e-3)


_WHOLE = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


def _pixels(rng, layouts=("HWC", "CHW", "FHWC", "")):
    layout, dtype = str(rng.choice(layouts)), rng.choice([*_WHOLE, "uint8", "float32", "float32"])
    shapes = rng.integers(1, 5, (_SIZE, len(layout) or 2))
    return og.Batch([rng.uniform(0, 100, shape).astype(dtype) for shape in shapes], layout)


def _shaped(rng, inputs, arguments):
    """Return a call of a random operator that is given an input, a shape, or neither."""
    way = rng.integers(4)
    if way == 1:
        inputs = [*inputs, _pixels(rng)]
    elif way == 2:
        arguments["shape"] = rng.integers(1, 5, rng.integers(1, 3)).tolist()
    elif way == 3:
        arguments["shape"] = og.Batch(rng.integers(1, 5, (_SIZE, 2), np.int32))
    return Example(inputs, arguments, drawn=True)


@example("random.normal")
def normal(rng):
    arguments = {"mean": _argument(rng, None, ()), "stddev": _argument(rng, None, (), 0, 9)}
    if rng.random() < 0.6:
        arguments["dtype"] = str(rng.choice([*_WHOLE, "float64"]))
    return _shaped(rng, [], arguments)


@example("random.beta")
def beta(rng):
    arguments = {name: _argument(rng, None, (), 0.1, 3) for name in ("alpha", "beta")}
    return _shaped(rng, [], arguments | {"dtype": str(rng.choice(["float32", "float64"]))})


@example("random.choice")
def choice(rng):
    counts = rng.integers(1, 6, _SIZE)
    if rng.random() < 0.3:
        a = og.Batch(counts.astype(rng.choice(_WHOLE)))
    else:
        rest, dtype = rng.integers(1, 4, rng.integers(3)), rng.choice([*_WHOLE, "float32", "bool"])
        samples = [rng.uniform(0, 9, (count, *rest)).astype(dtype) for count in counts]
        a = og.Batch(samples, "ABC"[: 1 + len(rest)] if rng.random() < 0.5 else "")
    if rng.random() < 0.5:
        return _shaped(rng, [a], {})
    certain = og.Batch([np.eye(count, dtype="f4")[rng.integers(count)] for count in counts])
    return _shaped(rng, [a], {"p": certain})._replace(drawn=False)


@example("noise.gaussian")
def gaussian(rng):
    stddev = _argument(rng, None, (), 0, 9) if (drawn := bool(rng.integers(2))) else 0.0
    arguments = {"mean": _argument(rng, None, (), -150, 150), "stddev": stddev}
    return Example([_pixels(rng)], arguments, atol=1e-4, drawn=drawn)


@example("noise.salt_and_pepper")
def salt_and_pepper(rng):
    arguments = {"per_channel": bool(rng.integers(2))}
    for name in ("prob", "salt_vs_pepper"):
        arguments[name] = og.Batch((rng.random(_SIZE) < 0.6).astype("f4"))
    for name in ("salt_val", "pepper_val"):
        if rng.random() < 0.5:
            arguments[name] = og.Batch(rng.integers(0, 120, _SIZE).astype("f4"))
    return Example([_pixels(rng)], arguments)


@example("noise.shot")
def shot(rng):
    return Example([_pixels(rng)], {"factor": _argument(rng, None, (), 0.1, 20)}, drawn=True)


@example("batch_permutation")
def batch_permutation(rng):
    arguments = {name: bool(rng.integers(2)) for name in ("allow_repetitions", "no_fixed_points")}
    return Example([], arguments)


@example("random_crop_generator")
def random_crop_generator(rng):
    shapes = rng.integers(1, 500, (_SIZE, rng.integers(2, 4))).astype(
        rng.choice(["i2", "u2", "i4", "i8"])
    )
    arguments = {"random_area": [0.2, 0.9], "num_attempts": int(rng.integers(1, 20))}
    return Example([og.Batch(shapes)], arguments | {"random_aspect_ratio": [0.5, 2.0]}, drawn=True)
