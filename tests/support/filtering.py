"""Plain NumPy versions of the filters, in float64."""

import math

import numpy as np

BORDERS = {
    "reflect_101": "reflect",
    "reflect_1001": "symmetric",
    "wrap": "wrap",
    "clamp": "edge",
    "constant": "constant",
}


def correlated(x, weights, axis, anchor=None, border="reflect_101", fill=0):
    """Correlate the axes from `axis` on. A `border` of None keeps only the valid outputs."""
    x, weights = x.astype(np.float64), np.asarray(weights, np.float64)
    if border:
        anchor = [n // 2 for n in weights.shape] if anchor is None else anchor
        sides = [(0, 0)] * x.ndim
        for i, (before, n) in enumerate(zip(anchor, weights.shape, strict=True), axis):
            sides[i] = before, n - 1 - before
        filling = {"constant_values": fill} if border == "constant" else {}
        x = np.pad(x, sides, BORDERS[border], **filling)
    axes = tuple(range(axis, axis + weights.ndim))
    windows = np.lib.stride_tricks.sliding_window_view(x, weights.shape, axes)
    return sum(windows[(..., *at)] * weights[at] for at in np.ndindex(weights.shape))


def separably(x, windows, axis):
    for i, window in enumerate(windows, axis):
        x = correlated(x, window, i)
    return x


def gaussian(sigma, size=0):
    radius = size // 2 if size else math.ceil(3 * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def laplacian(x, sizes, smoothing, axis):
    def binomial(size):
        return [math.comb(size - 1, k) for k in range(size)]

    total = 0
    for i, size in enumerate(sizes):
        windows = list(map(binomial, smoothing))
        windows[i] = np.convolve(binomial(size - 2), [1, -2, 1])
        total = total + separably(x, windows, axis)
    return total


def assert_near(found, exact, dtype):
    """Check that `found` is `exact` in `dtype`, give or take the rounding of a float32 sum."""
    assert (found.dtype, found.shape) == (dtype, exact.shape)
    slack = (1e-3 if dtype == np.float16 else 3e-6) * np.abs(exact).max()
    if found.dtype.kind != "f":
        exact, slack = exact.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), slack + 0.5
    np.testing.assert_allclose(found, exact, rtol=0, atol=slack)
