"""What `Pipeline.run` returns. Unlike DALI's, these stay valid after the next run."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ogive.compat.dali import _errors
from ogive.compat.dali._values import DALIDataType, to_dali_type
from ogive.core.batch import Batch
from ogive.core.dtypes import Array

__all__ = ["TensorCPU", "TensorGPU", "TensorListCPU", "TensorListGPU"]
__getattr__ = _errors.missing_from("tensors")


class TensorCPU:
    """One array, with its layout. `np.array` and `torch.from_dlpack` take it."""

    def __init__(self, array: Any, layout: str | None = "") -> None:
        self._array: Array = np.asarray(array)
        self._layout = layout or ""

    @property
    def dtype(self) -> DALIDataType:
        return to_dali_type(self._array.dtype)

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def ndim(self) -> int:
        return self._array.ndim

    def layout(self) -> str:
        return self._layout

    def as_cpu(self) -> "TensorCPU":
        return self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __repr__(self) -> str:
        return f"TensorCPU({self._array!r}, layout={self._layout!r})"

    def __getattr__(self, name: str) -> Any:
        return _errors.missing_from("TensorCPU")(name)


class TensorListCPU:
    """A batch: samples of one dtype and rank."""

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
        with _errors.as_dali():
            return self._batch[index]

    def as_array(self) -> Array:
        with _errors.as_dali():
            return self._batch.numpy()

    def as_tensor(self) -> TensorCPU:
        return TensorCPU(self.as_array(), self.layout() and "N" + self.layout())

    def as_cpu(self) -> "TensorListCPU":
        return self

    def __len__(self) -> int:
        return len(self._batch)

    def __getitem__(self, index: int) -> TensorCPU:
        return TensorCPU(self._batch[index], self.layout())

    def __iter__(self) -> Iterator[TensorCPU]:
        return (TensorCPU(sample, self.layout()) for sample in self._batch)

    def __repr__(self) -> str:
        return "TensorListCPU" + repr(self._batch).removeprefix("Batch")

    def __getattr__(self, name: str) -> Any:
        return _errors.missing_from("TensorListCPU")(name)


class TensorGPU:
    """For `isinstance`: no output is one."""


class TensorListGPU:
    """For `isinstance`: no output is one."""
