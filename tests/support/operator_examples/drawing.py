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
