"""Pruning tensors on a GPU, against a stable sort."""

import pytest
import torch

from ogive.torch import _prune, prune


@pytest.mark.parametrize(
    "dtypes", [(torch.float32,) * 2, (torch.bfloat16, torch.float8_e4m3fn)], ids=["same", "mixed"]
)
def test_pruning_where_the_weights_lie(device, dtypes, monkeypatch):
    monkeypatch.setattr(_prune, "_DEVICE_PIECE", 50)
    torch.manual_seed(0)
    a, b = (torch.randint(-3, 4, (9, 20)).float().to(dtype) for dtype in dtypes)
    before = torch.cat([a.float().flatten(), b.t().float().flatten()])
    stays = torch.ones(360, dtype=torch.bool)
    stays[before.abs().argsort(stable=True)[:216]] = False
    tensors = {"a.weight": a.to(device), "b.weight": b.to(device).t()}
    masks = prune(tensors, 0.6)
    assert {mask.device for mask in masks.values()} == {device}
    assert torch.equal(torch.cat([mask.flatten() for mask in masks.values()]).cpu(), stays)
    after = torch.cat([x.float().flatten() for x in tensors.values()])
    assert torch.equal(after.cpu(), before * stays)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn], ids=str)
@pytest.mark.parametrize(("kept", "length", "axis"), [(2, 4, 1), (3, 8, 0), (1, 3, 2)])
def test_a_pattern_where_the_weights_lie(device, dtype, kept, length, axis, monkeypatch):
    monkeypatch.setattr(_prune, "_DEVICE_PIECE", 50)
    torch.manual_seed(0)
    before = torch.randint(-3, 4, (8, 3, 16)).float().permute(2, 0, 1)
    ranks = before.abs().unflatten(axis, (-1, length)).argsort(dim=axis + 1, stable=True)
    stays = ranks.argsort(dim=axis + 1).reshape(before.shape) >= length - kept
    weight = before.to(device, dtype, copy=True)
    masks = prune({"weight": weight}, pattern=f"{kept}:{length}", input_axis=axis)
    assert masks["weight"].device == device
    assert torch.equal(masks["weight"].cpu(), stays)
    assert torch.equal(weight.float().cpu(), before * stays)


@pytest.mark.hardware
def test_a_model_that_is_partly_on_the_host(device):
    a, b = torch.tensor([[-4.0, 2, 1]]), torch.tensor([[2.0, -2, 5]], device=device)
    masks = prune({"a.weight": a, "b.weight": b}, 0.5)
    assert [mask.device for mask in masks.values()] == [a.device, b.device]
    assert (a.tolist(), b.tolist()) == ([[-4, 0, 0]], [[0, -2, 5]])
