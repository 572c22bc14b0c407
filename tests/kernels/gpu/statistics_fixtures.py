"""What lets the CPU's tests of statistics run on a GPU."""

import pytest
import torch
from hypothesis import HealthCheck, settings
from oracles import forced
from sharing import INTERPRETED, to_gpu
from torch.utils._pytree import tree_map_only

from ogive.core import adopt, devices
from ogive.core.device_array import DeviceArray
from ogive.kernels.gpu import layout
from ogive.measure import api, small


def placed(x):
    """Return an array of any dtype that ogive measures as a tensor on the GPU."""
    values, dtype, _ = adopt.adopt(x)
    return to_gpu(values).view(getattr(torch, dtype.name))


@pytest.fixture
def _measured_on_gpu(monkeypatch, launched):
    """Move each array to the GPU as it is taken in, and bring tensors that result back."""
    locate, route = adopt._locate, api._route

    def moved(data):
        found = locate(data)
        if isinstance(found.values, DeviceArray) or found.hidden is not None:
            return found
        return locate(to_gpu(found.values).view(getattr(torch, found.dtype.name)))

    def routed(call, data, *rest):
        if isinstance(data, torch.Tensor | list | tuple | dict) and api.tensors_in(data):
            data = tree_map_only(torch.Tensor, lambda x: x.to(devices.GPU), data)
        return tree_map_only(torch.Tensor, torch.Tensor.cpu, route(call, data, *rest))

    monkeypatch.setattr(adopt, "_locate", moved)
    monkeypatch.setattr(small, "MOST", 0)
    if not INTERPRETED:
        monkeypatch.setattr(api, "_route", routed)
        yield
        return
    # The interpreter's time goes by the number of tiles. Such large ones are not for compiling.
    before = set(launched)
    monkeypatch.setattr(layout, "THREADS", 2048)
    layout._tabled.cache_clear()
    yield
    layout._tabled.cache_clear()
    launched.intersection_update(before)


@pytest.fixture(params=["chosen", "bracket", "narrow"])
def plan(request):
    with forced(request.param):
        yield request.param


def fewer_examples(namespace, most):
    """Each example may need a kernel of its own, which takes a second to compile or interpret."""
    for test in namespace.values():
        if hasattr(test, "_hypothesis_internal_use_settings"):
            test._hypothesis_internal_use_settings = settings(
                max_examples=most,
                derandomize=True,
                deadline=None,
                database=None,
                suppress_health_check=list(HealthCheck),
            )
