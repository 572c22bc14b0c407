"""Gradients, against the rule written out on one slice, and under the compiler."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import METHODS, noise
from views import strided

import ogive as og


def by_the_rule(x, q, method, omit, absolute, wanted):
    values = np.abs(x) if absolute else x
    nans = wanted & np.isnan(x)
    ordered = np.sort(values[wanted & ~nans])
    if nans.any() and not omit:
        return nans / nans.sum()
    grad = np.zeros(len(x))
    if len(ordered):
        position = np.quantile(np.arange(len(ordered)), q, method=method)
        for rank, weight in (
            (np.floor(position), 1 - position % 1),
            (np.ceil(position), position % 1),
        ):
            equal = wanted & (values == ordered[int(rank)])
            grad += weight * equal / equal.sum()
    return grad * np.nan_to_num(np.sign(x)) if absolute else grad


@settings(max_examples=120)
@given(x=strided(("f4", "f8"), 1500), method=st.sampled_from(METHODS), data=st.data())
def test_weights_are_shared_among_ties(x, method, data):
    x = np.array(x, x.dtype.newbyteorder("="))
    axes = [axis for axis in range(x.ndim) if data.draw(st.booleans())]
    omit, absolute, masked = (data.draw(st.booleans()) for _ in range(3))
    wanted = np.asarray(~noise(bool, x.shape)) if masked else np.ones(x.shape, bool)
    tensor, q = torch.from_numpy(x).requires_grad_(), [0.8, 0.5]
    options = {"nan_policy": "omit" if omit else "propagate", "where": wanted if masked else None}
    result = og.quantile(tensor, q, axes, method=method, abs=absolute, **options)
    upstream = torch.randn(result.shape, dtype=result.dtype, generator=torch.manual_seed(0))
    result.backward(upstream)

    def rows(array):
        moved = np.moveaxis(array, axes, range(-len(axes), 0))
        return moved.reshape(result[0].numel(), -1)

    slices = zip(
        rows(x),
        rows(wanted),
        rows(tensor.grad.numpy()),
        upstream.reshape(2, -1).T.tolist(),
        strict=True,
    )
    for row, mask, found, scales in list(slices)[:: max(1, result[0].numel() // 9)]:
        parts = [by_the_rule(row, level, method, omit, absolute, mask) for level in q]
        np.testing.assert_allclose(found, np.dot(scales, parts), atol=1e-6)


@pytest.mark.parametrize(
    "function",
    [
        og.median,
        lambda x: og.median(x, 1, keepdims=True),
        lambda x: og.quantile(x, [0.9, 0.2], (0, 2), method="hazen", abs=True),
        lambda x: og.quantile(x.mT[::2], 0.3, per=-1),
        lambda x: og.median(x, -1, method="lower", return_index=True, abs=True)[0],
        lambda x: og.median(x.mT, method="higher", return_index=True)[0],
        lambda x: og.quantile([x[0], x[1:] * 2, x[:0]], 0.6, per=-1),
        lambda x: og.median({"a": x[0], "b": x[1]}, where={"a": None, "b": x[2].detach() > 0}),
        lambda x: og.median([x[0], x[1], x[2]], axis=0),
    ],
)
def test_gradcheck(function):
    x = torch.randn(3, 4, 5, dtype=torch.float64, generator=torch.manual_seed(0))
    assert torch.autograd.gradcheck(function, x.requires_grad_())


def gradient(function, values, **options):
    x = torch.tensor(values, requires_grad=True, **options)
    function(x).sum().backward()
    return x.grad.tolist()


def test_a_nan_in_another_slice_changes_nothing():
    rows = [[5.0, 6, 7, 8], [1, 2, 3, np.nan]]
    assert gradient(lambda x: og.median(x, 1), rows) == [[0, 0.5, 0.5, 0], [0, 0, 0, 1]]


def test_an_index_takes_it_all():
    assert gradient(lambda x: og.median(x, method="lower"), [2.0] * 4) == [0.25] * 4
    indexed = gradient(lambda x: og.median(x, 0, method="lower", return_index=True)[0], [2.0] * 4)
    assert indexed == [1, 0, 0, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_and_mixed_floats(dtype):
    assert gradient(og.median, [4.0, 1, 2, 2, 8, 9], dtype=dtype) == [0.5, 0, 0.25, 0.25, 0, 0]
    for other in torch.tensor([2.0, 7.0]), torch.tensor([2.0, 7.0]).double(), np.float32([2, 7]):
        assert gradient(lambda x: og.median([x, other]), [2.0], dtype=dtype) == [0.5]  # noqa: B023


def test_empty_and_scalar_inputs():
    assert gradient(lambda x: og.median(x, 1), [[], []]) == [[], []]
    assert gradient(lambda x: og.median(x, 0), [[], []]) == [[], []]
    assert gradient(og.median, 3.0) == 1


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_arrays_of_many_boxes(axis):
    x = torch.from_numpy(np.round(noise("f4", (301, 9001), kind="normal"))).requires_grad_()
    result = og.median(x, axis, keepdims=True)
    result.sum().backward()
    equal = x == result
    torch.testing.assert_close(x.grad, equal / equal.sum(axis, keepdim=True))


def model(x, weight):
    values, indices = og.median(x * weight, 1, method="lower", return_index=True)
    cuts = og.quantile([x, weight], [0.25, 0.9], abs=True)
    return values * indices + cuts.sum() + og.median(x, per="N", layout="NC", where=x < 1)


def test_under_the_compiler():
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for shape in (4, 6), (7, 9):
        inputs = [torch.randn(size, generator=torch.manual_seed(1)) for size in (shape, shape[1:])]
        inputs = [x.requires_grad_() for x in inputs]
        results = [function(*inputs) for function in (model, compiled)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in results))


def test_summarize_runs_outside_the_graph():
    x = torch.arange(5.0)
    compiled = torch.compile(lambda x: x - float(og.summarize(x).mean), backend="aot_eager")
    assert compiled(x).tolist() == [-2, -1, 0, 1, 2]


def test_the_operator_is_registered_soundly():
    x = torch.randn(3, 4, 5, generator=torch.manual_seed(0)).mT.requires_grad_()
    og.median(x)
    q = torch.tensor([0.3, 0.5], dtype=torch.float64)
    options = "linear", "omit", False, False, None, "1GiB", None, None
    checks = torch.library.opcheck(
        torch.ops.ogive.quantile, ([x], [], q, [0], True, None, False, *options)
    )
    assert set(checks.values()) == {"SUCCESS"}


@pytest.mark.parametrize("shape", [(7,), (40, 6), (2, 3000), (400_002,)])
def test_close_levels_share_their_neighbours(shape):
    x, q = noise("f8", shape, kind="normal"), [0.5 + 1e-9, 0.5 - 1e-9, 0.5, 0.5]
    tensor = torch.from_numpy(x).requires_grad_()
    found, expected = (
        torch.autograd.grad(function(tensor, torch.tensor(q, dtype=tensor.dtype), -1).sum(), tensor)
        for function in (og.quantile, torch.quantile)
    )
    torch.testing.assert_close(found, expected)
