"""Against the recorded outputs of Paddle 3.3.1, and its documented behaviour."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import ogive as og
from ogive.compat.paddle import median

CASES = json.loads((Path(__file__).parents[1] / "data/paddle_median.json").read_text())["cases"]
ERRORS = {kind.__name__: kind for kind in (ValueError, TypeError, AssertionError)}


def array(spec):
    data = [float(x) if isinstance(x, str) else x for x in spec["data"]]
    return np.array(data, spec["dtype"]).reshape(spec["shape"])


def plain(x):
    return x.detach().numpy() if torch.is_tensor(x) else np.asarray(x)


@pytest.mark.filterwarnings("ignore:input= and dim=")
@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']}-{case['group']}")
def test_recording(case, library):
    case, data, options = case | case.get("right", {}), array(case["input"]), case["kwargs"]
    x = data if library == "numpy" else torch.tensor(data, requires_grad=data.dtype.kind == "f")
    if case.get("cpu_limitation"):
        expected = np.sort(data)[(data.size - 1) // 2]
        np.testing.assert_array_equal(plain(median(x, **options)), expected, strict=True)
        return
    if "error" in case or case.get("undefined"):
        with pytest.raises(ERRORS[case.get("error", "ValueError")]) as caught:
            median(x, **options)
        assert isinstance(caught.value, og.OgiveError)
        return

    values = median(x, **options)
    axis = options.get("axis", options.get("dim"))
    assert isinstance(values, tuple) == (case["indices"] is not None)
    if case["indices"] is not None:
        values, indices = values
        expected = array(case["indices"])
        if case.get("indices_arbitrary"):  # Ours is the first that holds the value.
            held = np.take_along_axis(data, np.expand_dims(expected, axis), axis)
            expected = (data == held).argmax(axis)
        np.testing.assert_array_equal(plain(indices), expected, strict=True)
    np.testing.assert_array_equal(plain(values), array(case["value"]), strict=True)

    if library == "torch" and case["grad"] is not None:
        values.sum().backward()
        found, expected = x.grad.numpy(), array(case["grad"])
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        if case.get("grad_arbitrary") and np.isinf(data).any():
            np.testing.assert_allclose(found.sum(axis), expected.sum(axis))
        elif case.get("grad_arbitrary"):  # Equal values in a slice get the same total.
            for value in np.unique(data):
                totals = [np.where(data == value, x, 0).sum(axis) for x in (found, expected)]
                np.testing.assert_allclose(*totals, rtol=1e-6)
        else:
            np.testing.assert_allclose(found, expected, rtol=1e-6)


X = np.float32([[5, 1, 9], [2, 8, 3], [4, 4, 7], [6, 0, 1]])


def test_either_alias_changes_the_default_mode_and_warns():
    for options in {"input": X}, {"x": X, "dim": None}:
        with pytest.warns(UserWarning, match="min"):
            assert median(**options).tolist() == 4
    assert median(input=X, dim=0, mode="avg").tolist() == [4.5, 2.5, 5]


@pytest.mark.parametrize(
    ("arguments", "options", "kind"),
    [
        (([1, 2],), {}, TypeError),
        ((), {}, TypeError),
        ((X,), {"input": X}, TypeError),
        ((X, 0, 1), {}, TypeError),
        ((X, True), {}, TypeError),
        ((X, (0,)), {}, ValueError),
        ((X, np.int64(0)), {}, ValueError),
        ((X,), {"out": X}, ValueError),
        ((X,), {"out": [X, X]}, ValueError),
        ((X,), {"out": (X, torch.ones(1))}, ValueError),
        ((X, 0), {"out": (np.empty(2), np.empty(2))}, ValueError),
    ],
)
def test_errors(arguments, options, kind):
    with pytest.raises(kind, match="median"):
        median(*arguments, **options)


def test_out_is_overwritten_and_passes_gradients_to_x_alone():
    x, former = torch.tensor(X, requires_grad=True), torch.ones(7, requires_grad=True)
    out = (former + former).double(), torch.ones(1)
    returned = median(x + x, 0, mode="min", out=out)
    assert returned[0] is out[0]
    assert (out[0].tolist(), out[0].dtype) == ([8, 2, 6], torch.float32)
    assert (out[1].tolist(), out[1].dtype) == ([2, 0, 1], torch.int64)
    out[0].sum().backward()
    assert x.grad.tolist() == [[0, 2, 0], [0, 0, 2], [2, 0, 0], [0, 0, 0]]
    assert former.grad is None


def test_out_receives_both_middles_when_averaging():
    out = np.empty(3, "f4"), np.empty((3, 2), "i8")
    assert median(X, 0, out=out) is out[0]
    assert (out[0].tolist(), out[1].tolist()) == ([4.5, 2.5, 5], [[2, 0], [0, 2], [1, 2]])


def test_dtypes():
    half = torch.tensor(X).bfloat16()
    assert (median(half).dtype, median(half, mode="min").dtype) == (torch.float32, torch.bfloat16)
    for x in X + 2j, torch.tensor(X + 2j):
        assert median(x) == 4


@pytest.mark.parametrize("mode", ["avg", "min"])
def test_under_the_compiler(mode):
    x = torch.tensor(X)
    compiled = torch.compile(
        lambda x: median(x, 0, True, mode), fullgraph=True, backend="aot_eager"
    )
    torch.testing.assert_close(compiled(x), median(x, 0, True, mode))


@pytest.mark.parametrize("dtype", ["float32", "int64", "bfloat16"])
def test_paddles_own_tensors(dtype):
    paddle = pytest.importorskip("paddle", reason="Paddle is not a development dependency")
    x = paddle.to_tensor(X).astype(dtype)
    assert median(x, 0).tolist() == paddle.median(x, 0).tolist()
    out = paddle.ones([7]), paddle.ones([1])
    median(x, 0, mode="min", out=out)
    assert (out[0].astype("int64").tolist(), out[0].dtype) == ([4, 1, 3], x.dtype)
    assert out[1].tolist() == [2, 0, 1]
