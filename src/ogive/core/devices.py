"""Detecting GPU tensors, and copying small arrays to and from a GPU through torch."""

import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from ogive.core.dtypes import Array

GPU = "cuda"
"""The type of torch device that Triton's kernels run on. Its interpreter runs on "cpu"."""


def on_gpu(data: object) -> bool:
    """Tell whether `data` is a torch tensor on a GPU, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor) and data.device.type == GPU


def reachable(tensor: Any) -> Any:
    """Return the tensor if ogive has kernels for its device, and otherwise a copy on the host."""
    return tensor if on_gpu(tensor) and _has_triton() else tensor.cpu()


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def pinned(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """Allocate pinned host memory, which a GPU can copy from asynchronously.

    torch reuses the memory only after the copies that were queued from it have finished.
    """
    return sys.modules["torch"].empty(shape, dtype=dtype, device="cpu", pin_memory=GPU == "cuda")


def upload(table: Array, device: Any) -> Any:
    """Return a copy of `table` on the device, queued on its current stream without waiting."""
    staged = pinned(table.shape, getattr(sys.modules["torch"], table.dtype.name))
    np.copyto(staged.numpy(), table)
    return staged.to(device, non_blocking=True)


def download(table: Any) -> Array:
    """Copy a tensor to a NumPy array, waiting for the current stream."""
    copy: Array = table.to("cpu", copy=True).numpy()
    return copy


def current_stream(device: Any) -> Any:
    """Return the stream on which this thread's work for the device is queued."""
    return sys.modules["torch"].cuda.current_stream(device) if GPU == "cuda" else None
