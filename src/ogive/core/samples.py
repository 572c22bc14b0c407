"""Single samples, which are NumPy arrays on the host or torch tensors on a GPU."""

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, dtype_of
from ogive.core.devices import download, on_gpu
from ogive.core.dtypes import DType
from ogive.core.errors import (
    ArgumentTypeError,
    DataError,
    DTypeError,
    missing_extra,
)
from ogive.core.placement import name_of
from ogive.core.ragged import address_of

Sample: TypeAlias = Any
"""A NumPy array on the host, or a torch tensor on a GPU."""
PLAIN_DTYPES = {dtype.numpy: dtype for dtype in dtypes.ALL.values() if dtype.storage == dtype.numpy}
"""The NumPy dtypes that kernels read as they are."""


def as_sample(data: Any, name: str) -> Sample:
    """Return `data` as an array that kernels can read. Only a foreign byte order causes a copy."""
    if type(data) is np.ndarray and data.dtype in PLAIN_DTYPES:
        return data
    try:
        values, dtype, hidden = _on_gpu(data, name) if on_gpu(data) else adopt(data, name)
    except DTypeError:
        kind = getattr(data, "dtype", type(data).__name__)
        raise DTypeError(
            f"{name} ({kind}) has no dtype that operators take; give bools, integers or floats"
        ) from None
    if dtype.storage != dtype.numpy:
        raise DTypeError(f"{name} is {dtype}, which operators do not take; convert it to float32")
    if hidden is not None and hidden.any():
        raise ArgumentTypeError(f"{name} would lose its mask; pass its filled() instead")
    return values.astype(dtype.numpy, copy=False) if isinstance(values, np.ndarray) else values


def _on_gpu(tensor: Any, name: str) -> tuple[Any, DType, None]:
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise ArgumentTypeError(f"{name} is sparse or nested; pass to_dense() or unbind() of it")
    if tensor.requires_grad or tensor.is_neg():
        tensor = tensor.detach().resolve_neg()
    return tensor, dtype_of(tensor), None


def gpu_of(sample: Sample) -> Any:
    """Return the sample's torch device, or None if it is on the host."""
    return None if isinstance(sample, np.ndarray) else sample.device


def copy_of(sample: Sample) -> Sample:
    return sample.copy() if isinstance(sample, np.ndarray) else sample.clone()


def on_host(data: Any) -> Any:
    """Copy a GPU tensor to a NumPy array, and return anything else unchanged."""
    if not on_gpu(data):
        return data
    narrow = data.is_floating_point() and data.itemsize < 4  # NumPy lacks some of these.
    return download(data.detach().float() if narrow else data.detach().resolve_neg())


def as_samples(samples: list[Any]) -> list[Sample]:
    """Return the samples in a form that kernels can read, or raise if they are not of one kind."""
    if not samples:
        raise DataError("a batch needs a sample, which tells its dtype and rank")
    if set(map(type, samples)) == {np.ndarray}:
        kinds = set(map(operator.attrgetter("dtype", "ndim"), samples))
        if len(kinds) == 1 and samples[0].dtype in PLAIN_DTYPES:
            return samples
    samples = [as_sample(x, f"sample {i}") for i, x in enumerate(samples)]
    first, gpu = samples[0], gpu_of(samples[0])
    for i, sample in enumerate(samples):
        if gpu_of(sample) != gpu:
            raise DataError(
                f"sample {i} is on {name_of(gpu_of(sample))} but sample 0 is on {name_of(gpu)}; "
                "move them to one device"
            )
        if sample.dtype != first.dtype:
            raise DTypeError(
                f"sample {i} is {dtype_of(sample)} but sample 0 is {dtype_of(first)}; "
                "convert one of them"
            )
        if sample.ndim != first.ndim:
            raise DataError(
                f"sample {i} has shape {tuple(sample.shape)} but sample 0 has {tuple(first.shape)};"
                " the samples of a batch need the same number of axes"
            )
    return samples


def sample_address(sample: Sample) -> int:
    return address_of(sample) if isinstance(sample, np.ndarray) else int(sample.data_ptr())


def byte_strides(sample: Sample) -> Sequence[int]:
    if isinstance(sample, np.ndarray):
        return sample.strides
    size = sample.itemsize
    return [stride * size for stride in sample.stride()]


def to_torch(values: Sample) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    try:
        import torch
    except ImportError as error:
        raise missing_extra("tensors need torch", "torch") from error
    shareable = values.flags.writeable and min(values.strides, default=0) >= 0
    return torch.from_numpy(values if shareable else values.copy())
