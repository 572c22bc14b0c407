"""`mad` and `trim_mean`, against a sort with rational arithmetic, and against SciPy."""

import itertools
import math
import tracemalloc
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal
from oracles import as_integers, numbers
from PIL import Image
from scipy import stats

import ogive as og

DTYPES = np.float32, np.float64, np.float16, np.int64, np.uint64, np.uint32, np.int8, np.bool_


def middle(values):
    a, b = values[(len(values) - 1) // 2], values[len(values) // 2]
    return a / 2 + b / 2 if math.isinf(a + b) else (a + b) / 2


def sorted_mad(values):
    values = [float(x) for x in values]
    if not values or not math.isfinite(centre := middle(values)):
        return math.nan
    return middle(sorted(abs(x - centre) for x in values))


def assert_trimmed(found, values, proportion):
    cut = int(proportion * len(values))
    kept = values[cut : len(values) - cut]
    if not kept or math.isinf(kept[0]) or math.isinf(kept[-1]):
        assert_array_equal(found, kept[0] + kept[-1] if kept else math.nan)
        return
    # Only the spread of the values adds to the last rounding, however far they lie from zero.
    whole, unit = as_integers(kept)
    exact, spread = Fraction(sum(whole), unit * len(kept)), Fraction(kept[-1]) - Fraction(kept[0])
    assert abs(Fraction(found) - exact) <= spread / 10**15 + Fraction(math.ulp(found))


def assert_rows(x, proportion, where=None, **options):
    """Check both statistics of each row of `x`, leaving NaN out."""
    options |= {"axis": 1, "where": where, "nan_policy": "omit"}
    mads, means = og.mad(x, **options), og.trim_mean(x, proportion, **options)
    assert mads.dtype == means.dtype == np.float64
    for i, row in enumerate(x):
        values = numbers(row if where is None else row[where[i]], options.get("abs", False))
        assert_array_equal(mads[i], sorted_mad(values))
        assert_trimmed(means[i].item(), values, proportion)


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_like_scipy(data, x, reduced=None, **options):
    """`data` is `x` in some other form, or a function that makes it."""
    make, wide = data if callable(data) else lambda: data, np.asarray(x, np.float64)
    assert_array_equal(og.mad(make(), **options), stats.median_abs_deviation(wide, reduced))
    expected = stats.trim_mean(wide, 0.1, reduced)
    assert_allclose(og.trim_mean(make(), 0.1, **options), expected, rtol=1e-13, atol=1e-15)


@settings(max_examples=60)
@given(data=st.data(), rows=st.sampled_from([1, 35]), proportion=st.floats(0, 0.5))
def test_short_slices_of_any_values(data, rows, proportion):
    shape = rows, data.draw(st.integers(1, 40))
    x = data.draw(hnp.arrays(st.sampled_from(DTYPES), shape))
    where = data.draw(st.none() | hnp.arrays(bool, shape))
    assert_rows(x, proportion, where, abs=data.draw(st.booleans()))


@settings(max_examples=15)
@given(data=st.data(), proportion=st.floats(0, 0.5))
def test_every_plan_with_ties_and_extremes(plan, data, proportion):
    pool = data.draw(hnp.arrays(st.sampled_from(DTYPES), st.integers(1, 30)))
    rng = np.random.default_rng(0)
    x = rng.choice(pool, (2, data.draw(st.integers(1, 700))))
    where = rng.random(x.shape) < 0.7 if data.draw(st.booleans()) else None
    assert_rows(x, proportion, where, abs=data.draw(st.booleans()))


@pytest.mark.parametrize("shape", [(40, 7), (40, 100), (3, 1001), (1, 3000)])
def test_offsets_cost_no_precision(plan, shape):
    steps = np.random.default_rng(1).integers(0, 1000, shape)
    for x in 1e15 + steps / 8, 2**62 + steps, 1.7e308 - steps * 1e300, steps * 5e-324:
        assert_rows(x, 0.25)
    assert_rows(np.uint64(2**64 - 1) - steps.astype(np.uint64), 0.49)


@pytest.mark.parametrize("proportion", [0, 0.3, 0.5])
@pytest.mark.parametrize("dtype", ["i1", "u2", "f2", "?"])
def test_long_slices_of_narrow_values_are_counted(dtype, proportion):
    x = np.random.default_rng(0).integers(-100, 200, (4, 300_000)).astype(dtype)
    where = np.zeros(x.shape, bool)
    where[0, :200] = where[1, :201] = where[2, :5] = True
    if dtype == "f2":
        x[1, :2], x[2, :3] = (-np.inf, np.inf), np.inf
    assert_rows(x, proportion, where, abs=dtype == "i1")


def test_the_centre_is_not_rounded_to_float32():
    assert og.mad(np.float32([2**24, 2**24 + 2])) == 1


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((600_001,), None), ((300_000, 3), 0), ((9, 5000), 0), ((300, 300), 1), ((500, 70), 0)],
)
def test_agrees_with_scipy_whatever_the_threads(shape, axis):
    x = noise(*shape)
    assert_like_scipy(x, x, axis, axis=axis)
    for call in og.mad, lambda *args, **options: og.trim_mean(*args, 0.3, **options):
        assert_array_equal(call(x, axis=axis, threads=1), call(x, axis=axis, threads=3))


@pytest.mark.parametrize("shape", ["skewed", "tied", "two peaks", "infinite"])
def test_long_slices_of_awkward_distributions(shape):
    x = noise(300_001, 2)
    x = {
        "skewed": np.exp(4 * x),
        "tied": np.maximum(x, 0).round(1),
        "two peaks": x + 100 * np.sign(x),
        "infinite": np.where(x > [0.1, -0.1], np.inf, x),
    }[shape]
    where = np.arange(len(x))[:, None] % 7 > 0
    with np.errstate(invalid="ignore"):
        expected = stats.median_abs_deviation(x[where[:, 0]].astype(float))
    assert_array_equal(og.mad(x, 0, where=where), expected)


def test_axes_of_a_transposed_array():
    x = noise(5, 6, 7, 8).transpose(2, 0, 3, 1)
    expected = stats.median_abs_deviation(x.astype(float), axis=(1, 3), keepdims=True)
    assert_array_equal(og.mad(x, (1, 3), keepdims=True), expected)
    assert_array_equal(og.mad(x, per="NH", layout="NCHW"), expected.squeeze())


@pytest.mark.parametrize("shape", [(2, 5), (40, 5), (2, 300_000)])
def test_nan_policies_and_empty_slices(shape):
    x = noise(*shape)
    x[0, 3] = np.nan
    for call in og.mad, lambda x, **options: og.trim_mean(x, 0.2, **options):
        assert np.isnan(call(x, axis=1)).nonzero()[0].tolist() == [0]
        assert_array_equal(call(x, axis=1, nodata=np.nan), call(x, axis=1, nan_policy="omit"))
        assert np.isnan(call(x, axis=1, where=False)).all()
        assert_array_equal(call(x[:, :0], axis=1), np.full(len(x), np.nan))
        assert call(x[:0], axis=1).shape == (0,)
        with pytest.raises(og.OgiveError, match="holds NaN"):
            call(x, axis=1, nan_policy="raise")


def test_scale():
    x = noise(101).astype(float)
    assert og.mad(x, scale="normal") == stats.median_abs_deviation(x, scale="normal")
    assert og.mad(x, scale=4) == og.mad(x) / 4
    assert type(og.mad(x)) is np.float64


@pytest.mark.parametrize("scale", [0, -1, math.nan, math.inf, "uniform", None, [1]])
def test_a_bad_scale_is_refused(scale):
    with pytest.raises(og.OgiveError, match=r'mad: scale must be a positive number or "normal"'):
        og.mad([1, 2], scale=scale)


@pytest.mark.parametrize("proportion", [-0.1, 0.6, 10, math.nan, "0.1", None])
def test_a_bad_proportion_is_refused(proportion):
    with pytest.raises(og.OgiveError, match=r"trim_mean: proportion .* from 0 to 0.5"):
        og.trim_mean([1, 2], proportion)


@pytest.mark.parametrize("memory", ["1MiB", "1GiB"])
def test_collections_files_streams_and_dask(tmp_path, memory):
    x = noise(90_000, 3)
    parts = np.split(x, [100, 50_000])
    for i, part in enumerate(parts):
        np.save(tmp_path / f"{i}.npy", part)
    chunked = [da.from_array(x, chunks) for chunks in ((40_000, 2), (-1, 1))]
    for data in parts, tmp_path, lambda: iter(parts), lambda: lambda: iter(parts), *chunked:
        assert_like_scipy(data, x, 0, per=1, memory=memory)


@pytest.mark.parametrize("unit", [False, True])
def test_images(tmp_path, unit):
    x = np.random.default_rng(0).integers(0, 256, (3, 150, 140, 3), np.uint8)
    for i, image in enumerate(x):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
    files, pixels = og.open(tmp_path, unit=unit), x.reshape(-1, 3) / (255 if unit else 1)
    assert_allclose(og.mad(files, per="C"), stats.median_abs_deviation(pixels), rtol=1e-13)
    assert_allclose(og.trim_mean(files, 0.1, per="C"), stats.trim_mean(pixels, 0.1), rtol=1e-11)


def test_a_stream_that_changes_between_passes_is_refused():
    x, calls = noise(400_000).round(), itertools.count()

    def batches():  # The first call only looks at the stream, and the second is the first pass.
        return iter([x + (next(calls) > 1), x])

    for call in og.mad, lambda *args, **options: og.trim_mean(*args, 0.1, **options):
        calls = itertools.count()
        with pytest.raises(og.OgiveError, match="changed between"):
            call(batches, memory="1MiB")


def test_tensors_give_tensors():
    x = torch.from_numpy(noise(50, 4)).bfloat16().requires_grad_()
    assert_like_scipy(x, x.detach().double(), 0, axis=0)
    for data in x, [x, x], iter([x]):
        found = og.mad(data)
        assert (type(found), found.dtype, found.shape) == (torch.Tensor, torch.float64, ())
    compiled = torch.compile(lambda x: og.trim_mean(x * 2, 0.1), backend="eager")
    assert compiled(x.detach()) == 2 * og.trim_mean(x, 0.1)


def test_labelled_data():
    x = noise(30, 3)
    assert_like_scipy(pd.DataFrame(x), x, 0, per="C")
    array = xr.DataArray(x, {"band": [*"rgb"]}, ("time", "band"), "light")
    expected = array.isel(time=0).copy(data=og.mad(x, 0))
    xr.testing.assert_identical(og.mad(array, dim="time"), expected)
    xr.testing.assert_identical(og.mad(array.chunk(time=7), dim="time"), expected)
    xr.testing.assert_identical(og.mad(array.to_dataset(), dim="time"), expected.to_dataset())
    assert og.trim_mean(array, 0.1, dim=("time", "band")).item() == og.trim_mean(x, 0.1)


@pytest.mark.parametrize("rows", [1, 64, 1 << 14])
def test_extra_memory_is_under_a_fifth_of_the_input(rows):
    x = noise(rows, (1 << 24) // rows)
    og.mad(x[:, ::8], 1), og.trim_mean(x[:, ::8], 0.1, 1)
    tracemalloc.start()
    try:
        og.mad(x, 1, threads=2), og.trim_mean(x, 0.1, 1, threads=2)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 5
    finally:
        tracemalloc.stop()
