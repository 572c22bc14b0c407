"""Weights and labels with torch tensors on the CPU, and indices with weights."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import ogive as og

X = torch.tensor([[4.0, 1.0, 2.0, 2.0, 8.0], [5.0, 5.0, 5.0, 0.0, 9.0]])
WEIGHTS = torch.tensor([0.0, 1.0, 0.0, 3.0, 2.0])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64, torch.int64])
def test_tensors_as_weights_and_labels(dtype):
    labels = torch.tensor([7, 3, 7, 3, 7])
    stats = og.summarize(X, weights=WEIGHTS.to(dtype), by=labels)
    assert stats.groups == (3, 7)
    assert stats.weight.tolist() == [8, 4]
    assert stats.mean.tolist() == [1.5, 8.5]
    assert og.summarize(X, by=labels > 3).groups == (False, True)
    found = og.median(X, 1, weights=WEIGHTS.to(dtype), method="inverted_cdf")
    assert torch.equal(found, torch.tensor([2.0, 0.0]))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_an_index_never_has_weight_zero(axis):
    rng = np.random.default_rng(0)
    x, weights = rng.integers(0, 3, (2, 40, 50)).astype(float)
    where = rng.random(x.shape) < 0.8
    options = {"where": where, "weights": weights, "method": "inverted_cdf", "return_index": True}
    values, indices = og.median(x, axis, **options)
    holds = (x == (values if axis is None else np.expand_dims(values, axis))) & where
    assert_array_equal(indices, (holds & (weights > 0)).argmax(axis))
    assert (og.median(x, axis, **options | {"weights": 0 * weights})[1] == -1).all()


def test_gradients_are_refused():
    x, weights = X.clone().requires_grad_(), WEIGHTS.clone().requires_grad_()
    for data, options in [
        (x, {"weights": WEIGHTS}), (X, {"weights": weights}), ([x, X], {"equal_samples": True}),
    ]:  # fmt: skip
        with pytest.raises(og.OgiveError, match=r"median: no gradients flow .* detach\(\)"):
            og.median(data, **options)
        with torch.no_grad():
            assert not og.median(data, **options).requires_grad


def test_the_compiler_keeps_the_weights():
    def medians(x):
        weighted = og.median(x + 0, 1, weights=WEIGHTS, method="inverted_cdf")
        return weighted, og.quantile([x, x[0, 4:]], 0.6, equal_samples=True, method="inverted_cdf")

    weighted, equal = torch.compile(medians, backend="eager")(X)
    assert (weighted.tolist(), equal.item()) == ([2, 0], 8)
