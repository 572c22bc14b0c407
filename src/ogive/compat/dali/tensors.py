"""What `Pipeline.run` returns. Unlike DALI's, these stay valid after the next run."""

import math
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from ogive.compat.dali import _errors
from ogive.compat.dali._foreign_memory import copy_to
from ogive.compat.dali._values import DALIDataType, to_dali_type
from ogive.core.batch import Batch, checked_layout
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.core.samples import Sample

__all__ = ["TensorCPU", "TensorGPU", "TensorListCPU", "TensorListGPU"]
__getattr__ = _errors.missing_from("tensors")


def _contiguous(array: Sample) -> Sample:
    return np.asarray(array, order="C") if isinstance(array, np.ndarray) else array.contiguous()


class _Memory:
    """The access by address that tensors and their lists share."""

    def _values(self) -> Sample:
        """Return all values in one contiguous array, which lives as long as this object."""
        raise NotImplementedError

    def data_ptr(self) -> int:
        """Return the address of the values, which are contiguous, and valid while this lives."""
        values = self._values()
        return int(values.ctypes.data if isinstance(values, np.ndarray) else values.data_ptr())

    def copy_to_external(
        self,
        ptr: Any,
        cuda_stream: Any = None,
        non_blocking: bool = False,
        use_copy_kernel: bool = False,
    ) -> None:
        """Copy the values, in C order, to an address on their own device.

        `ptr` is an integer or a `ctypes.c_void_p`. The caller must ensure that there is room: an
        address does not tell the size of its buffer. The copy is complete when this returns, so the
        other arguments have no effect.
        """
        copy_to(ptr, self._values())

    def __getattr__(self, name: str) -> Any:
        return _errors.missing_from(type(self).__name__)(name)


class _Tensor(_Memory):
    _source = ""

    def __init__(self, array: Any, layout: str | None = "") -> None:
        self._array: Sample = array
        self._layout = ""
        if layout:
            self.set_layout(layout)

    def _values(self) -> Sample:
        self._array = _contiguous(self._array)
        return self._array

    def _from(self, source: str) -> Self:
        self._source = source
        return self

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._array.dtype)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def ndim(self) -> int:
        return int(self._array.ndim)

    def layout(self) -> str:
        return self._layout

    def set_layout(self, layout: str | None) -> None:
        with _errors.as_dali():
            self._layout = checked_layout(layout, self.ndim())

    def source_info(self) -> str:
        """Return the name of the file that the sample came from, or an empty string."""
        return self._source

    def get_property(self, name: str) -> str | None:
        """Return the "source_info" or the "layout", or None if there is no such property."""
        return {"source_info": self._source, "layout": self._layout}.get(name) or None

    def squeeze(self, dim: int | None = None) -> bool:
        """Remove all axes of length 1 in place, or only `dim`. Return whether any was removed."""
        shape = self.shape()
        if dim is not None and not -len(shape) <= dim < len(shape):
            raise _errors.Refused(f"squeeze: there is no axis {dim} in the shape {shape}")
        chosen = range(len(shape)) if dim is None else [dim % len(shape)]
        kept = [i for i, length in enumerate(shape) if length != 1 or i not in chosen]
        self._array = self._array.reshape([shape[i] for i in kept])
        self._layout = self._layout and "".join(self._layout[i] for i in kept)
        return len(kept) < len(shape)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._array!r}, layout={self._layout!r})"


class TensorCPU(_Tensor):
    """One array, with its layout. `np.array` and `torch.from_dlpack` take it."""

    def __init__(self, array: Any, layout: str | None = "") -> None:
        super().__init__(np.asarray(array), layout)

    def as_cpu(self) -> "TensorCPU":
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)


class TensorGPU(_Tensor):
    """One tensor on a GPU, with its layout. `torch.from_dlpack` takes it; `np.array` copies it."""

    def as_cpu(self) -> TensorCPU:
        return TensorCPU(download(self._array), self._layout)._from(self._source)

    def device_id(self) -> int:
        return int(self._array.device.index or 0)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(download(self._array), dtype)

    @property
    def __cuda_array_interface__(self) -> Any:
        return self._array.__cuda_array_interface__


def _shared_layout(samples: Any) -> str:
    """Return the layout of samples that are given as tensors, and otherwise an empty string."""
    if not isinstance(samples, list | tuple | _TensorList):
        return ""
    layouts = sorted({x.layout() for x in samples if isinstance(x, _Tensor)})
    if len(layouts) > 1:
        raise _errors.Refused(f"the tensors have the layouts {layouts}; give them all the same one")
    return "".join(layouts)


class _TensorList(_Memory):
    _tensor: type[_Tensor]

    def __init__(self, samples: Any, layout: str | None = "") -> None:
        with _errors.as_dali():
            self._batch = Batch(samples, layout or _shared_layout(samples))
        self._names: Sequence[str] | None = getattr(samples, "_names", None)

    @cached_property
    def _packed(self) -> Sample:
        batch = self._batch
        for values in (batch._whole, batch._flat):
            if values is not None:
                return _contiguous(values)
        library = np if batch._gpu is None else sys.modules["torch"]
        return library.concatenate([sample.reshape(-1) for sample in batch])

    def _values(self) -> Sample:
        return self._packed

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._batch.dtype)

    def shape(self) -> list[tuple[int, ...]]:
        return self._batch.shapes

    def ndim(self) -> int:
        return self._batch.ndim

    def layout(self) -> str:
        return self._batch.layout

    def set_layout(self, layout: str | None) -> None:
        with _errors.as_dali():
            self._batch = self._batch._labelled(checked_layout(layout, self.ndim()))

    def is_dense_tensor(self) -> bool:
        """Whether all samples have one shape, as `as_array` and `as_tensor` need."""
        return len(set(self.shape())) <= 1

    def at(self, index: int) -> Array:
        """Return a sample as an array, which from a GPU is a copy."""
        with _errors.as_dali():
            return np.asarray(self[index])

    def as_array(self) -> Array:
        with _errors.as_dali():
            return self._batch.numpy()

    def as_tensor(self) -> Any:
        with _errors.as_dali():
            return self._tensor(self._batch._stacked(), self.layout() and "N" + self.layout())

    def as_reshaped_tensor(self, shape: Sequence[int]) -> Any:
        """Return the values of all samples, back to back, as one tensor of `shape`."""
        size = math.prod(self._packed.shape)
        if math.prod(shape) != size or min(shape, default=0) < 0:
            raise _errors.Refused(f"as_reshaped_tensor: {size} values do not fill {list(shape)}")
        return self._tensor(self._packed.reshape(list(shape)))

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: int) -> Any:
        if isinstance(index, slice):
            raise _errors.Refused(f"{type(self).__name__} takes one sample's index, not a slice")
        tensor = self._tensor(self._batch[index], self.layout())
        return tensor._from(self._names[index]) if self._names else tensor

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self._batch).removeprefix("Batch")


class TensorListCPU(_TensorList):
    """A batch: samples of one dtype and rank."""

    _tensor = TensorCPU

    def as_cpu(self) -> "TensorListCPU":
        return self


class TensorListGPU(_TensorList):
    """A batch on a GPU."""

    _tensor = TensorGPU

    def as_cpu(self) -> TensorListCPU:
        downloaded = TensorListCPU(self._batch._downloaded())
        downloaded._names = self._names
        return downloaded

    def device_id(self) -> int:
        return int(self._batch._gpu.index or 0)


def _as_tensor_list(batch: Batch) -> _TensorList:
    return (TensorListCPU if batch._gpu is None else TensorListGPU)(batch)
