"""Moments with weights, with groups and with both, against rational arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DTYPES, FLOATS, as_integers, forced, noise
from strategies import CUTS, TWO_COLUMNS

import ogive as og
from ogive.core.errors import DataError

FIELDS = "count", "nans", "masked", "min", "max", "mean", "var", "weight", "skew", "kurtosis"


def root(x):
    return Fraction(math.isqrt((x.numerator * x.denominator) << 200), x.denominator << 100)


def assert_exact(stats, x, weights, index=(), absolute=False):
    """Check one slice, whose values and weights these are, to the promised 1e-12."""
    found = {
        name: np.asarray(getattr(stats, name))[index].item()
        for name in (*FIELDS, "std")
        if getattr(stats, name) is not None
    }
    with np.errstate(invalid="ignore"):
        values = x.astype(np.float64 if x.dtype in FLOATS else x.dtype).ravel().tolist()
    present = [
        (abs(v) if absolute else v + 0, w)
        for v, w in zip(values, np.broadcast_to(weights, x.shape).ravel().tolist(), strict=True)
        if w
    ]
    pairs = [(v, w) for v, w in present if v == v]
    counts = len(pairs), len(present) - len(pairs), x.size - len(present)
    assert (found["count"], found["nans"], found["masked"]) == counts
    if not pairs:
        assert found.get("weight", 0) == 0
        assert np.isnan([found[name] for name in ("min", "max", "mean", "std")]).all()
        return
    values, (ws, weight_unit) = [v for v, _ in pairs], as_integers(w for _, w in pairs)
    least, greatest, total = min(values), max(values), sum(ws)
    kind = type(found["min"])
    assert (found["min"], found["max"]) == (kind(least), kind(greatest))
    if "weight" in found:
        weight = Fraction(total, weight_unit)
        assert found["weight"] == (pytest.approx(weight, 1e-12, 0) if weight < 2**1024 else np.inf)
    if math.isinf(least) or math.isinf(greatest):
        assert_array_equal([found["mean"], found["std"]], [least + greatest, np.nan])
        assert math.isnan(found.get("skew", np.nan))
        return
    xs, unit = as_integers(values)
    first = sum(w * v for w, v in zip(ws, xs, strict=True))

    def moment(k):
        terms = (w * (total * v - first) ** k for w, v in zip(ws, xs, strict=True))
        return Fraction(sum(terms), total)

    m2 = moment(2)
    mean, std, tiny = Fraction(first, total * unit), root(m2) / total / unit, Fraction(math.ulp(0))
    assert abs(Fraction(found["mean"]) - mean) <= (std + abs(mean)) / 10**12 + tiny
    assert abs(Fraction(found["std"]) - std) <= std / 10**12 + tiny * bool(m2)
    if "skew" in found:
        m3, m4 = moment(3), moment(4)
        shape = [float(m3 / m2 / root(m2)), float(m4 / m2**2 - 3)] if m2 else [np.nan] * 2
        assert_allclose([found["skew"], found["kurtosis"]], shape, 1e-10, 1e-10)


def assert_exact_in_every_kernel(x, weights, absolute=False, moments=4):
    """Check the values as one run, as a column among others, and scattered among three groups."""
    options = {"weights": weights, "abs": absolute, "moments": moments}
    if weights is not None:
        assert_exact(og.summarize(x, **options), x, weights, (), absolute)
        columns = np.stack([x, *[x[::-1]] * 7, x], 1)
        across = og.summarize(columns, 0, weights=weights, abs=absolute)
        assert_exact(across, x, weights, 0, absolute)
        assert_allclose(across.std[8], across.std[0], 1e-12)
    labels = np.random.default_rng(1).integers(3, size=len(x))
    stats = og.summarize(x, by=labels, **options)
    for i, label in enumerate(stats.groups):
        own = labels == label
        assert_exact(stats, x[own], 1 if weights is None else weights[own], i, absolute)


def uneven(shape, dtype="f8"):
    """Return weights, of which a tenth are 0."""
    rng = np.random.default_rng(2)
    return (rng.lognormal(0, 2, shape) * (rng.random(shape) > 0.1)).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    for kind, absolute in ("bits", False), ("ties", True):
        x = noise(dtype, 2101, kind=kind)
        for weights in uneven(2101), None:
            assert_exact_in_every_kernel(x, weights, absolute, moments=2)


@settings(max_examples=80)
@given(x=TWO_COLUMNS, cuts=CUTS, spread=st.sampled_from([0, 1, 15]), seed=st.integers(0, 99))
def test_any_values_in_any_batches(x, cuts, spread, seed):
    rng = np.random.default_rng(seed)
    weights = 10 ** rng.uniform(-spread, spread, x.shape) * (rng.random(x.shape) > 0.1)
    labels = rng.integers(2, size=(len(x), 1))
    options = {"per": 1, "weights": np.split(weights, cuts), "moments": 4}
    assert_exact(og.summarize(np.split(x, cuts), **options), x[:, 1], weights[:, 1], 1)
    stats = og.summarize(np.split(x, cuts), by=np.split(labels, cuts), **options)
    own = labels[:, 0] == stats.groups[-1]
    assert_exact(stats, x[own, 1], weights[own, 1], (-1, 1))


@settings(max_examples=80)
@given(data=st.data())
def test_any_strides_axes_masks_and_broadcasts(data):
    sizes = st.sampled_from([1, 2, 3, 8, 17, 100])
    shape = data.draw(st.lists(sizes, min_size=1, max_size=4).filter(lambda x: math.prod(x) < 6e3))
    x = noise("f4", shape, kind="ties")
    x = x[tuple(slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)]
    x = x.transpose(data.draw(st.permutations(range(x.ndim))))

    def some_axes():
        return [data.draw(st.sampled_from([1, n])) for n in x.shape]

    weights = uneven(some_axes(), data.draw(st.sampled_from(["f4", "f8"])))
    where = noise(bool, x.shape) if data.draw(st.booleans()) else None
    labels = noise("u1", some_axes()) % 3 if data.draw(st.booleans()) else None
    per = data.draw(st.integers(0, x.ndim - 1))
    stats = og.summarize(x, per=per, weights=weights, where=where, by=labels, nodata=2)
    counted = weights * (x != 2) * (True if where is None else where)
    own = np.broadcast_to(True if labels is None else labels == stats.groups[-1], x.shape)
    x, counted, own = (each.take([-1], per) for each in (x, counted, own))
    assert_exact(stats, x[own], counted[own], (-1,) * stats.count.ndim)


@pytest.mark.parametrize("scale", [5e-324, 1e-160, 1, 1e44, 1e290])
@pytest.mark.parametrize("offset", [0, 1e9, -4e15])
def test_any_offset_and_scale(scale, offset):
    x = (noise("f8", 2200, kind="normal") + offset) * scale
    for weights in uneven(2200), None:
        assert_exact_in_every_kernel(x, weights)


@pytest.mark.parametrize("scale", [5e-324, 1e-200, 1e100, 1e105, 1e300, 1e304])
@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_weights_of_any_size(scale, unit):
    weights = np.minimum(uneven(2500) * 1000, 9000).round() * scale
    assert_exact_in_every_kernel(noise("f8", 2500, kind="normal") * unit, weights)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("weight", [1e-80, 1e-12, 1e12, 1e80])
@pytest.mark.parametrize("place", [0, 1, -1])
def test_an_outlier_of_extreme_weight(dtype, weight, place):
    x, weights = noise(dtype, 2200, kind="normal"), uneven(2200)
    x[place], weights[place] = 1e18, weight
    assert_exact_in_every_kernel(x, weights)


def test_weights_that_keep_growing_or_shrinking():
    x, weights = np.arange(900.0) ** 2 + 1e9, 2.0 ** np.arange(-450, 450)
    assert_exact_in_every_kernel(x, weights)
    assert_exact_in_every_kernel(x, weights[::-1])


@pytest.mark.parametrize("base", [-(2**63), 2**62 + 12345, 2**63 - 200, 2**64 - 200])
def test_64_bit_integers_far_from_zero(base):
    dtype = "u8" if base >= 2**63 else "i8"
    x = noise("u1", 3000).clip(0, 199).astype(dtype) + np.array(base, dtype)
    x[0] = np.iinfo(dtype).min + np.iinfo(dtype).max - int(x[0])
    assert_exact_in_every_kernel(x, np.append(1e-60, uneven(2999)))
    assert_exact_in_every_kernel(x[1:], None)


@pytest.mark.parametrize("value", [0.1, -7e300, 5e-324, 2**63 - 1])
def test_constant_data_has_no_deviation(value):
    assert_exact_in_every_kernel(np.full(5000, value), uneven(5000))


@pytest.mark.parametrize("ddof", [0, 1, 2.5])
def test_integer_weights_repeat_their_values(ddof):
    x, weights = noise("u1", (500, 3)), noise("u1", 500) % 4
    options = {"ddof": ddof, "moments": 4}
    stats = og.summarize(x, 0, weights=weights, **options)
    repeated = og.summarize(np.repeat(x, weights, 0), 0, **options)
    for name in "min", "max", "mean", "var", "std", "skew", "kurtosis":
        assert_allclose(getattr(stats, name), getattr(repeated, name), 1e-12)
    assert_array_equal(stats.weight, repeated.count)
    assert repeated.weight is None


def test_the_variance_is_nan_unless_the_weight_exceeds_ddof():
    stats = og.summarize(np.ones((3, 1)) * [1, 3], 1, weights=[[0.25], [0.5], [1]], ddof=1)
    assert_array_equal(stats.var, [np.nan, np.nan, 2])


def test_a_nan_spoils_a_slice_unless_its_weight_is_zero():
    x, weights = np.array([[1, np.nan]] * 3), np.array([[2, 1], [2, -0.0], [0, 0]])
    stats = og.summarize(x, 1, weights=weights, nan_policy="propagate")
    assert_array_equal(stats.mean, [np.nan, 1, np.nan])
    assert_array_equal([stats.weight, stats.masked], [[2, 2, 0], [0, 1, 2]])


@pytest.mark.parametrize("bad", [-1e-30, -np.inf, np.inf, np.nan, -np.nan])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_bad_weight_is_refused_even_under_a_mask(bad, dtype):
    x = np.ones(3001, "f4")
    for place in 0, 2500, 3000:
        weights = np.ones(3001, dtype)
        weights[place] = bad
        for options in {}, {"where": weights == 1}, {"by": np.arange(3001) % 2}:
            with pytest.raises(DataError, match="finite and not negative"):
                og.summarize(x, weights=weights, **options)


@pytest.mark.parametrize("width", [8, 21, 1100])
@pytest.mark.parametrize("each", ["row", "column", "value"])
def test_interleaved_channels_with_gaps(width, each):
    x = noise("f4", (700, width), kind="normal") + 1e4
    x[:400, 0], x[:, 1], x[500::7, 2], x[30, 3] = np.nan, np.nan, np.nan, np.inf
    weights = uneven({"row": (700, 1), "column": (1, width), "value": x.shape}[each], "f4")
    for where in None, noise(bool, x.shape):
        stats = og.summarize(x, 0, weights=weights, where=where, nan_policy="omit")
        counted = np.broadcast_to(weights * (True if where is None else where), x.shape)
        for c in 0, 1, 2, 3, 4, width - 1:
            assert_exact(stats, x[:, c], counted[:, c], c)
    weights[-1, -1] = -1
    with pytest.raises(DataError, match="finite and not negative"):
        og.summarize(x[:, 4:], 0, weights=weights[:, -(width - 4) :])


def test_groups_in_runs_and_in_random_order_share_a_tally():
    x, labels = noise("f8", 6000, kind="normal") + 1e9, noise("u1", 6000) % 2
    labels[1000:4000] = 1
    with forced("chosen"):
        stats = og.summarize(x, by=labels, moments=4)
    assert_exact(stats, x[labels == 1], 1, 1)
    assert stats.weight is None


def test_many_groups_in_little_memory():
    x, labels = noise("f4", 200_000, kind="normal"), noise("u2", 200_000) % 20_000
    stats = og.summarize(x, by=labels, memory="8MiB")
    counts, present = np.bincount(labels), list(stats.groups)
    assert_array_equal(stats.count, counts[present])
    assert_allclose(stats.mean * stats.count, np.bincount(labels, x)[present], 0, 1e-11)


@pytest.mark.parametrize("groups", [0, 100])
def test_threads_never_change_a_bit(groups):
    x, weights = noise("f4", (700_001, 3), kind="normal") + 1000, uneven((700_001, 1), "f4")
    labels = noise("u1", (len(x), 1)) % groups if groups else None
    one, *others = (
        og.summarize(x, per=1, weights=weights, by=labels, moments=4, threads=threads)
        for threads in (1, 2, 5)
    )
    assert others == [one, one]
