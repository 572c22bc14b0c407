"""What `Pipeline.run` returns. Unlike DALI's, these stay valid after the next run."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.compat.dali import _errors
from ogive.compat.dali._values import DALIDataType, to_dali_type
from ogive.core.batch import Batch, Sample
from ogive.core.devices import download
from ogive.core.dtypes import Array

__all__ = ["TensorCPU", "TensorGPU", "TensorListCPU", "TensorListGPU"]
__getattr__ = _errors.missing_from("tensors")


class _Tensor:
    def __init__(self, array: Any, layout: str | None = "") -> None:
        self._array: Sample = array
        self._layout = layout or ""

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._array.dtype)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def ndim(self) -> int:
        return int(self._array.ndim)

    def layout(self) -> str:
        return self._layout

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._array!r}, layout={self._layout!r})"

    def __getattr__(self, name: str) -> Any:
        return _errors.missing_from(type(self).__name__)(name)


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
        return TensorCPU(download(self._array), self._layout)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(download(self._array), dtype)

    @property
    def __cuda_array_interface__(self) -> Any:
        return self._array.__cuda_array_interface__


class _TensorList:
    _tensor: type[_Tensor]

    def __init__(self, samples: Any, layout: str | None = "") -> None:
        with _errors.as_dali():
            self._batch = Batch(samples, layout)

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._batch.dtype)

    def shape(self) -> list[tuple[int, ...]]:
        return self._batch.shapes

    def ndim(self) -> int:
        return self._batch.ndim

    def layout(self) -> str:
        return self._batch.layout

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

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: int) -> Any:
        return self._tensor(self._batch[index], self.layout())

    def __iter__(self) -> Iterator[Any]:
        return (self._tensor(sample, self.layout()) for sample in self._batch)

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self._batch).removeprefix("Batch")

    def __getattr__(self, name: str) -> Any:
        return _errors.missing_from(type(self).__name__)(name)


class TensorListCPU(_TensorList):
    """A batch: samples of one dtype and rank."""

    _tensor = TensorCPU

    def as_cpu(self) -> "TensorListCPU":
        return self


class TensorListGPU(_TensorList):
    """A batch on a GPU."""

    _tensor = TensorGPU

    def as_cpu(self) -> TensorListCPU:
        return TensorListCPU(self._batch._downloaded())


def _as_tensor_list(batch: Batch) -> _TensorList:
    return (TensorListCPU if batch._gpu is None else TensorListGPU)(batch)
