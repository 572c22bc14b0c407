"""`Batch`: samples of one dtype and rank, of any shapes."""

import operator
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, is_array
from ogive.core.arithmetic import Arithmetic
from ogive.core.dtypes import Array, DType
from ogive.core.errors import (
    ArgumentTypeError,
    AxisError,
    DataError,
    DTypeError,
    LayoutError,
    missing_extra,
)
from ogive.core.ragged import dense_offsets, dense_strides


def as_sample(data: Any, name: str) -> Array:
    """Return an array that kernels can read: in place, unless its byte order is foreign."""
    if type(data) is np.ndarray and data.dtype in _PLAIN:
        return data
    try:
        values, dtype, hidden = adopt(data, name)
    except DTypeError:
        kind = getattr(data, "dtype", type(data).__name__)
        raise DTypeError(
            f"{name} ({kind}) has no dtype that operators take; give bools, integers or floats"
        ) from None
    if dtype.storage != dtype.numpy:
        raise DTypeError(f"{name} is {dtype}, which operators do not take; convert it to float32")
    if hidden is not None and hidden.any():
        raise ArgumentTypeError(f"{name} would lose its mask; pass its filled() instead")
    return values.astype(dtype.numpy, copy=False)


_PLAIN = frozenset(dtype.numpy for dtype in dtypes.ALL.values())


def checked_layout(layout: object, ndim: int | None, name: str = "layout") -> str:
    if layout is None:
        return ""
    if not isinstance(layout, str):
        raise ArgumentTypeError(f'{name} is a letter for each axis, such as "HWC", not {layout!r}')
    if layout and ndim is not None and len(layout) != ndim:
        raise LayoutError(f"{name} {layout!r} names {len(layout)} axes, but a sample has {ndim}")
    return layout


class Meaning(NamedTuple):
    """What operators have learned of some values, beyond their dtype."""

    scale: float | None = None
    """The value of a white pixel."""
    rates: Array | None = None
    """The sample rate of each, for audio and its spectra."""


class Batch(Arithmetic):
    """Samples of one dtype and rank, of any shapes, on which operators and arithmetic run at once.

    Args:
        samples: Arrays or CPU tensors, or one array whose first axis numbers them. None is copied.
        layout: A letter for each axis of a sample, such as "HWC".

    >>> batch = Batch([np.zeros((2, 3), np.uint8), np.ones((4, 3), np.uint8)], layout="WC")
    >>> batch
    Batch(2 samples, shape (2..4, 3), uint8, layout 'WC')
    >>> (batch * 0.5)[1].sum()
    np.float32(6.0)
    """

    # Operators see a batch through the attributes `_dtype`, `_shapes`, `_offsets` and `_strides`.
    _whole: Array | None = None
    _meaning = Meaning()

    def __init__(self, samples: Iterable[Any], layout: str | None = "") -> None:
        if isinstance(samples, Batch):
            layout, self._meaning = layout or samples.layout, samples._meaning
            samples = samples._samples if samples._whole is None else samples._whole
        if is_array(samples):
            whole = self._whole = as_sample(samples, "Batch: the array")
            if not whole.ndim:
                raise ArgumentTypeError("Batch: the array needs an axis that numbers the samples")
            self._dtype = dtypes.of(whole.dtype)
            self._shapes = _repeated(whole.shape[1:], len(whole))
        elif isinstance(samples, Iterable) and not isinstance(samples, str | bytes):
            self._samples = _alike([as_sample(x, f"sample {i}") for i, x in enumerate(samples)])
            self._dtype = dtypes.of(self._samples[0].dtype)
            self._shapes = np.array([x.shape for x in self._samples], np.int64)
        else:
            raise ArgumentTypeError(f"Batch takes a list of arrays, not a {type(samples).__name__}")
        self._layout = checked_layout(layout, self.ndim)

    @classmethod
    def _packed(cls, memory: Array, dtype: DType, shapes: Array, layout: str = "") -> "Batch":
        """Return the batch of dense samples that lie end to end in some bytes."""
        values = memory.view(dtype.numpy)
        if not len(shapes) or (shapes == shapes[0]).all():
            shape = shapes[0].tolist() if len(shapes) else [0] * shapes.shape[1]
            return cls(values.reshape(len(shapes), *shape), layout)
        batch, ends = cls.__new__(cls), dense_offsets(shapes, 1)
        batch._dtype, batch._shapes, batch._layout = dtype, shapes, layout
        batch._offsets = ends[:-1] * dtype.itemsize + memory.ctypes.data
        batch._strides = dense_strides(shapes, dtype.itemsize)
        batch._samples = [
            values[start:end].reshape(shape)
            for start, end, shape in zip(
                ends.tolist(), ends[1:].tolist(), shapes.tolist(), strict=False
            )
        ]
        return batch

    @cached_property
    def _samples(self) -> list[Array]:
        assert self._whole is not None
        return [self._whole[i, ...] for i in range(len(self))]

    @cached_property
    def _offsets(self) -> Array:
        """The address of each sample."""
        if self._whole is None:
            return np.array([sample.ctypes.data for sample in self._samples], np.int64)
        return np.arange(len(self)) * self._whole.strides[0] + self._whole.ctypes.data

    @cached_property
    def _strides(self) -> Array:
        if self._whole is None:
            return np.array([sample.strides for sample in self._samples], np.int64)
        return _repeated(self._whole.strides[1:], len(self))

    @property
    def layout(self) -> str:
        """A letter for each axis of a sample, or none."""
        return self._layout

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype.numpy

    @property
    def ndim(self) -> int:
        """The rank of a sample."""
        return int(self._shapes.shape[1])

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each sample."""
        return list(map(tuple, self._shapes.tolist()))

    @property
    def device(self) -> str:
        return "cpu"

    def __len__(self) -> int:
        return len(self._shapes)

    def __iter__(self) -> Iterator[Array]:
        return iter(self._samples)

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> "Batch": ...
    def __getitem__(self, index: int | slice) -> "Array | Batch":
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
        samples = [x.copy() for x in self] if self._whole is None else self._whole.copy()
        batch = Batch(samples, self.layout)
        batch._meaning = self._meaning
        return batch

    def _taken(self, indices: Sequence[int]) -> "Batch":
        samples = [self[i] for i in indices] or np.empty((0,) * (1 + self.ndim), self.dtype)
        batch = Batch(samples, self.layout)
        scale, rates = self._meaning
        batch._meaning = Meaning(scale, None if rates is None else rates[list(indices)])
        return batch

    def numpy(self) -> Array:
        """Return the samples as one array. For an operator's output that is no copy."""
        if self._whole is not None:
            return self._whole
        if (other := int((self._shapes != self._shapes[0]).any(axis=1).argmax())) > 0:
            raise DataError(
                f"sample 0 has shape {self[0].shape} but sample {other} has {self[other].shape}, "
                "so they make no array; resize, crop or pad them, or take each by its index"
            )
        return np.stack(self._samples)

    def torch(self) -> Any:
        """Return `numpy()` as a tensor that shares its memory."""
        return to_torch(self.numpy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the addresses, which a copy does not share."""
        stale = {"_offsets", "_strides"} | (set() if self._whole is None else {"_samples"})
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
        return f"Batch({count}, shape {shape}, {self.dtype}, layout {self.layout!r})"


def to_torch(values: Array) -> Any:
    try:
        import torch
    except ImportError as error:
        raise missing_extra("tensors need torch", "torch") from error
    shareable = values.flags.writeable and min(values.strides, default=0) >= 0
    return torch.from_numpy(values if shareable else values.copy())


def _repeated(row: Sequence[int], count: int) -> Array:
    return np.array([row], np.int64).repeat(count, axis=0)


def _alike(samples: list[Array]) -> list[Array]:
    if not samples:
        raise DataError("a batch needs a sample, which tells its dtype and rank")
    first = samples[0]
    for i, sample in enumerate(samples):
        if sample.dtype != first.dtype:
            raise DTypeError(
                f"sample {i} is {sample.dtype} but sample 0 is {first.dtype}; convert one of them"
            )
        if sample.ndim != first.ndim:
            raise DataError(
                f"sample {i} has shape {sample.shape} but sample 0 has {first.shape}; "
                "the samples of a batch need the same number of axes"
            )
    return samples
