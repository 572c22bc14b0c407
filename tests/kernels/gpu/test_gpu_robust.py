"""`mad` and `trim_mean` of tensors on a GPU. The host's answers are the oracle."""

import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from oracles import noise
from statistics_fixtures import placed

import ogive as og


@pytest.mark.parametrize(
    ("dtype", "shape", "per"), [("f4", (40, 9), 1), ("f4", 20_000, None), ("u1", 40_000, None)]
)
@pytest.mark.parametrize("form", [lambda x: x, lambda x: iter([x]), lambda x: lambda: iter([x])])
def test_tensors_and_streams_of_them(dtype, shape, per, form, device):
    x, options = noise(dtype, shape, kind="normal"), {"per": per, "memory": "1MiB"}
    found = og.mad(form(placed(x)), **options)
    assert (found.device, found.dtype) == (device, torch.float64)
    assert_array_equal(found.cpu(), og.mad(x, **options))
    found = og.trim_mean(form(placed(x)), 0.2, **options)
    assert_allclose(found.cpu(), og.trim_mean(x, 0.2, **options), rtol=1e-13)
