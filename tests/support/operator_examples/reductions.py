"""Random calls of the reductions, `equalize` and `nonsilent_region`."""

from functools import partial

import numpy as np

import ogive as og
from operator_examples import Example, example

_DTYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64", "float32"]


def _reduction(name, rng):
    layout = str(rng.choice(["t", "HW", "HWC", "CHW", "FHWC"]))
    dtype, ndim = np.dtype(str(rng.choice(_DTYPES))), len(layout)
    shapes = rng.integers(1, [80, 20, 8, 5][ndim - 1], (2, ndim))
    samples = [rng.uniform(-100 * (dtype.kind != "u"), 100, x).astype(dtype) for x in shapes]
    spread, keep = name in ("variance", "std_dev"), bool(rng.integers(2))
    # Over no axes, DALI ignores the mean.
    axes = rng.permutation(ndim)[: rng.integers(int(spread), ndim + 1)].tolist()
    named = [
        {"axes": [axis - ndim * int(rng.integers(2)) for axis in axes]},
        {"axis_names": "".join(layout[axis] for axis in axes)},
    ]
    arguments = {"keep_dims": keep} | (named[rng.integers(2)] if len(axes) < ndim else {})
    inputs = [og.Batch(samples, layout)]
    if spread:
        means = [x.mean(tuple(axes), keepdims=keep) + rng.normal() for x in samples]
        inputs.append(og.Batch([np.asarray(mean, np.float32) for mean in means]))
        arguments["ddof"] = int(rng.integers(2))
    elif name not in ("min", "max") and rng.random() < 0.3 and (name, dtype.itemsize) != ("sum", 8):
        whole = name == "mean" and dtype.kind != "f" and dtype.itemsize > 2
        arguments["dtype"] = dtype.name if whole else "float32"
    integers = arguments.get("dtype", dtype.name if name == "sum" else "float32") != "float32"
    if integers or name in ("min", "max"):
        return Example(inputs, arguments)
    return Example(inputs, arguments, atol=1e-3 if name == "sum" else 1e-5, rtol=1e-6)


for _name in ("sum", "mean", "mean_square", "rms", "min", "max", "variance", "std_dev"):
    example(f"reductions.{_name}")(partial(_reduction, _name))


@example("equalize")
def equalize(rng):
    layout = str(rng.choice(["HW", "HWC", "CHW", "FHW", "FHWC", "FCHW"]))
    channels, samples = int(rng.choice([1, 2, 3, 3, 4, 5])), []
    for _ in range(2):
        lengths = {"F": rng.integers(1, 3), "C": channels}
        shape = [lengths.get(letter) or rng.integers(1, 14) for letter in layout]
        values = rng.normal(rng.uniform(0, 255), rng.choice([0, 2, 60]), shape)
        samples.append(values.clip(0, 255).astype(np.uint8))
    return Example([og.Batch(samples, layout)], {})


@example("nonsilent_region")
def nonsilent_region(rng):
    dtype, samples = str(rng.choice(["float32", "float32", "int16", "int32", "int8"])), []
    for length in rng.integers(1, 700, 2):
        distance = np.linspace(-1, 1, length) - rng.uniform(-0.7, 0.7)
        envelope = 120 * np.exp(-((distance / rng.uniform(0.05, 0.4)) ** 2))
        samples.append((envelope * rng.uniform(-1, 1, length)).astype(dtype))
    arguments = {"cutoff_db": rng.uniform(-40, -1), "window_length": 1 << int(rng.integers(10))}
    if rng.random() < 0.3:
        arguments["reference_power"] = 10 ** rng.uniform(2, 5)
    return Example([og.Batch(samples)], arguments)
