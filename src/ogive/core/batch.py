"""`Batch`, a list of samples that share a dtype and a number of axes but may differ in shape."""

import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, overload

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import dtype_of, is_array
from ogive.core.arithmetic import Arithmetic
from ogive.core.devices import download
from ogive.core.dtypes import Array, DType
from ogive.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    AxisError,
    DataError,
    LayoutError,
)
from ogive.core.placement import name_of
from ogive.core.ragged import (
    address_of,
    dense_offsets,
    dense_strides,
    is_uniform,
    repeated_row,
    stacked_rows,
)
from ogive.core.samples import (
    PLAIN_DTYPES,
    Sample,
    as_sample,
    as_samples,
    byte_strides,
    copy_of,
    gpu_of,
    sample_address,
    to_torch,
)

_MOST_CACHED = 1 << 12
"""The geometry of a stacked array is cached up to this many samples."""


def checked_layout(layout: object, ndim: int | None, name: str = "layout") -> str:
    if layout is None:
        return ""
    if not isinstance(layout, str):
        raise ArgumentTypeError(f'{name} is a letter for each axis, such as "HWC", not {layout!r}')
    if layout and ndim is not None and len(layout) != ndim:
        raise LayoutError(f"{name} {layout!r} names {len(layout)} axes, but a sample has {ndim}")
    return layout


class ValueInfo(NamedTuple):
    """Metadata that operators pass along with a batch's values."""

    scale: float | None = None
    """The value of a white pixel, such as 255, if the values are pixels."""
    rates: Array | None = None
    """The sample rate of each sample, if the values are audio or its spectra."""
    decoded: bool = False
    """Whether the values were decoded as a picture, so that one channel is grey and not labels."""


Meaning = ValueInfo
"""The name under which pickles of version 0.1.0 refer to `ValueInfo`."""


class Batch(Arithmetic):
    """A list of samples that share a dtype and a number of axes, but may differ in shape.

    Operators in `ogive.fn` and Python's arithmetic operators process all samples in one call.
    Indexing with a number gives a sample, and with a slice gives another `Batch`.

    Args:
        samples: A list of arrays or tensors, or one array whose first axis indexes the samples. The
            data is not copied. Samples on a GPU stay there and are returned as tensors; the others
            are returned as NumPy arrays.
        layout: One letter for each axis of a sample, such as "HWC".

    Examples:
        >>> batch = Batch([np.zeros((2, 3), np.uint8), np.ones((4, 3), np.uint8)], layout="WC")
        >>> batch
        Batch(2 samples, shape (2..4, 3), uint8, layout 'WC')
        >>> (batch * 0.5)[1].sum()
        np.float32(6.0)
    """

    # Operators read a batch through `_dtype`, `_shapes`, `_offsets`, `_strides` and `_gpu`. The
    # values are held in `_whole` (one stacked array), in `_flat`, or in the list `_samples`.
    _whole: Sample = None
    _flat: Sample = None
    """One flat array that holds contiguous samples of different shapes, back to back."""
    _gpu: Any = None
    _meaning = ValueInfo()  # Pickles store it under this name.
    _names: Sequence[str] | None = None
    """The file that each sample came from, if the batch is a pipeline's output."""
    _dtype: DType
    _shapes: Array

    def __init__(self, samples: Iterable[Any], layout: str | None = "") -> None:
        if type(samples) is np.ndarray and samples.ndim and samples.dtype in PLAIN_DTYPES:
            self._hold(samples, PLAIN_DTYPES[samples.dtype])
        elif isinstance(samples, Batch):
            vars(self).update(vars(samples))
            layout = layout or samples.layout
        elif is_array(samples):
            whole = self._whole = as_sample(samples, "Batch: the array")
            if not whole.ndim:
                raise ArgumentTypeError("Batch: the array needs an axis that numbers the samples")
            self._dtype, self._gpu = dtype_of(whole), gpu_of(whole)
            self._shapes = repeated_row(whole.shape[1:], len(whole))
        elif isinstance(samples, Iterable) and not isinstance(samples, str | bytes):
            self._samples = as_samples(list(samples))
            self._dtype, self._gpu = dtype_of(self._samples[0]), gpu_of(self._samples[0])
            self._shapes = stacked_rows([x.shape for x in self._samples])
        else:
            raise ArgumentTypeError(f"Batch takes a list of arrays, not a {type(samples).__name__}")
        self._layout = checked_layout(layout, self.ndim)

    @classmethod
    def _packed(cls, values: Sample, dtype: DType, shapes: Array, layout: str = "") -> "Batch":
        """Wrap a flat tensor or byte array that holds contiguous samples back to back."""
        batch = cls.__new__(cls)
        batch._dtype, batch._shapes, batch._layout = dtype, shapes, layout
        if isinstance(values, np.ndarray):
            values = values.view(dtype.numpy)
        else:
            batch._gpu = values.device
        if not is_uniform(shapes):
            batch._flat = values
            return batch
        shape = shapes[0].tolist() if len(shapes) else [0] * shapes.shape[1]
        batch._whole = values.reshape(len(shapes), *shape)
        if batch._gpu is None:
            batch._hold(batch._whole, dtype)
        return batch

    @classmethod
    def _dense(cls, whole: Array, layout: str) -> "Batch":
        """Wrap an array of stacked samples, without the checks of `Batch`."""
        batch = cls.__new__(cls)
        batch._layout = layout
        batch._hold(whole, dtypes.of(whole.dtype))
        return batch

    def _hold(self, whole: Array, dtype: DType) -> None:
        """Hold stacked samples on the host. A pipeline's arrays mostly repeat their geometry."""
        self._whole, self._dtype = whole, dtype
        if len(whole) > _MOST_CACHED:
            self._shapes = repeated_row(whole.shape[1:], len(whole))
        else:
            shapes, strides, offsets = _stacked_geometry(whole.shape, whole.strides)
            self._shapes, self._strides = shapes.copy(), strides.copy()
            self._offsets = offsets + address_of(whole)

    @cached_property
    def _samples(self) -> list[Sample]:
        if self._whole is not None:
            return [self._whole[i, ...] for i in range(len(self))]
        ends = dense_offsets(self._shapes, 1).tolist()
        return [
            self._flat[start:end].reshape(shape)
            for start, end, shape in zip(ends, ends[1:], self._shapes.tolist(), strict=False)
        ]

    @cached_property
    def _offsets(self) -> Array:
        """The address of each sample."""
        if self._flat is not None:
            starts = dense_offsets(self._shapes, self._dtype.itemsize)[:-1]
            return starts + sample_address(self._flat)
        if self._whole is None:
            addresses = map(address_of if self._gpu is None else sample_address, self._samples)
            return np.fromiter(addresses, np.int64, len(self))
        return np.arange(len(self)) * byte_strides(self._whole)[0] + sample_address(self._whole)

    @cached_property
    def _strides(self) -> Array:
        if self._flat is not None:
            return dense_strides(self._shapes, self._dtype.itemsize)
        if self._whole is None and self._gpu is None:
            return stacked_rows([x.strides for x in self._samples])
        if self._whole is None:
            return stacked_rows(list(map(byte_strides, self._samples)))
        return repeated_row(byte_strides(self._whole)[1:], len(self))

    @property
    def _tensors(self) -> list[Any]:
        """The tensors that own the batch's GPU memory, or an empty list on the host."""
        if self._gpu is None:
            return []
        return [x for x in (self._whole, self._flat) if x is not None] or self._samples

    @property
    def layout(self) -> str:
        """One letter for each axis of a sample, or an empty string if the axes have no names."""
        return self._layout

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of every sample."""
        return self._dtype.numpy

    @property
    def ndim(self) -> int:
        """The number of axes of a sample."""
        return int(self._shapes.shape[1])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each sample."""
        return list(map(tuple, self._shapes.tolist()))

    @property
    def device(self) -> str:
        """The device that holds the samples: "cpu", or a GPU such as "cuda:0"."""
        return name_of(self._gpu)

    def __len__(self) -> int:
        return len(self._shapes)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self._samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice) -> "Batch": ...
    def __getitem__(self, index: int | slice) -> "Sample | Batch":
        if isinstance(index, slice):
            return self._taken(range(len(self))[index])
        if not -len(self) <= operator.index(index) < len(self):
            raise AxisError(f"there is no sample {index} in a batch of {len(self)}")
        return self._samples[index] if self._whole is None else self._whole[index, ...]

    def _labelled(self, layout: str) -> "Batch":
        other = Batch.__new__(Batch)
        vars(other).update(vars(self), _layout=layout)
        return other

    def _copied(self) -> "Batch":
        samples = list(map(copy_of, self)) if self._whole is None else copy_of(self._whole)
        batch = Batch(samples, self.layout)
        batch._meaning = self._meaning
        return batch

    def _downloaded(self) -> "Batch":
        """Return a copy on the host of a batch on a GPU."""
        if self._flat is not None:
            batch = Batch._packed(download(self._flat), self._dtype, self._shapes, self.layout)
        else:
            samples = list(map(download, self)) if self._whole is None else download(self._whole)
            batch = Batch(samples, self.layout)
        batch._meaning = self._meaning
        return batch

    def _taken(self, indices: Sequence[int]) -> "Batch":
        samples: Any = [self[i] for i in indices]
        if not samples:
            samples = np.empty((0,) * (1 + self.ndim), self.dtype)
            samples = samples if self._gpu is None else to_torch(samples).to(self._gpu)
        batch = Batch(samples, self.layout)
        info, rates = self._meaning, self._meaning.rates
        batch._meaning = info._replace(rates=None if rates is None else rates[list(indices)])
        return batch

    def _stacked(self) -> Sample:
        if self._whole is not None:
            return self._whole
        if (other := int((self._shapes != self._shapes[0]).any(axis=1).argmax())) > 0:
            raise DataError(
                f"sample 0 has shape {self.shapes[0]} but sample {other} has {self.shapes[other]}, "
                "so they make no array; resize, crop or pad them, or take each by its index"
            )
        return (np if self._gpu is None else sys.modules["torch"]).stack(self._samples)

    def numpy(self) -> Array:
        """Return the samples, which must have one shape, stacked into a NumPy array.

        An operator's output on the CPU is not copied. A batch on a GPU is copied to the host, which
        waits for the current CUDA stream.
        """
        values: Array = self._stacked() if self._gpu is None else download(self._stacked())
        return values

    def torch(self) -> Any:
        """Return the samples, which must have one shape, stacked into a tensor on their device.

        An operator's output is not copied.
        """
        return to_torch(self._stacked())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._gpu is not None and copy is False:
            raise ArgumentError(f"a Batch on {self.device} is an array only by a copy; use torch()")
        return np.array(self.numpy(), dtype, copy=copy if self._gpu is None else None)

    def __dlpack__(self, **options: Any) -> Any:
        if self._gpu is None:
            return self._stacked().__dlpack__(**options)
        # torch exports a tensor only while its GPU is the current one.
        with sys.modules["torch"].cuda.device_of(whole := self._stacked()):
            return whole.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0) if self._gpu is None else self._tensors[0].__dlpack_device__()

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the cached addresses and views, since a copy has its own memory."""
        listed = self._whole is None and self._flat is None
        stale = {"_names", "_offsets", "_strides"} | (set() if listed else {"_samples"})
        return {name: value for name, value in vars(self).items() if name not in stale}

    def __repr__(self) -> str:
        extents = [
            str(low) if low == high else f"{low}..{high}"
            for low, high in (
                (min(x, default=0), max(x, default=0)) for x in self._shapes.T.tolist()
            )
        ]
        shape = f"({', '.join(extents)}{',' * (self.ndim == 1)})"
        count = f"{len(self)} sample{'s' * (len(self) != 1)}"
        where = "" if self._gpu is None else f", on {self.device}"
        return f"Batch({count}, shape {shape}, {self.dtype}, layout {self.layout!r}{where})"


@lru_cache(64)
def _stacked_geometry(
    shape: tuple[int, ...], strides: tuple[int, ...]
) -> tuple[Array, Array, Array]:
    """Return the shapes, strides and offsets of the samples in a stacked array."""
    count = shape[0]
    offsets = np.arange(count) * strides[0]
    return repeated_row(shape[1:], count), repeated_row(strides[1:], count), offsets
