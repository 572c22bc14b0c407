"""The `noise` operators. Their output has the shape, dtype and layout of their input."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT32, Array, DType
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._distributions import normal_of
from ogive.fn._operands import operand
from ogive.fn._random import uniform_between
from ogive.graph import pointwise, views
from ogive.graph.draws import draw_stage
from ogive.graph.node import operator
from ogive.graph.run import refuse
from ogive.kernels.stages.draws import Distribution


@operator("noise.gaussian")
def gaussian(
    data: Data, /, *, mean: PerSample = 0.0, stddev: PerSample = 1.0, seed: int | None = None
) -> Data:
    """Add an independent normal draw to each value. Integers and bools are rounded and clamped.

    Args:
        data: The values.
        mean: The mean of the noise.
        stddev: Its standard deviation.
        seed: The operator's own seed, as for `random.uniform`.

    Examples:
        >>> gaussian(np.array([1, 250], np.uint8), mean=10, stddev=0)
        array([ 11, 255], dtype=uint8)
    """
    distribution, seed, x = normal_of(mean, stddev), read.seed_of(seed), operand(data)
    real = dtypes.work(x.dtype)
    noise = draw_stage(x.shapes, real, distribution, seed)
    noisy = pointwise.apply("add", pointwise.cast(x.term, real), noise.term)
    if x.dtype is BOOL:  # A cast would make every value true but an exact 0.
        noisy = pointwise.apply("ge", noisy, pointwise.scalar(np.array([0.5]), real), dtype=BOOL)
    return x._replace(term=pointwise.cast(noisy, x.dtype))


@operator("noise.salt_and_pepper")
def salt_and_pepper(
    data: Data,
    /,
    *,
    prob: PerSample = 0.05,
    salt_vs_pepper: PerSample = 0.5,
    salt_val: PerSample | None = None,
    pepper_val: PerSample | None = None,
    per_channel: bool = False,
    seed: int | None = None,
) -> Data:
    """Replace random pixels by a bright value, the salt, or by a dark one, the pepper.

    Args:
        data: The values. Without a layout, the last axis holds a pixel's channels.
        prob: The probability that a pixel is replaced.
        salt_vs_pepper: The probability that a replaced pixel becomes salt.
        salt_val: The salt. The default is 1 for floats, and otherwise the dtype's greatest value.
        pepper_val: The pepper. The default is -1 for floats, and otherwise the dtype's least value.
        per_channel: Whether each channel of a pixel is replaced on its own.
        seed: The operator's own seed, as for `random.uniform`.

    Examples:
        >>> salt_and_pepper(np.zeros((1, 3), np.uint8), prob=1, salt_vs_pepper=1)
        array([[255, 255, 255]], dtype=uint8)
    """
    replaced = _probability("prob", prob)
    salted = replaced * _probability("salt_vs_pepper", salt_vs_pepper)
    alone, seed, x = read.switch("per_channel", per_channel), read.seed_of(seed), operand(data)
    pixels = x.shapes.copy()
    if x.ndim and not alone and (not x.layout or "C" in x.layout):
        pixels[:, x.layout.find("C")] = 1
    below_one = uniform_between(0, 1, np.nextafter(np.float32(1), np.float32(0)))
    unit = views.broadcast(draw_stage(pixels, FLOAT32, below_one, seed), x.shapes).term
    term, (least, greatest) = x.term, _extremes(x.dtype)
    for chance, name, value in (
        (replaced, "pepper_val", least if pepper_val is None else pepper_val),
        (salted, "salt_val", greatest if salt_val is None else salt_val),
    ):
        hit = pointwise.apply("lt", unit, pointwise.scalar(chance, FLOAT32), dtype=BOOL)
        fill = pointwise.scalar(read.each(name, value, finite=False), x.dtype)
        term = pointwise.apply("where", hit, fill, term)
    return x._replace(term=term)


def _probability(name: str, value: Any) -> Array:
    values = read.reals(name, value)
    refuse((values < 0) | (values > 1), lambda i: f"{name} must be from 0 to 1, not {values[i]:g}")
    return values


def _extremes(dtype: DType) -> tuple[int, int]:
    if dtype.kind in "fb":
        return (-1 if dtype.kind == "f" else 0), 1
    limits = np.iinfo(dtype.numpy)
    return limits.min, limits.max


@operator("noise.shot")
def shot(data: Data, /, *, factor: PerSample = 20.0, seed: int | None = None) -> Data:
    """Replace each value by what a sensor that counts photons would report for it.

    A value x becomes `factor` times a Poisson draw with the mean `max(0, x / factor)`.

    Args:
        data: The values. NaN stays NaN.
        factor: How much one photon adds. A greater factor gives more noise, and 0 gives none.
        seed: The operator's own seed, as for `random.uniform`.

    Examples:
        >>> noisy = shot(np.full(100_000, 50.0), factor=2, seed=1)
        >>> round(noisy.mean()), round(noisy.std())
        (50, 10)
    """
    factors, seed, x = read.reals("factor", factor), read.seed_of(seed), operand(data)
    noisy = draw_stage(x.shapes, x.dtype, Distribution("shot", [factors], x.read()[0]), seed)
    return noisy._replace(layout=x.layout, info=x.info)
