"""Seeing other libraries' arrays as NumPy's, without a copy."""

import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentTypeError, DTypeError


class Adopted(NamedTuple):
    values: Array
    """Of `dtype.storage`, in either byte order."""
    dtype: DType
    hidden: Array | None = None
    """A masked array's mask."""


def is_tensor(data: object) -> bool:
    """Tell whether `data` is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def is_array(data: object) -> bool:
    return any(
        hasattr(type(data), name) for name in ("__array__", "__dlpack__", "__array_interface__")
    )


def adopt(data: Any) -> Adopted:
    """Return an array, a tensor, a number or nested lists of numbers as a NumPy array."""
    if is_tensor(data):
        return _tensor(data)
    hidden = None
    if type(data) is not np.ndarray:
        mask = getattr(data, "_mask", None) if isinstance(data, np.ndarray) else None
        hidden = mask if isinstance(mask, np.ndarray) else None
        data = _as_numpy(data)
    dtype = dtypes.of(data.dtype)
    return Adopted(
        data if dtype.storage == dtype.numpy else data.view(dtype.storage), dtype, hidden
    )


def _as_numpy(data: Any) -> Array:
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        if not hasattr(data, "__array__"):
            try:
                return np.from_dlpack(data)
            except (BufferError, RuntimeError, TypeError) as error:
                raise DTypeError(
                    f"cannot read this {type(data).__name__} through DLPack ({error}); "
                    "pass it as a NumPy array or a torch tensor"
                ) from error
        with suppress(BufferError, RuntimeError, TypeError, ValueError):
            return np.from_dlpack(data)
    values = np.asarray(data)
    if values.dtype.kind == "u" and "float" in (named := str(getattr(data, "dtype", ""))).lower():
        raise DTypeError(
            f"this {type(data).__name__} of {named} gives NumPy its bits as integers; "
            "convert it to float32 or to a torch tensor"
        )
    return values


def _tensor(tensor: Any) -> Adopted:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise ArgumentTypeError(f"the tensor is on {tensor.device}; pass tensor.cpu()")
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise ArgumentTypeError("the tensor is sparse or nested; pass to_dense() or unbind() of it")
    dtype = dtypes.named(str(tensor.dtype).removeprefix("torch."))
    if tensor.requires_grad or tensor.is_neg():
        tensor = tensor.detach().resolve_neg()
    if dtype.storage != dtype.numpy:
        tensor = tensor.view(torch.uint16 if dtype.itemsize == 2 else torch.uint8)
    return Adopted(tensor.numpy(), dtype)


def as_tensor(values: Any, dtype: DType) -> Any:
    """Return a NumPy result of `dtype.numpy` as a tensor of `dtype`."""
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(np.asarray(values, order="C"))
    return tensor if dtype.storage == dtype.numpy else tensor.to(getattr(torch, dtype.name))
