import io
import math

import numpy as np
import pytest
import torch

import ogive as og
from ogive.compat.caffe2 import quantile, summarize

inf, nan = np.inf, np.nan


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2], [4, 5]], [1, 5, 3, math.sqrt(10 / 3)]),
        ([7], [7, 7, 7, 0]),
        ([nan], [nan, nan, nan, 0]),
        ([inf], [inf, inf, inf, 0]),
        ([1, nan, 2], [nan] * 4),
        ([1, inf], [1, inf, inf, nan]),
        ([1] * 49, [1, 1, 1, 0]),
    ],
)
def test_summarize(values, expected):
    np.testing.assert_array_equal(summarize(np.float32(values)), np.float32(expected), strict=True)


def test_each_run_adds_a_line_to_the_log(tmp_path):
    path, stream = tmp_path / "x.summary", io.StringIO()
    for target in path, str(path), stream:
        summarize(np.float32([1, 2, 4]), to_file=target)
    assert path.read_text() == 2 * stream.getvalue() == 2 * "1 4 2.33333 1.52753\n"
    with pytest.raises(OSError, match="to_file"):
        summarize(np.float32([1]), to_file=tmp_path)


def test_torch_gives_torch_without_a_gradient():
    x = torch.tensor([1.0, -3.0], requires_grad=True)
    for result, expected in (summarize(x)[:3], [-3, 1, -1]), (quantile([x], 1), [3]):
        assert (result.tolist(), result.requires_grad) == (expected, False)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("absolute", [0, 1])
def test_quantile_is_the_kth_least(dtype, absolute):
    rng = np.random.default_rng(0)
    tensors = [rng.standard_normal(shape).astype(dtype) for shape in [(37, 21), (0,), (223,)]]
    ordered = np.sort((np.abs if absolute else np.asarray)(np.concatenate(tensors, None)))
    for q, k in (0, 1), (1e-6, 1), (0.007, 7), (0.07, 70), (0.1505, 151), (1 - 1e-6, 1000):
        found = quantile(tensors, q, abs=absolute, tol=1e-30)
        np.testing.assert_array_equal(found, ordered[k - 1 : k], strict=True)


@pytest.mark.parametrize(
    ("values", "q", "expected"),
    [
        (range(1, 101), 0.07, 7),
        (range(1, 101), 0.15, 15),
        (range(1, 101), np.float32(0.15), 15),
        ([0, 1, 1000], 0.5, 1),
        ([-1, 0, 0, 1], 0.5, 0),
        ([1, 2, 3, inf], 0.5, 2),
        ([1, nan], 0.5, nan),
    ],
)
def test_cases_that_caffe2_or_float64_ranks_get_wrong(values, q, expected):
    np.testing.assert_array_equal(quantile(np.float32(values), q, abs=False), [expected])


X = np.ones(3, "f4")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: summarize(X[:0]), "empty"),
        (lambda: summarize(X.astype("f8")), "float64"),
        (lambda: summarize(X, to_file=1), "path"),
        (lambda: quantile([], 0.5), "empty"),
        (lambda: quantile([X[:0]], 0.5), "empty"),
        (lambda: quantile([X, X.astype("f8")], 0.5), "float32 and float64"),
        (lambda: quantile([X.astype("i4")], 0.5), "int32"),
        (lambda: quantile([X], 1.5), "1.5"),
        (lambda: quantile([X], nan), "nan"),
        (lambda: quantile([X], 0.5, tol=0), "tol"),
        (lambda: quantile([X], 0.5, abs="no"), "abs"),
    ],
)
def test_errors(call, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        call()
    assert isinstance(caught.value, og.OgiveError)
