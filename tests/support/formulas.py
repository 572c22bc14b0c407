"""Each operator for one sample, in the plainest NumPy. Inexact ones return unrounded float64."""

import math

import numpy as np

_NUMPY_MODES = {"clamp": "edge", "reflect": "symmetric", "reflect_101": "reflect", "wrap": "wrap"}


def rnd(x):
    return int(math.copysign(math.floor(abs(float(x)) + 0.5), x))


def cast(x, layout=None, *, dtype):
    x, dtype = np.asarray(x), np.dtype(dtype)
    if dtype.kind in "fb":
        with np.errstate(over="ignore"):
            return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    numbers = [min(max(v, low), high) if v == v else 0 for v in x.ravel().tolist()]
    whole = [rnd(v) if isinstance(v, float) else v for v in numbers]
    return np.array(whole, dtype).reshape(x.shape)


def _along(numbers, axis, ndim):
    return np.reshape(numbers, [-1 if i == axis % ndim else 1 for i in range(ndim)])


def _by_channel(numbers, x, layout):
    return _along(numbers, layout.find("C"), x.ndim) if np.ndim(numbers) else np.asarray(numbers)


def _axes(x, layout, axes, axis_names):
    return [layout.index(c) for c in axis_names] if axis_names else [a % x.ndim for a in axes]


def _window(x, layout, ranges, policy, fill):
    if policy == "trim_to_shape":
        return x[(*(np.s_[max(low, 0) : max(high, 0)] for low, high in ranges), ...)]
    margins = [(max(-a, 0), max(b - n, 0)) for (a, b), n in zip(ranges, x.shape, strict=True)]
    cut = tuple(np.s_[max(a, 0) : max(a, 0) + b - a] for a, b in ranges)
    if policy in _NUMPY_MODES and x.size:
        for axis, n in enumerate(x.shape):
            x = x.take(np.pad(np.arange(n), margins[axis], _NUMPY_MODES[policy]), axis)
        return x[cut]
    real = np.pad(np.ones(x.shape, bool), margins)[cut]
    return np.where(
        real, np.pad(x, margins)[cut], _by_channel(cast(fill, dtype=x.dtype), x, layout)
    )


def crop(x, layout, *, crop, out_of_bounds_policy, fill_values=0, dtype=None, **place):
    ranges = [(0, n) for n in x.shape]
    letters = "WHD" if "D" in layout else "WHF"
    for letter, name, size in zip(letters, "xyz", crop[::-1], strict=False):
        if letter in layout and size >= 1:
            axis, size = layout.index(letter), int(size)
            exact = float(np.float32(place[f"crop_pos_{name}"])) * (x.shape[axis] - size)
            start = int(exact) if place["rounding"] == "truncate" else rnd(exact)
            ranges[axis] = start, start + size
    x = cast(x, dtype=dtype) if dtype else x
    return _window(x, layout, ranges, out_of_bounds_policy, fill_values)


def crop_mirror_normalize(
    x, layout, *, mean, std, scale, shift, mirror, output_layout, pad_output, dtype, **window
):
    x = scale * (x.astype(float) - _by_channel(mean, x, layout)) / _by_channel(std, x, layout)
    x = crop(x + shift, layout, **window)
    if pad_output and "C" in layout:
        ranges = [(0, n) for n in x.shape]
        ranges[layout.index("C")] = 0, 1 << (x.shape[layout.index("C")] - 1).bit_length()
        x = _window(x, layout, ranges, "pad", window.get("fill_values", 0))
    x = np.flip(x, layout.index("W")) if mirror else x
    return x.transpose([layout.index(letter) for letter in output_layout or layout])


def slice(x, layout, *, out_of_bounds_policy, axes=(), axis_names="", fill_values=0, **ends):
    ranges = [(0, n) for n in x.shape]
    for i, axis in enumerate(_axes(x, layout, axes, axis_names)):
        cells = {
            name.removeprefix("rel_"): float(given[i]) * (x.shape[axis] if "rel_" in name else 1)
            for name, given in ends.items()
        }
        start = cells.get("start", 0)
        end = start + cells["shape"] if "shape" in cells else cells["end"]
        # Products are rounded to single precision, unless they are of a sum.
        low = rnd(np.float32(start))
        summed = "rel_start" in ends and "rel_shape" in ends
        ranges[axis] = low, max(low, rnd(end if summed else np.float32(end)))
    return _window(x, layout, ranges, out_of_bounds_policy, fill_values)


def erase(x, layout, *, anchor, shape, fill_value, normalized, centered_anchor, **named):
    axes = _axes(x, layout, named.get("axes"), named.get("axis_names"))
    erased = np.zeros(x.shape, bool)
    for corner, sizes in zip(*np.reshape([anchor, shape], (2, -1, len(axes))), strict=True):
        region = [np.s_[:]] * x.ndim
        for axis, start, size in zip(axes, corner, sizes, strict=True):
            start, size = np.float32([start, size]) * (x.shape[axis] if normalized else 1)
            start -= size / 2 * centered_anchor
            region[axis] = np.s_[max(int(start), 0) : max(int(start + size), 0)]
        erased[tuple(region)] = True
    return np.where(erased, _by_channel(cast(fill_value, dtype=x.dtype), x, layout), x)


def pad(x, layout, *, axes, shape, align, fill_value):
    ranges = [(0, n) for n in x.shape]
    for axis, least in zip(axes, shape, strict=True):
        ranges[axis] = 0, math.ceil(max(least, x.shape[axis]) / align) * align
    return _window(x, layout, ranges, "pad", fill_value)


def flip(x, layout, *, horizontal, vertical, depthwise):
    wanted = {"W": horizontal, "H": vertical, "D": depthwise}
    return np.flip(x, [axis for axis, letter in enumerate(layout) if wanted.get(letter)])


def coord_flip(x, layout, **given):
    x = x.astype(float)
    for column, letter in zip(x.T, "xyz", strict=False):
        if given[f"flip_{letter}"]:
            column[:] = 2 * given[f"center_{letter}"] - column
    return x


def transpose(x, layout, *, perm):
    return x.transpose(perm)


def lookup_table(x, layout, *, keys, values, default_value, dtype):
    table = dict(zip(keys, values, strict=True))
    found = [table.get(key, default_value) for key in x.ravel().tolist()]
    return cast(np.reshape(found, x.shape), dtype=dtype)


def brightness_contrast(
    x, layout, *, dtype, brightness=1, brightness_shift=0, contrast=1, contrast_center=None
):
    white = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    if contrast_center is None:
        contrast_center = 0.5 if x.dtype.kind == "f" else (np.iinfo(x.dtype).max + 1) / 2
    spread = contrast * (x.astype(float) - contrast_center)
    return brightness_shift * float(white) + brightness * (contrast_center + spread)


def color_twist(x, layout, *, dtype, hue=0, saturation=1, brightness=1, contrast=1, value=1):
    yiq = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
    cos, sin = (saturation * f(math.radians(hue)) for f in (math.cos, math.sin))
    matrix = np.linalg.inv(yiq) @ [[1, 0, 0], [0, cos, sin], [0, -sin, cos]] @ yiq
    turned = _applied(matrix, x.astype(float), layout.index("C"))
    grey = 0.5 if x.dtype.kind == "f" else 128
    return brightness * (contrast * value * turned + grey * (1 - contrast))


brightness = contrast = brightness_contrast
hsv = hue = saturation = color_twist


def _applied(matrix, x, axis):
    return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)


def normalize(x, layout, *, axes, ddof, epsilon, scale, shift, dtype, mean=None, stddev=None):
    x, axes = x.astype(float), tuple(axes)
    if not x.size:
        return x
    gaps = x - (x.mean(axes, keepdims=True) if mean is None else mean)
    count = math.prod(x.shape[axis] for axis in axes) - ddof
    variance = (gaps**2).sum(axes, keepdims=True) / count if count > 0 else 0
    variance = (variance if stddev is None else np.square(stddev, dtype=float)) + epsilon
    return scale * gaps / np.sqrt(np.where(variance > 1e-20, variance, np.inf)) + shift


_FILTERS = {
    "linear": (1, lambda t: 1 - t),
    "cubic": (
        2,
        lambda t: np.where(t < 1, 1.5 * t**3 - 2.5 * t**2 + 1, 2.5 * t**2 - t**3 / 2 - 4 * t + 2),
    ),
    "lanczos3": (3, lambda t: np.sinc(t) * np.sinc(t / 3)),
    "gaussian": (1, lambda t: np.exp(-4 * t**2)),
}


def _weights(extent, low, high, size, name, antialias):
    step, weights = (high - low) / size, np.zeros((size, extent))
    width = max(abs(step), 1) if antialias else 1
    for i, row in enumerate(weights):
        centre = low + (i + 0.5) * step
        if name == "nn":
            row[min(max(math.floor(centre + 1e-11), 0), extent - 1)] = 1
            continue
        radius, weigh = _FILTERS[name]
        cells = np.arange(int(centre - radius * width) - 2, int(centre + radius * width) + 2)
        distance = np.abs(cells + 0.5 - centre) / width
        np.add.at(row, cells.clip(0, extent - 1), weigh(distance) * (distance < radius - 1e-8))
    return weights / weights.sum(axis=1, keepdims=True)


def resize(x, layout, *, size, interp_type="linear", antialias=True, dtype=None, **region):
    x = x.astype(float)
    for i, axis in enumerate(layout.index(letter) for letter in "DHW" if letter in layout):
        extent = x.shape[axis]
        ends = [float(region[name][i]) for name in ("roi_start", "roi_end") if region]
        low, high = (ends or [0, extent])[:: 1 if size[i] > 0 else -1]
        weights = _weights(extent, low, high, int(abs(size[i])), interp_type, antialias)
        x = _applied(weights, x, axis)
    return x
