"""Random calls of the warps."""

import numpy as np

import ogive as og
from operator_examples import Example, example

_LAYOUTS = ["HWC", "HWC", "FHWC", "DHWC", "FDHWC"]
_COUNT = 2


def _chosen(rng, options):
    return options[rng.integers(len(options))]


def _images(rng, layout, dtype, counts=(1, 3, 3, 4, 2, 5)):
    channels, longest = _chosen(rng, counts), 8 if "D" in layout else 14
    limits = {"F": (1, 4), "D": (2, 5), "H": (2, longest), "C": (channels, channels + 1)}
    limits["W"] = (longest - 6, longest)
    shapes = [[rng.integers(*limits[letter]) for letter in layout] for _ in range(_COUNT)]
    low = 0 if dtype.startswith("u") else -100
    return og.Batch([rng.integers(low, 256, shape).astype(dtype) for shape in shapes], layout)


def _varied(rng, images, draw):
    """Return float32 values for each sample, or at times for each frame."""
    if images.layout[0] == "F" and rng.random() < 0.7:
        frames = [np.array([draw() for _ in x], np.float32) for x in images]
        return og.Batch(frames, "F" + "*" * (frames[0].ndim - 1))
    return og.Batch([np.array(draw(), np.float32) for _ in images])


def _argument(rng, images, draw):
    if rng.random() < 0.7:
        return _varied(rng, images, draw)
    value = np.array(draw(), np.float32)
    return value.ravel().tolist() if value.ndim else value.item()


def _example(inputs, arguments, interpolation):
    """DALI's positions have other rounding errors, so a nearest pixel may be its neighbour."""
    arguments["interp_type"] = interpolation
    if interpolation == "nn":
        return Example(inputs, arguments, outliers=0.01)
    whole = np.dtype(arguments.get("dtype", inputs[0].dtype)).kind != "f"
    return Example(inputs, arguments, atol=1 if whole else 0.01)


def _affine_call(rng):
    """Return the images and the arguments that `rotate` and `warp_affine` share."""
    dtype = _chosen(rng, ["uint8", "uint8", "uint8", "int16", "int32", "float32"])
    images, arguments = _images(rng, _chosen(rng, _LAYOUTS), dtype), {}
    rank = 2 + ("D" in images.layout)
    if rng.random() < 0.6:
        arguments["fill_value"] = float(rng.integers(256))
    if rng.random() < 0.3:
        others = ["uint8", "int16", "int32"] if dtype == "float32" else ["float32"]
        arguments["dtype"] = _chosen(rng, others)
    if rng.random() < 0.3:
        sizes = rng.uniform(1, 18 - 3 * rank, (_COUNT, rank)).astype(np.float32)
        arguments["size"] = og.Batch(sizes.round()) if rng.random() < 0.5 else sizes[0].tolist()
    return images, rank, arguments


def _matrices(rng, images, arguments, draw):
    """Add the matrix to the arguments, or to the inputs that are returned."""
    arguments["inverse_map"] = bool(rng.random() < 0.6)
    if rng.random() < 0.3:
        return [images, _varied(rng, images, draw)]
    arguments["matrix"] = _argument(rng, images, draw)
    return [images]


@example("rotate")
def rotate(rng):
    images, rank, arguments = _affine_call(rng)
    arguments["angle"] = _argument(rng, images, lambda: rng.uniform(-400, 400))
    arguments["keep_size"] = bool(rng.random() < 0.3)
    if rank == 3:
        arguments["axis"] = _argument(rng, images, lambda: rng.normal(size=3))
    # With a size, the centre of an output pixel may lie exactly between two of the input.
    nearest = "size" not in arguments and rng.random() < 0.4
    return _example([images], arguments, "nn" if nearest else "linear")


@example("warp_affine")
def warp_affine(rng):
    images, rank, arguments = _affine_call(rng)
    spread = [0.25] * rank + [2]
    inputs = _matrices(rng, images, arguments, lambda: rng.normal(np.eye(rank, rank + 1), spread))
    return _example(inputs, arguments, _chosen(rng, ["nn", "linear", "linear"]))


@example("experimental.warp_perspective")
def warp_perspective(rng):
    dtype = _chosen(rng, ["uint8", "uint8", "uint16", "int16", "float32"])
    images = _images(rng, _chosen(rng, ["HW", "HWC", "HWC", "FHWC"]), dtype, (1, 3, 3, 4, 2))
    arguments = {
        "border_mode": _chosen(rng, ["constant", "replicate", "reflect", "reflect_101", "wrap"]),
        "pixel_origin": _chosen(rng, ["corner", "center"]),
    }
    channels = images[0].shape[-1] if "C" in images.layout else 1
    if rng.random() < 0.7:
        arguments["fill_value"] = rng.integers(256, size=_chosen(rng, [1, channels])).tolist()
    if rng.random() < 0.3:
        arguments["size"] = rng.uniform(1, 14, 2).tolist()
    spread = [[0.2, 0.2, 2], [0.2, 0.2, 2], [0.005, 0.005, 0.05]]
    inputs = _matrices(rng, images, arguments, lambda: rng.normal(np.eye(3), spread))
    call = _example(inputs, arguments, _chosen(rng, ["nn", "linear", "cubic"]))
    # For these, DALI rounds positions to a 32nd of a pixel.
    coarse = arguments["interp_type"] == "linear" and (dtype == "int16" or channels == 2)
    return call._replace(atol=12) if coarse else call


def _displacement(rng, arguments):
    images = _images(rng, "HWC", _chosen(rng, ["uint8", "float32"]))
    arguments["fill_value"] = float(rng.integers(256))
    if rng.random() < 0.4:
        arguments["mask"] = og.Batch(rng.integers(2, size=_COUNT, dtype=np.int32))
    return _example([images], arguments, _chosen(rng, ["nn", "linear"]))


@example("water")
def water(rng):
    names = [f"{name}_{axis}" for name in ("ampl", "freq", "phase") for axis in "xy"]
    return _displacement(rng, {name: rng.uniform(-3, 3) for name in names if rng.random() < 0.85})


@example("sphere")
def sphere(rng):
    return _displacement(rng, {})
