"""Along any axis, with indices: against NumPy and a sort."""

import pickle
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import DTYPES, FLOATS, METHODS, PICKING, assert_quantiles, forced, noise, numbers
from views import strided

import ogive as og


def numpy_quantile(x, q, axis, method, keepdims=False, omit=True):
    with warnings.catch_warnings(action="ignore"):
        function = np.nanquantile if omit else np.quantile
        return function(x.astype(np.float64), q, axis, method=method, keepdims=keepdims)


def first_places(x, values, axis, wanted=True):
    values = values if axis is None else np.expand_dims(values, axis)
    hits = ((x == values) | ((x != x) & (values != values))) & wanted
    return np.where(hits.any(axis), hits.argmax(axis), -1)


@settings(max_examples=200)
@given(x=strided(most=4000), method=st.sampled_from(METHODS), data=st.data())
def test_like_numpy(x, method, data):
    axis = tuple(i - x.ndim * (i % 2) for i in range(x.ndim) if data.draw(st.booleans()))
    keepdims, omit = data.draw(st.booleans()), data.draw(st.booleans())
    q = data.draw(st.sampled_from([0.5, [0.9, 0.1], [0, 0.3, 1]]))
    options, visible = {"nan_policy": "omit" if omit else "propagate"}, x
    if omit and x.dtype.kind == "f" and data.draw(st.booleans()):
        options["where"] = np.asarray(~noise(bool, x.shape))
        visible = np.where(options["where"], x, np.nan)
    given_axis = axis[0] if len(axis) == 1 else axis
    found = og.quantile(x, q, given_axis, method=method, keepdims=keepdims, **options)
    expected = numpy_quantile(
        visible[None], q, (0, *(a + (a >= 0) for a in axis)), method, omit=omit
    )
    if keepdims:
        expected = np.expand_dims(expected, [a % x.ndim + np.ndim(q) for a in axis])
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


LENGTHS = [*range(1, 36), 47, 63, 64, 65, 96, 97, 127, 128, 129, 200, 256, 257, 400, 512, 513, 3000]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_length_on_both_axes(dtype):
    for length in LENGTHS:
        for kind in "normal", "ties":
            x = noise(dtype, (length, 83), length, kind)
            ordered, n = np.sort(x, 0), (x == x).sum(0)
            for q in np.array([0.5]), np.array([0.9]), np.linspace(0, 1, length):
                expected = np.take_along_axis(ordered, np.outer(q, n - 1).astype(int), 0)
                for data, axis in (x, 0), (x.T.copy(), 1):
                    found = og.quantile(data, q, axis, method="lower", nan_policy="omit")
                    np.testing.assert_array_equal(found, expected, f"{length} along {axis}")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_short_slices_of_every_dtype(dtype):
    for kind in "bits", "ties":
        x, where = noise(dtype, (10, 45), kind=kind), ~noise(bool, (10, 45), 3)
        where[0] = True
        for absolute, mask in (False, None), (True, None), (False, where):
            for method in "linear", "nearest":
                options = {"method": method, "abs": absolute, "where": mask, "nan_policy": "omit"}
                found = og.quantile(x, [0.3, 1], 0, **options)
                with forced("gather"):
                    np.testing.assert_array_equal(
                        found, og.quantile(x, [0.3, 1], 0, **options), strict=True
                    )
                for c in range(45):
                    column = x[:, c] if mask is None else x[mask[:, c], c]
                    assert_quantiles(found[:, c], numbers(column, absolute), [0.3, 1], method)


def test_many_short_slices_with_nothing_to_count_or_nan():
    x = np.ones((3, 100))
    x[:, 7], x[1, 90] = np.nan, np.nan
    assert np.flatnonzero(np.isnan(og.median(x, 0))).tolist() == [7, 90]
    assert np.flatnonzero(np.isnan(og.median(x, 0, nan_policy="omit"))).tolist() == [7]
    with pytest.raises(ValueError, match="holds NaN"):
        og.median(x, 0, nan_policy="raise")
    with pytest.raises(ValueError, match="no values"):
        og.median(np.ones((3, 100), int), 0, where=x == x, method="lower")


@pytest.mark.parametrize("shape", [(5, 700_001), (700_001, 5), (40, 300, 301), (70_001, 40)])
def test_large_arrays_along_each_axis(shape):
    x = np.round(noise("f4", shape, kind="normal") * 50)
    for data in x, x.T:
        for axis in range(x.ndim):
            if x.size // data.shape[axis] < 1 << 20:
                values, indices = og.median(data, axis, method="lower", return_index=True)
                expected = np.sort(data, axis).take((data.shape[axis] - 1) // 2, axis)
                np.testing.assert_array_equal(values, expected, strict=True)
                np.testing.assert_array_equal(
                    indices, first_places(data, values, axis), strict=True
                )


@settings(max_examples=150)
@given(x=strided(), method=st.sampled_from(PICKING), data=st.data())
def test_the_index_is_the_first_that_holds_the_value(x, method, data):
    axis = data.draw(st.sampled_from([None, *range(-x.ndim, x.ndim)]))
    absolute, options, wanted = data.draw(st.booleans()), {}, True
    options["nan_policy"] = data.draw(st.sampled_from(["omit", "propagate"]))
    if x.dtype.kind == "f" and data.draw(st.booleans()):
        options |= {"where": np.asarray(~noise(bool, x.shape[-1:])), "nodata": -1}
        wanted = options["where"] & (x != -1)
    with forced("gather" if x.size < 500 else "chosen", block_bytes=64):
        values, indices = og.median(
            x, axis, method=method, return_index=True, abs=absolute, memory="1MiB", **options
        )
    np.testing.assert_array_equal(
        values, og.median(x, axis, method=method, abs=absolute, **options)
    )
    np.testing.assert_array_equal(
        indices, first_places(np.abs(x) if absolute else x, values, axis, wanted)
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_indices_in_every_dtype(dtype):
    x = noise(dtype, (21, 20))
    with np.errstate(invalid="ignore"):
        exact = x.astype(np.float64) if dtype in FLOATS else x.astype(object)
    for absolute, axis in (False, 0), (True, 1):
        options = {"method": "lower", "abs": absolute, "nan_policy": "omit"}
        values, indices = og.median(x, axis, return_index=True, **options)
        expected = first_places(
            np.abs(exact) if absolute else exact, values.astype(exact.dtype), axis
        )
        np.testing.assert_array_equal(indices, expected)


def test_index_edge_cases():
    def pick(x, axis=None, **options):
        return [
            r.tolist() for r in og.median(x, axis, method="lower", return_index=True, **options)
        ]

    assert pick(np.ones((3, 4)), 1) == pick(torch.ones(3, 4), 1) == [[1] * 3, [0] * 3]
    assert pick([1.0, 0.0, -0.0, -0.0, -1.0])[1] == 1
    assert pick(np.array(5), 0) == pick(np.array(5)) == [5, 0]
    assert pick(np.arange(6).reshape(2, 3), keepdims=True) == [[[2]], [[2]]]
    assert pick(np.ma.array([2, 2, 1, 3], mask=[1, 0, 0, 0])) == [2, 1]
    assert pick(np.empty((2, 0)), 1)[1] == [-1, -1]
    assert pick(np.empty((0, 2)), 1) == [[], []]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones(3), {"method": "linear"}, "lower, higher.*not 'linear'"),
        (np.ones((3, 2)), {"axis": (0, 1)}, r"int axis.*\(0, 1\)"),
        (np.ones((3, 2)), {"per": 1}, "int axis"),
        ([np.ones(3)], {}, "one array"),
    ],
)
def test_what_return_index_refuses(data, options, message):
    with pytest.raises(ValueError, match=message):
        og.median(data, **{"method": "lower", "return_index": True, **options})


@pytest.mark.parametrize("call", [og.median, og.summarize])
def test_a_missing_axis_is_numpys_error_too(call):
    with pytest.raises(np.exceptions.AxisError) as caught:
        call(np.ones((2, 3)), axis=2)
    message = f"{call.__name__}: axis=2 is out of range for the data, of shape (2, 3); use -2 to 1"
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert all(isinstance(error, kind) for kind in (og.OgiveError, ValueError, IndexError))
        assert (str(error), error.axis, error.ndim) == (message, 2, 2)
