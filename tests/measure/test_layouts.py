"""Shapes, strides, kept axes and filters, against NumPy on one slice at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DTYPES, FLOATS, PLANS, assert_quantiles, forced, noise, numbers
from views import strided

import ogive as og


def assert_slices(stats, x, kept, mask=None, q=(0.3,)):
    x = np.moveaxis(x, kept, range(len(kept)))
    mask = np.ones(x.shape, bool) if mask is None else np.moveaxis(mask, kept, range(len(kept)))
    assert np.shape(stats.count) == x.shape[: len(kept)]
    slices = list(np.ndindex(np.shape(stats.count)))
    for index in slices[:: max(1, len(slices) // 23)] + slices[-1:]:
        chosen = x[(*index, ...)][mask[(*index, ...)]]
        values = numbers(chosen)
        counts = [np.asarray(field)[index] for field in (stats.count, stats.nans, stats.masked)]
        assert counts == [len(values), chosen.size - len(values), (~mask[index]).sum()]
        assert_quantiles(stats.quantiles[(slice(None), *index)], values, q)
        moments = [np.asarray(f)[index] for f in (stats.min, stats.max, stats.mean, stats.std)]
        wide = chosen[chosen == chosen].astype(float)
        expected = [values[0], values[-1], wide.mean(), wide.std()] if values else np.nan
        np.testing.assert_allclose(np.array(moments, float), expected, rtol=1e-11, atol=1e-11)
        if stats.histogram is not None:
            assert stats.histogram.counts[index].sum() == len(values)


@settings(max_examples=300)
@given(x=strided(), plan=st.sampled_from(PLANS), data=st.data())
def test_any_view_axes_and_filter(x, plan, data):
    kept = [axis for axis in range(x.ndim) if data.draw(st.booleans())]
    if np.prod([x.shape[axis] for axis in kept]) > 200:
        plan = "chosen"
    where, wanted, given_x = None, np.ones(x.shape, bool), x
    if data.draw(st.booleans()):
        shape = [size if data.draw(st.integers(0, 2)) else 1 for size in x.shape]
        where = np.asarray(~noise(bool, shape))
        where = np.asarray(where, order="F") if data.draw(st.booleans()) else where
        wanted &= where
    if nodata := data.draw(st.sampled_from([None, 1])):
        wanted &= x != nodata
    if data.draw(st.integers(0, 3)) == 0:
        given_x = np.ma.array(x, mask=x == 2)
        wanted &= x != 2
    before = x.tobytes()
    with forced(plan):
        options = {"where": where, "nodata": nodata, "histogram": x.size % 2 == 1}
        stats = og.summarize(given_x, per=kept, quantiles=[0.3], **options)
    assert_slices(stats, x.astype(x.dtype.newbyteorder("=")), kept, wanted)
    assert x.tobytes() == before


@pytest.mark.parametrize(
    ("shape", "kept"),
    [
        ((700, 700, 4), [2]),
        ((9, 3, 300, 300), [1]),
        ((20_000, 20, 5), [1]),
        ((300, 9000), [1]),
        ((9000, 300), [0]),
        ((3, 200_000), [1]),
        ((70_000, 37), [1]),
        ((12, 500, 400), [0, 2]),
        ((2, 1_100_000), [0]),
    ],
)
@pytest.mark.parametrize("memory", ["1GiB", "1MiB"])
def test_large_layouts_in_groups(shape, kept, memory):
    x = noise("f4", shape, kind="normal") + np.arange(shape[-1], dtype="f4") % 7
    assert_slices(og.summarize(x, per=kept, quantiles=[0.3], memory=memory), x, kept)
    if 0 not in kept:
        parts = np.array_split(x, 3)
        assert_slices(og.summarize(parts, per=kept, quantiles=[0.3], memory=memory), x, kept)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_filters_in_every_dtype(dtype):
    x, where = noise(dtype, (3000, 2), kind="ties"), ~noise(bool, (3000, 2), 5)
    for plan in "chosen", "bracket", "count":
        for nodata in (0, 1, np.nan) if dtype in FLOATS else (0, 1):
            wanted = ~np.isnan(x) if np.isnan(nodata) else x != nodata
            with forced(plan):
                plain = og.summarize(x, per=1, quantiles=[0.3], nodata=nodata)
                masked = og.summarize(x, per=1, quantiles=[0.3], nodata=nodata, where=where)
            assert_slices(plain, x, [1], wanted)
            assert_slices(masked, x, [1], wanted & where)


@pytest.mark.parametrize(
    ("values", "dtype", "nodata", "left_out"),
    [
        ([241, 1], "u1", -9999, 0),
        ([1, 2], "i4", 1.5, 0),
        ([1, 2], "i4", np.nan, 0),
        ([1, 2], "i4", np.float32(2), 1),
        ([2**64 - 1, 2**64 - 2], "u8", 2**64 - 1, 1),
        ([-128, 1], "i1", -128, 1),
        ([True, False], "?", 2, 0),
        ([0.1, 1], "f4", 0.1, 1),
        ([np.inf, 1], "f2", 1e6, 0),
        ([np.inf, 1], "f2", np.inf, 1),
        ([-9999, 1], "f2", -9999, 1),
        ([0, 1], "f4", 1e-60, 0),
        ([0.0, -0.0, 1], "f8", 0, 2),
        ([1.0], "f8", 10**400, 0),
        ([1.0], "f4", 1.7976931348623157e308, 0),
        ([1, 3, np.finfo("f4").max], "f4", 3.402823466e38, 1),
    ],
)
def test_nodata_is_compared_in_the_datas_dtype(values, dtype, nodata, left_out):
    assert og.summarize(np.array(values, dtype), nodata=nodata).masked == left_out


def test_nodata_comes_before_abs():
    assert og.summarize([-3, 3, 5], abs=True, nodata=-3).mean == 4


def test_letters_negative_axes_and_keepdims():
    x = noise("f8", (4, 3, 5, 6), kind="normal")
    expected = np.median(x, (0, 2, 3))
    for options in {"per": "C", "layout": "NCHW"}, {"per": -3}, {"axis": (0, 2, -1)}:
        np.testing.assert_allclose(og.median(x, **options), expected, rtol=1e-14)
    assert og.quantile(x, [0.1, 0.2], per="WC", layout="NCHW").shape == (2, 3, 6)
    assert og.quantile(x, [0.1, 0.2], per=1, keepdims=True).shape == (2, 1, 3, 1, 1)
    assert og.summarize(x, keepdims=True).mean.shape == (1, 1, 1, 1)


def test_nothing_to_count(plan):
    assert np.isnan(og.median([]))
    assert np.isnan(og.median(np.empty((0, 3)), per=1)).tolist() == [True] * 3
    assert og.median(np.empty((0, 3)), per=0).shape == (0,)
    assert og.summarize(np.empty((0, 3)), per=0, histogram=True).mean.shape == (0,)
    x = np.array([[7, 1], [7, 2]], "u2")
    stats = og.summarize(x, per=1, nodata=7, quantiles=[0], method="lower", histogram=True)
    np.testing.assert_array_equal([stats.min, stats.quantiles[0]], [[np.nan, 1]] * 2)
    with pytest.raises(ValueError, match="no values to count"):
        og.median(x, per=1, nodata=7, method="lower")


def test_nan_policies(plan):
    x = np.array([[1, np.nan, 3], [4, 5, 9]])
    np.testing.assert_array_equal(og.median(x, per=0), [np.nan, 5])
    np.testing.assert_array_equal(og.median(x, per=0, nan_policy="omit"), [2, 5])
    stats = og.summarize(x, per=0, nan_policy="propagate")
    np.testing.assert_array_equal([stats.max, stats.mean], [[np.nan, 9], [np.nan, 6]])
    assert (og.summarize(x).mean, og.summarize(x).nans) == (4.4, 1)
    with pytest.raises(ValueError, match="holds NaN"):
        og.median(x, nan_policy="raise")
    assert og.median(x, where=x == x, nan_policy="raise") == 4
