"""Random calls of `gaussian_blur`, `laplacian` and `filter`."""

import numpy as np

import ogive as og
from operator_examples import Example, example

_SAMPLES = 2
_IMAGES = ["HWC", "HWC", "HW", "CHW", "FHWC", "FCHW", "FHW"]
_LAYOUTS = [*_IMAGES, "W", "FCW", "DHW", "DHWC", "CDHW", "FDHWC"]
_DTYPES = ["uint8"] * 4 + ["float32", "int8", "uint16", "int16", "int32", "uint32", "int64"]


def _data(rng, layouts, dtypes, least=1):
    layout, dtype = str(rng.choice(layouts)), np.dtype(rng.choice(dtypes))
    most = {"F": 2, "C": 3, "D": 4, "H": 6, "W": 6 if "D" in layout else 12}
    lowest = dict.fromkeys("HW", least)
    shapes = [
        [rng.integers(lowest.get(x, 1), most[x] + 1) for x in layout] for _ in range(_SAMPLES)
    ]
    low = 0 if dtype.kind == "u" else -100
    return og.Batch([rng.integers(low, low + 228, shape).astype(dtype) for shape in shapes], layout)


def _varied(rng, data, draw, dtype, constant=True):
    """Return what `draw` gives as a constant, for each sample, or for each frame."""
    form = rng.integers(0 if constant else 1, 3)
    if form == 0:
        return np.asarray(draw(), dtype).tolist()
    if form == 1 or not data.layout.startswith("F"):
        return og.Batch([np.asarray(draw(), dtype) for _ in data])
    frames = [np.array([draw()] * len(x), dtype) for x in data]
    for own in frames:
        own[0] = rng.permuted(own[0]) if own.ndim > 1 else draw()
    return og.Batch(frames, "F" + "*" * (frames[0].ndim - 1))


def _by_axis(rng, data, choices, dtype):
    size = None if rng.random() < 0.5 else len(data.layout.strip("FC"))
    return _varied(rng, data, lambda: rng.choice(choices, size), dtype)


def _call(rng, inputs, arguments):
    if rng.random() < 0.3:
        arguments["dtype"] = "float32"
    dtype = np.dtype(arguments.get("dtype", inputs[0].dtype))
    half = inputs[0].dtype == np.float16  # DALI then rounds its products to float16.
    if dtype.kind == "f":
        return Example(inputs, arguments, atol=2e-4, rtol=3e-3 if half else 1e-5)
    return Example(inputs, arguments, atol=1, rtol=1e-5)


@example("gaussian_blur")
def gaussian_blur(rng):
    data, form = _data(rng, _LAYOUTS, [*_DTYPES, "float16", "float64"]), rng.integers(3)
    arguments = {}
    if form != 0:
        arguments["sigma"] = _by_axis(rng, data, [0.1, 1 / 3, 0.6, 1, 1.7, 2.5], np.float32)
    if form != 1:
        arguments["window_size"] = _by_axis(rng, data, [1, 3, 5, 9, 23], np.int32)
    return _call(rng, [data], arguments)


@example("laplacian")
def laplacian(rng):
    data, arguments = _data(rng, _LAYOUTS, [*_DTYPES, "float16"], least=2), {}
    if rng.random() < 0.7:
        arguments["window_size"] = _by_axis(rng, data, [3, 3, 5], np.int32)
    if rng.random() < 0.5:
        arguments["smoothing_size"] = _by_axis(rng, data, [1, 3, 5], np.int32)
    if rng.random() < 0.3:
        arguments["normalized_kernel"] = True
    elif rng.random() < 0.5:
        arguments["scale"] = _by_axis(rng, data, [-0.5, 0.125, 0.25, 1], np.float32)
    return _call(rng, [data], arguments)


@example("filter")
def filter(rng):
    data = _data(rng, _IMAGES, ["uint8", "uint8", "uint16", "int16", "float32"], least=4)

    def weights():
        return rng.integers(-3, 8, rng.integers(2, 5, 2)) / 16

    inputs = [data, _varied(rng, data, weights, np.float32, constant=False)]
    borders = ["reflect_101", "reflect_1001", "wrap", "clamp", "constant"]
    arguments = {"border": str(rng.choice(borders))}
    if arguments["border"] == "constant" and rng.random() < 0.7:
        inputs.append(_varied(rng, data, lambda: rng.integers(100), data.dtype, constant=False))
    if rng.random() < 0.5:
        arguments["anchor"] = _varied(rng, data, lambda: rng.integers(-1, 2, 2), np.int32)
    if rng.random() < 0.25:
        arguments["mode"] = "valid"
    # Sums of sixteenths are exact, so even the ties must agree.
    return _call(rng, inputs, arguments)._replace(atol=0, rtol=0)
