"""Answers too simple to be wrong, and ways to reach every plan with little data."""

import math
from contextlib import contextmanager
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from ogive.executors import threads
from ogive.kernels.methods import METHODS as _METHODS
from ogive.measure import small
from ogive.stats import planner
from ogive.stats.plan import PlanChoice
from ogive.stats.plans import choice
from ogive.stats.plans.gather import Gather
from ogive.stats.plans.histogram_select import HistogramSelect, counting_only

METHODS = list(_METHODS)
PICKING = ["lower", "higher", "nearest", "inverted_cdf", "closest_observation"]
INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
EXOTIC = [np.dtype(t) for t in (ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)]
FLOATS = [np.dtype("f2"), np.dtype("f4"), np.dtype("f8"), *EXOTIC]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
PLANS = ["chosen", "gather", "bracket", "narrow", "fitted", "count"]


@contextmanager
def forced(plan, block_bytes=1 << 13):
    """Make in-memory calls use one plan, on small blocks and with little memory."""
    makers = {
        "gather": lambda reduction, _: Gather(reduction),
        "bracket": choice._bracket,
        "narrow": lambda reduction, _: HistogramSelect(reduction.replace(memory=512, verify=True)),
        "fitted": choice._fitted_select,
        "count": lambda reduction, _: HistogramSelect(reduction),
    }

    def on_host(reduction, source):
        few = len(reduction.q) <= choice.MOST_BRACKETS or plan != "bracket"
        return PlanChoice(makers[plan if few and source.size else "gather"], 1 << 16)

    def on_device(reduction, source, usual=choice._plan_on_device):
        from ogive.stats.plans import gpu

        if plan == "gather" or not source.device:
            return usual(reduction, source)
        if plan in ("bracket", "fitted") and len(reduction.q) <= choice.MOST_BRACKETS:
            return PlanChoice(lambda reduction, _: gpu.Bracket(reduction), 1 << 16)
        little = {"memory": 1 << 12, "verify": True} if plan == "narrow" else {}
        return PlanChoice(lambda reduction, _: counting_only(reduction.replace(**little)), 1 << 16)

    with pytest.MonkeyPatch.context() as patch:
        if plan != "chosen":
            patch.setattr(small, "MOST", 0)
            patch.setattr(threads, "block_bytes", lambda _: block_bytes)
            patch.setattr(choice, "_plan_on_host", on_host)
            patch.setattr(choice, "_plan_on_device", on_device)
            patch.setattr(planner, "_is_worth_counting", lambda *_: plan == "count")
        yield


def numbers(x, absolute=False):
    """Return an array's values as Python numbers, sorted, without NaN."""
    x = np.asarray(x)
    if x.dtype.kind in "biu":  # Python takes the magnitudes, as the least integer's overflows.
        values = np.sort(x.astype(np.uint8) if x.dtype == bool else x, axis=None).tolist()
        return sorted(map(abs, values)) if absolute else values
    with np.errstate(invalid="ignore"):
        x = x.astype(np.float64).ravel()
    x = x[~np.isnan(x)]
    return np.sort(np.abs(x) if absolute else x + 0).tolist()


def exact_quantile(values, q, method="linear"):
    """Return quantile `q` of sorted numbers, exactly, and its larger neighbour's magnitude."""
    position = np.quantile(np.arange(len(values), dtype=np.float64), q, method=method)
    low, high = values[math.floor(position)], values[math.ceil(position)]
    if low == high:
        return low, 0
    if math.isinf(low) or math.isinf(high):
        return low + high, 0
    weight = Fraction(float(position)) % 1
    # NumPy's own rounding of the position is not ogive's error.
    slack = abs(Fraction(high) - Fraction(low)) * Fraction(math.ulp(position)) * 10**15
    return Fraction(low) + (Fraction(high) - Fraction(low)) * weight, max(-low, high) + slack


def assert_quantiles(found, values, qs, method="linear"):
    found = np.atleast_1d(found)
    for answer, q in zip(found.tolist(), np.atleast_1d(qs), strict=True):
        expected, magnitude = exact_quantile(values, q, method) if values else (math.nan, 0)
        if not magnitude:
            expected = expected if method in PICKING else float(found.dtype.type(expected))
            assert answer == expected or (answer != answer and expected != expected), (q, method)
        else:
            rounding = Fraction(float(np.spacing(np.abs(found.dtype.type(answer / 2)))))
            error = abs(Fraction(answer) - expected)
            assert error <= Fraction(magnitude) / 10**15 + rounding, (q, method, answer)


def as_integers(values):
    """Return finite Python numbers as exact numerators, and their common denominator."""
    ratios = [v.as_integer_ratio() for v in values]
    unit = max(denominator for _, denominator in ratios)  # All are powers of two.
    return [numerator * (unit // denominator) for numerator, denominator in ratios], unit


def assert_moments(stats, values, index=(), ddof=0):
    """Check one slice of `stats` against rational arithmetic, to the promised 1e-12."""
    count, least, greatest, mean, std = (
        np.asarray(getattr(stats, name))[index].item()
        for name in ("count", "min", "max", "mean", "std")
    )
    assert count == len(values)
    if not values:
        assert np.isnan([least, greatest, mean, std]).all()
        return
    assert (least, greatest) == (type(least)(values[0]), type(least)(values[-1]))
    if math.isinf(values[0]) or math.isinf(values[-1]):
        np.testing.assert_equal([mean, std], [values[0] + values[-1], math.nan])
        return
    whole, unit = as_integers(values)
    n, total = len(whole), sum(whole)
    if n <= ddof:
        assert math.isnan(std)
        return
    spread = n * sum(v * v for v in whole) - total * total
    true_std = Fraction(math.isqrt((spread << 200) // (n * (n - ddof))), unit << 100)
    true_mean, tiny = Fraction(total, n * unit), Fraction(math.ulp(0))
    assert abs(Fraction(mean) - true_mean) <= (true_std + abs(true_mean)) / 10**12 + tiny
    if math.isinf(std):
        assert true_std > np.finfo(np.float64).max
    else:
        assert abs(Fraction(std) - true_std) <= true_std / 10**12 + tiny * bool(spread)


def noise(dtype, size, seed=0, kind="bits"):
    """Return every bit pattern alike, or "normal" noise, or that with "ties" and NaN."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(size) < 0.3
    if kind == "bits":
        return rng.integers(0, 1 << 8 * dtype.itemsize, size, f"u{dtype.itemsize}").view(dtype)
    x = rng.standard_normal(size) * 20
    if kind == "ties":
        x = np.where(rng.random(size) < 0.4, 0 * x, np.round(x / 8))
        x = np.where(rng.random(size) < 0.2, np.nan, x) if dtype in FLOATS else x
    return (np.abs(x) if dtype.kind == "u" else x).astype(dtype)
