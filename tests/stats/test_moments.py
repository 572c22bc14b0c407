"""Moments against rational arithmetic."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DTYPES, FLOATS, assert_moments, forced, noise, numbers
from strategies import CUTS, TWO_COLUMNS

import ogive as og


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_along_runs_and_across_columns(dtype):
    for kind in "bits", "normal", "ties":
        x = noise(dtype, (6001, 3), kind=kind)
        for absolute in False, True:
            assert_moments(og.summarize(x, abs=absolute), numbers(x, absolute))
            across = og.summarize(x, per=1, abs=absolute)
            with forced("count"):
                counted = og.summarize(x, per=1, abs=absolute, quantiles=[0.5], ddof=1)
            for c in range(3):
                column = numbers(x[:, c], absolute)
                assert_moments(across, column, c)
                assert_moments(counted, column, c, ddof=1)


@pytest.mark.parametrize("dtype", [d for d in FLOATS if d.itemsize < 4], ids=str)
def test_every_narrow_float_is_decoded(dtype):
    x = np.arange(1 << 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)[:, None]
    with np.errstate(invalid="ignore"):
        expected = x[:, 0].astype(np.float64)
    np.testing.assert_array_equal(og.summarize(x, per=0).mean, expected)
    np.testing.assert_array_equal(og.median(x, per=0), expected)


@settings(max_examples=200)
@given(x=TWO_COLUMNS, cuts=CUTS, absolute=st.booleans())
def test_any_values_in_any_batches(x, cuts, absolute):
    batches = np.split(x, cuts)
    assert_moments(og.summarize(batches, abs=absolute), numbers(x, absolute))
    assert_moments(og.summarize(batches, per=1, abs=absolute), numbers(x[:, 1], absolute), 1)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e-120, 1, 1e121, 1e154, 1e290])
@pytest.mark.parametrize("offset", [0, 1e6, -1e15])
def test_any_offset_and_scale(scale, offset):
    x = (noise("f8", (9000, 2), kind="normal") + offset) * scale
    with forced("gather"):
        assert_moments(og.summarize(x), numbers(x))
        assert_moments(og.summarize(x, per=1), numbers(x[:, 0]), 0)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("place", [0, 1, 2048, -1])
def test_one_outlier_anywhere(dtype, place):
    x = noise(dtype, 40_000, kind="normal")
    x[place] = 1e15
    for data in x, [x[:1], x[1:]]:
        assert_moments(og.summarize(data), numbers(x))
    columns = x.reshape(-1, 8)
    assert_moments(og.summarize(columns, per=1), numbers(columns[:, place % 8]), place % 8)


def test_scales_that_differ_between_batches():
    batches = [np.array([1e-200, 3e-200]), np.array([5.0] * 9), np.array([-1e200, 1e199])]
    for stop in 2, 3:
        for some in batches[:stop], batches[:stop][::-1]:
            assert_moments(og.summarize(some), numbers(np.concatenate(some)))


@pytest.mark.parametrize("value", [0.1, -7e300, 5e-324, 2**63 - 1, -(2**63)])
def test_constant_data_has_no_deviation(value):
    stats = og.summarize(np.full((70_001, 3), value), per=1)
    assert (stats.std.tolist(), stats.mean.tolist()) == ([0] * 3, [float(value)] * 3)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 12, 13])
def test_long_bytes_are_summed_exactly(channels):
    x = noise("u1", (5_000_003 // channels, channels))
    x[:, 0] = 255
    x[-1, 0] = 254
    rows = np.ascontiguousarray(x.T)
    mean, std, extremes = rows.sum(1, np.int64) / len(x), rows.std(1), [rows.min(1), rows.max(1)]
    for data, axis in (x, 1), (rows, 0):
        for quantiles in (), [0.5]:
            stats = og.summarize(data, per=axis, quantiles=quantiles)
            np.testing.assert_allclose(stats.mean, mean, rtol=1e-15)
            np.testing.assert_allclose(stats.var[0], (len(x) - 1) / len(x) ** 2, rtol=1e-13)
            np.testing.assert_allclose(stats.std, std, rtol=1e-9)
            np.testing.assert_array_equal([stats.min, stats.max], extremes)


def test_variance_may_overflow_where_the_deviation_does_not():
    stats = og.summarize([1e308, -1e308])
    assert (stats.mean, stats.std, stats.var) == (0, 1e308, np.inf)


def test_ddof():
    assert og.summarize([1, 2, 4], ddof=1).var == pytest.approx(7 / 3, rel=1e-15)
    assert np.isnan(og.summarize([1.0], ddof=1).std)


@pytest.mark.parametrize("shape", [(3_000_017,), (700_001, 5), (1500, 2100)])
def test_threads_never_change_a_bit(shape):
    x = noise("f4", shape, kind="normal") + 1000
    options = {"per": 1 if len(shape) > 1 else None, "quantiles": [0.5], "histogram": True}
    one = og.summarize(x, threads=1, **options)
    for threads in 2, 3, 16:
        other = og.summarize(x, threads=threads, **options)
        for name in "mean", "var", "std", "quantiles":
            assert getattr(one, name).tobytes() == getattr(other, name).tobytes()
        np.testing.assert_array_equal(one.histogram.counts, other.histogram.counts)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8"])
@pytest.mark.parametrize("width", [56, 1100])
def test_a_column_has_the_same_bits_in_vectors_as_alone(dtype, width):
    """The last of 8k + 1 columns is summed, merged and concluded by the scalar code."""
    x = (np.random.default_rng(0).standard_normal((530, width + 2)) * 1e3).astype(dtype)
    x[::256, 1] = 1e6  # Such a pivot must be replaced.
    if dtype[0] == "f":
        x[300, 2], x[:256, 9], x[256:, 17], x[5, 25] = np.nan, np.nan, np.nan, np.inf
    if dtype == "f8":
        x[:, 33] *= 1e-200
        x[256:, 41] *= 1e200
    last = width & -8
    for column in 0, 1, 2, 9, 17, 25, 33, 41, last - 1:
        x[:, last] = x[:, column]
        stats = og.summarize(x[:, : last + 1], 0, ddof=1)
        for field in stats.count, stats.min, stats.max, stats.mean, stats.var, stats.std:
            np.testing.assert_array_equal(field[column], field[last])
    assert_moments(stats, numbers(x[:, last]), last, ddof=1)


@pytest.mark.parametrize("width", [16, 200])
@pytest.mark.parametrize("row", [0, 7, 8, 40, 69])
def test_columns_beside_a_nan_in_any_row(width, row):
    x = noise("f4", (70, width), kind="normal")
    x[row, 3] = np.nan
    stats = og.summarize(x, 0)
    assert stats.nans.sum() == stats.nans[3] == 1
    for column in 2, 3, 8:
        assert_moments(stats, numbers(x[:, column]), column)


@pytest.mark.parametrize("channels", [1, 3, 40])
@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [("u2", 65535), ("i2", -7), ("u1", 249), ("i8", -7), ("f4", 0.0), ("f8", np.nan)],
)
def test_nodata_gives_the_bits_of_a_mask(dtype, nodata, channels):
    x = np.random.default_rng(0).integers(-9, 9, (1237, channels)).astype(dtype)
    if x.dtype.kind == "f":
        x = np.where(x == 5, np.nan, x * x.dtype.type(-0.1))
    kept = x == x if nodata != nodata else x != nodata
    for absolute in False, True:
        options = {"per": 1, "abs": absolute, "nan_policy": "omit"}
        found = og.summarize(x, nodata=nodata, **options)
        assert found.masked.tolist() == (~kept).sum(0).tolist()
        assert found == og.summarize(x, where=kept, **options)
