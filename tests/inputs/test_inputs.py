"""The kinds of data that calls accept, and the errors for the rest."""

import ml_dtypes
import numpy as np
import pytest
import torch
from oracles import assert_moments, assert_quantiles, noise, numbers

import ogive as og
from ogive.core import dtypes


@pytest.mark.parametrize(
    "dtype",
    list(dtypes.ALL),
)
def test_torch_gives_torch(dtype, plan):
    x = torch.tensor([[1, 0], [1, 1], [0, 1]]).to(getattr(torch, dtype)).T
    picked, between = og.median(x, method="lower"), og.quantile(x, [0.25], per=0)
    assert (picked.dtype, picked.shape, picked.item()) == (x.dtype, (), 1)
    assert between.tolist() == [[0.5, 0.5]]
    narrow = x.is_floating_point() and x.element_size() < 8
    assert between.dtype == (torch.float32 if narrow else torch.float64)
    assert og.summarize([x, x]).mean == pytest.approx(2 / 3)


def test_parameters_levels_and_masks_may_be_tensors():
    weight = torch.nn.Parameter(torch.arange(5.0))
    assert og.quantile(weight, torch.tensor([0.5]), where=weight > 0).tolist() == [2.5]
    assert og.summarize({"weight": weight}).max == 4
    assert og.median([weight, weight + 2], axis=0).tolist() == [1, 2, 3, 4, 5]


def test_other_arrays(tmp_path):
    x = np.array([4.0, 1.0, 9.0])

    class Packed:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    class Convertible:
        def __array__(self, dtype=None, copy=None):
            return x

    np.save(tmp_path / "x.npy", x)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), "f8", offset=1)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for data in Packed(), Convertible(), unaligned, mapped, (4, 1, 9), list(x), 4, range(9):
        assert og.median(data) == 4


def test_masked_arrays():
    x = np.ma.array([[1, 100], [3, 5]], mask=[[0, 1], [0, 0]])
    assert (og.median(x), og.summarize([x, x]).masked) == (3, 2)
    assert og.median([x[0], x[1]], axis=0).tolist() == [2, 5]
    assert og.median(np.ma.array([1, 2])) == 1.5


def test_collections_of_any_shapes():
    arrays = {"a": np.ones((2, 3)), "b": np.full((4, 5, 3), 2.0), "c": np.empty((0, 3))}
    assert og.summarize(arrays, per=-1).count.tolist() == [22] * 3
    assert og.median([[-4, 1], [3, -2, 5]]) == og.median([np.array(1), [0, 2]]) == 1
    masks = {"a": None, "b": np.arange(3) == 0, "c": None}
    assert og.summarize(arrays, where=masks).count == 26
    assert og.summarize(list(arrays.values()), where=list(masks.values())).count == 26
    assert og.summarize(arrays, where=np.arange(3) == 0).count == 22


@pytest.mark.parametrize(
    ("kinds", "common"),
    [
        ((ml_dtypes.bfloat16, "f2"), "float32"),
        (("f4", ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2), "float32"),
        (("f2", "f8", ">f4"), "float64"),
        (("u1", "i1"), "int16"),
        (("?", "i4", "u4"), "int64"),
    ],
)
def test_mixed_widths_are_pooled_exactly(kinds, common, plan):
    arrays = [noise(dtype, (1500, 2), seed, "normal") for seed, dtype in enumerate(kinds)]
    stats = og.summarize(arrays, per=1, quantiles=[0.1, 0.5], nodata=3)
    values = sorted(v for x in arrays for v in numbers(x[:, 1].astype(common)) if v != 3)
    assert stats.dtype == common
    assert_moments(stats, values, 1)
    assert_quantiles(stats.quantiles[:, 1], values, [0.1, 0.5])


X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("data", "options", "kind", "message"),
    [
        (X.astype(complex), {}, TypeError, "complex128"),
        (X.astype(object), {}, TypeError, "object"),
        (np.array(["a"]), {}, TypeError, "str"),
        (torch.ones(2, dtype=torch.complex64), {}, TypeError, "complex64"),
        (torch.ones(2, device="meta"), {}, TypeError, "meta"),
        (torch.ones(2).to_sparse(), {}, TypeError, "sparse"),
        ({"w": X, "steps": np.array(3)}, {}, TypeError, "entry 'steps' is int64"),
        ([X.astype("u8"), X.astype("i1")], {}, TypeError, "entry 1 is int8"),
        ([X, None], {}, TypeError, "entry 1"),
        ([[[1, 2], [3]], [1]], {"axis": 0}, TypeError, "entry 0"),
        (torch.nn.UninitializedParameter(), {}, TypeError, "uninitialized"),
        (None, {}, TypeError, "not None"),
        ({}, {}, ValueError, "empty"),
        ("no such folder", {}, FileNotFoundError, "no such folder"),
        ([X, X.T], {"per": 0}, ValueError, r"entry 1 have shape \(3,\)"),
        ([X, X.T], {"axis": 0}, ValueError, "one shape"),
        (X, {"axis": 0, "per": 1}, ValueError, "not both"),
        (X, {"axis": 2}, IndexError, "use -2 to 1"),
        (X, {"axis": 1.0}, TypeError, "not 1.0"),
        (X, {"axis": True}, TypeError, "not True"),
        (X, {"per": (1, -1)}, ValueError, "twice"),
        (X, {"per": "C"}, ValueError, 'layout="NCHW"'),
        (X, {"per": "C", "layout": "HW"}, ValueError, "letters of layout HW"),
        (X, {"per": "C", "layout": "HWC"}, ValueError, "3 axes"),
        (X, {"method": "mean"}, ValueError, "hazen.*not 'mean'"),
        (X, {"nan_policy": "drop"}, ValueError, "omit.*not 'drop'"),
        (X, {"where": np.ones(2, bool)}, ValueError, "does not broadcast"),
        (X, {"where": np.ones(3)}, TypeError, "boolean"),
        ([X, X], {"where": [X > 0] * 3}, ValueError, "3 masks for 2"),
        (X, {"nodata": "auto"}, TypeError, "nodata"),
        (X, {"abs": "no"}, TypeError, "abs"),
        (X, {"memory": "lots"}, ValueError, "256MiB"),
        (X, {"memory": 100}, ValueError, "at least 1MiB"),
        (X, {"threads": 0}, ValueError, "threads"),
        (X, {"threads": 1.5}, TypeError, "threads"),
    ],
)
def test_errors_name_the_call_and_the_cause(data, options, kind, message):
    for call in og.median, og.summarize:
        with pytest.raises(kind, match=message) as caught:
            call(data, **options)
        assert isinstance(caught.value, og.OgiveError)
        assert str(caught.value).startswith(call.__name__)


@pytest.mark.parametrize("q", [-0.5, np.nan, np.inf, [0.5, 1.5], 90])
def test_levels_outside_the_unit_interval(q):
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        og.quantile(X, q)


@pytest.mark.parametrize("q", ["0.5", None, [[0.5]], True, 0.5j])
def test_levels_that_are_not_numbers(q):
    with pytest.raises(TypeError, match="sequence of numbers"):
        og.quantile(X, q)


def test_progress_goes_to_stderr_only_when_wanted(capsys):
    og.median(X, progress=False), og.median([X])
    assert capsys.readouterr() == ("", "")
    og.median(X, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "48/48 bytes" in err


@pytest.mark.parametrize("size", [1, 50_000])
def test_any_byte_but_zero_is_true(size, plan):
    x = np.tile(np.uint8([0, 255, 2, 1]), (size, 1)).view(bool)
    stats = og.summarize(x, quantiles=[0.5], histogram=True)
    assert (stats.mean, stats.quantiles[0], og.summarize(x).mean) == (0.75, 1, 0.75)
    assert og.summarize(x, nodata=1).count == size
    assert og.median(x, method="lower", return_index=True) == (True, 1)


def test_lists_lose_no_mask_and_no_digit():
    hidden = np.ma.array([100.0, 100], mask=True)
    assert og.median([[1.0, 2.0], hidden]) == og.median([1.0, np.array([2.0])]) == 1.5
    assert og.median([[1, 2, 3], []]) == 2
    assert og.median([2**63 + 1, 2**63 + 3, 5], method="lower").item() == 2**63 + 1
    with pytest.raises(TypeError, match="masks"):
        og.median([[hidden], [hidden]])
    with pytest.raises(TypeError, match="no integer dtype"):
        og.median([2**63 + 1, -1])
    for axis in 0, 1:
        with pytest.raises(TypeError, match="entry 1 is float32"):
            og.median([torch.tensor([2**24 + 1]), torch.ones(1)], axis=axis)


def test_a_list_of_booleans_is_one_mask():
    assert og.median([np.array([1, 100]), np.array([2, 200])], where=[True, False]) == 1.5


@pytest.mark.parametrize("axis", [0, 1, -1, (0, 2), (1, 2)])
@pytest.mark.parametrize("memory", ["1GiB", "1MiB", 10**400])
def test_with_axis_a_list_is_its_stack(axis, memory):
    stack = noise("f4", (21, 90, 70), kind="normal")
    for arrays in list(stack), [np.asfortranarray(x) for x in stack]:
        options = {"quantiles": [0.5], "keepdims": True, "memory": memory}
        found, expected = (og.summarize(data, axis, **options) for data in (arrays, stack))
        np.testing.assert_array_equal(found.quantiles, expected.quantiles, strict=True)
        np.testing.assert_allclose(found.std, expected.std, rtol=1e-12, strict=True)


@pytest.mark.parametrize(("per", "shape"), [(None, (3, 5)), (0, (40, 3)), (1, (11, 7))])
def test_thousands_of_small_arrays(per, shape, plan):
    stack = noise("f4", (3000, *shape), kind="normal")
    found = og.summarize(list(stack), per=per, quantiles=[0.5], nodata=stack[0, 0, 0])
    visible = np.where(stack == stack[0, 0, 0], np.nan, stack).astype(float)
    axes = tuple(axis for axis in range(3) if axis - 1 != per)
    np.testing.assert_allclose(found.quantiles[0], np.nanmedian(visible, axes), rtol=1e-7)
    np.testing.assert_allclose(found.std, np.nanstd(visible, axes), rtol=1e-11)


def test_masked_short_slices_of_mixed_widths():
    arrays = [noise(dtype, (20, 300), kind="normal") for dtype in ("f4", "f8")]
    where = ~noise(bool, (20, 300))
    stats = og.summarize(arrays, per=1, where=where)
    expected = np.concatenate(arrays).mean(0, where=np.tile(where, (2, 1)))
    np.testing.assert_allclose(stats.mean, expected, atol=1e-13)
