"""Zero-copy conversion of other libraries' arrays to NumPy arrays."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ogive.core import dtypes
from ogive.core.device_array import DeviceArray
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentTypeError, DTypeError, OgiveError, missing_extra

T = TypeVar("T")
_DLPACK_CUDA = 2


class Adopted(NamedTuple):
    """An input array, with its logical dtype and its mask."""

    values: Array
    """The values, as `dtype.storage` in either byte order. `locate` may give a `DeviceArray`."""
    dtype: DType
    hidden: Array | None = None
    """The mask of a masked array, which is True where a value is left out."""


def is_tensor(data: object) -> bool:
    """Tell whether `data` is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def is_array_type(kind: type) -> bool:
    return any(hasattr(kind, name) for name in ("__array__", "__dlpack__", "__array_interface__"))


def is_array(data: object) -> bool:
    return is_array_type(type(data))


def adopt(data: Any, name: str = "") -> Adopted:
    """Return an array, a tensor, a number or nested lists of numbers as a NumPy array.

    Error messages refer to the data as `name`.
    """
    return explained(_adopt, data, name)


def locate(data: Any, name: str = "") -> Adopted:
    """Like `adopt`, but leave data that is on a GPU there, wrapped in a `DeviceArray`."""
    return explained(_locate, data, name)


def explained(take: Callable[[Any], T], data: Any, name: str) -> T:
    """Return `take(data)`, with errors that refer to the data as `name`."""
    try:
        return take(data)
    except OgiveError as error:
        is_named = not name or str(error).startswith(f"{name} ")
        raise type(error)(str(error) if is_named else f"{name}: {error}") from None
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentTypeError(
            f"{name or 'the data'} cannot be read as an array: {error}"
        ) from None


def _locate(data: Any) -> Adopted:
    if type(data) is not np.ndarray and not is_tensor(data) and _offers_cuda(data):
        try:
            import torch
        except ImportError as error:
            raise missing_extra("arrays on a GPU need torch and Triton", "cuda") from error
        data = torch.from_dlpack(data)
    if not on_gpu(data):
        return _adopt(data)
    tensor, dtype = _plain(data)
    if tensor.numel() and not tensor.data_ptr():
        raise ArgumentTypeError(
            f"this {type(data).__name__} has no memory of its own; pass the plain tensor that "
            "holds its values, such as a DTensor's to_local()"
        )
    values: Any = DeviceArray(tensor)
    return Adopted(values, dtype)


def _offers_cuda(data: Any) -> bool:
    return hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] == _DLPACK_CUDA


def _adopt(data: Any) -> Adopted:
    if is_tensor(data):
        return _tensor(data)
    hidden = None
    if type(data) is not np.ndarray:
        data = _as_numpy(data)
        mask = getattr(data, "_mask", None)
        data, hidden = np.asarray(data), mask if isinstance(mask, np.ndarray) else None
    dtype = dtypes.of(data.dtype)
    return Adopted(
        data if dtype.storage == dtype.numpy else data.view(dtype.storage), dtype, hidden
    )


def _as_numpy(data: Any) -> Array:
    """Return a NumPy array, which is a masked one if the data has a mask."""
    if issubclass(type(data), getattr(sys.modules.get("dask.array"), "Array", ())):
        data = data.compute()  # Its `__array__` would drop the masks of its chunks.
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
    if isinstance(data, list | tuple):
        return _from_lists(data)
    values: Array = np.asanyarray(data)
    if values.dtype.kind == "u" and "float" in (named := str(getattr(data, "dtype", ""))).lower():
        raise DTypeError(
            f"this {type(data).__name__} of {named} gives NumPy its bits as integers; "
            "convert it to float32 or to a torch tensor"
        )
    return values


def _from_lists(data: Any) -> Array:
    values, leaves = np.asarray(data), data
    for _ in range(values.ndim - 1):
        if any(isinstance(entry, np.ndarray) and hasattr(entry, "mask") for entry in leaves):
            raise ArgumentTypeError(
                "nested lists would lose their arrays' masks; use one flat list"
            )
        leaves = list(chain.from_iterable(x for x in leaves if isinstance(x, list | tuple)))
    # NumPy rounds integers to floats if some need uint64 and others fit int64.
    if values.dtype.kind == "f" and set(map(type, leaves)) == {int}:
        if min(leaves) < 0:
            raise DTypeError("no integer dtype holds all these integers; convert them to floats")
        return np.array(data, np.uint64)
    return values


def _tensor(tensor: Any) -> Adopted:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise ArgumentTypeError(f"the tensor is on {tensor.device}; pass tensor.cpu()")
    tensor, dtype = _plain(tensor)
    if dtype.storage != dtype.numpy:
        tensor = tensor.view(torch.uint16 if dtype.itemsize == 2 else torch.uint8)
    return Adopted(tensor.numpy(), dtype)


def _plain(tensor: Any) -> tuple[Any, DType]:
    """Return a strided tensor without a gradient or a lazy negation, and its dtype."""
    if tensor.layout is not sys.modules["torch"].strided or tensor.is_nested:
        raise ArgumentTypeError("the tensor is sparse or nested; pass to_dense() or unbind() of it")
    dtype = dtype_of(tensor)
    if tensor.requires_grad or tensor.is_neg():
        tensor = tensor.detach().resolve_neg()
    return tensor, dtype


def dtype_of(values: Any) -> DType:
    """Return the dtype of a tensor, or of a NumPy array in native byte order."""
    return _dtype_named_like(values.dtype)


@cache
def _dtype_named_like(dtype: Any) -> DType:
    return dtypes.named(str(dtype).removeprefix("torch."))


def as_tensor(values: Any, dtype: DType) -> Any:
    """Return a NumPy result of `dtype.numpy` as a tensor of `dtype`."""
    torch = sys.modules["torch"]
    tensor = torch.from_numpy(np.asarray(values, order="C"))
    return tensor if dtype.storage == dtype.numpy else tensor.to(getattr(torch, dtype.name))
