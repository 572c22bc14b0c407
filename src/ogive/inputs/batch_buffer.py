"""Buffering a stream's batches, which are valid only during the call that delivers them.

A scan costs a hundred microseconds before it reads anything, so small batches are copied side by
side into a buffer, and scanned together. The first batch fixes the dtype and the kept shape.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted
from ogive.core.axes import Axes
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DTypeError
from ogive.inputs.arrays import Arrays, Entries
from ogive.inputs.buffered_companions import BufferedCompanions
from ogive.inputs.cached_chunks import CachedChunks
from ogive.inputs.companions import broadcast
from ogive.inputs.source import (
    Chunking,
    Source,
    kept_shape,
    unlike_shapes,
    with_ones,
)
from ogive.inputs.tensors import home_of, pool

_BUFFER_BYTES = 1 << 19
_BUFFER_LENGTH = 2048
"""With many slices, a buffer has this many values of each, to repay merging their tallies."""
_LEAST_PIECE_BYTES = 1 << 19


class Schema(NamedTuple):
    """What all batches share."""

    dtype: DType
    shape: tuple[int, ...]
    keepdims_shape: tuple[int, ...]
    across: bool = False
    """Whether the slices were interleaved in the first batch. The buffer has the same layout."""
    weighted: bool = False
    grouped: bool = False
    """Whether the values have weights, and whether they have labels."""

    @classmethod
    def of(cls, entries: Entries, companions: Sequence[Companions], axes: Axes) -> Self:
        name, (values, dtype, _) = next((x for x in entries if x[1].values.size), entries[0])
        kept = axes.kept(values.shape, name)
        shape = kept_shape(values.shape, kept)
        across = math.prod(shape) > 1 and kept[-1]
        has = companions[0].weights is not None, companions[0].labels is not None
        return cls(dtype, shape, with_ones(values.shape, kept), across, *has).holding(entries, axes)

    def holding(self, entries: Entries, axes: Axes) -> Self:
        """Return this schema, in a dtype that holds these arrays too. Raise if none can."""
        widest = self.dtype
        for name, (values, dtype, _) in entries:
            shape = kept_shape(values.shape, axes.kept(values.shape, name))
            if shape != self.shape:
                raise unlike_shapes(name, shape, "the data before it", self.shape)
            if values.size:
                widest = pooled(widest, dtype, name)
        return self if widest is self.dtype else self._replace(dtype=widest)


def pooled(before: DType, dtype: DType, name: str) -> DType:
    if (common := dtypes.common(before, dtype)) is None:
        raise DTypeError(
            f"{name} is {dtype}, which cannot be pooled exactly with the {before} before it; "
            "leave it out or convert it"
        )
    return common


def finer(chunking: Chunking, batch: Source) -> Chunking:
    """Return a chunking of one batch that is fine enough for all the threads to share it."""
    if batch.on_device:
        return chunking
    chunking = chunking if chunking.block < 1 << 24 else chunking.on_host()
    even = max(-(-batch.size // chunking.parts), _LEAST_PIECE_BYTES // batch.dtype.itemsize)
    block = min(chunking.block, even)
    return Chunking(block, block if chunking.piece == chunking.block else chunking.piece, False)


class BatchBuffer:
    """The buffer has a row for each slice. Whoever fills it keeps count of the columns in use."""

    def __init__(
        self, schema: Schema, axes: Axes, nodata: float | None, limit: int, tallies: int = 0
    ) -> None:
        """`limit` bounds the bytes in the buffer; `tallies` is the bytes that a scan allocates."""
        self.schema, self.axes, self._nodata = schema, axes, nodata
        self.slices = math.prod(schema.shape)
        column = max(1, self.slices) * schema.dtype.itemsize
        wanted = max(max(_BUFFER_BYTES, tallies) // column, _BUFFER_LENGTH)
        column += max(1, self.slices) * (8 * schema.weighted + 4 * schema.grouped)
        self.room = min(limit // column, wanted)
        self._companions: BufferedCompanions | None = None
        self.is_accompanied = schema.weighted or schema.grouped
        if self.is_accompanied:
            self._companions = BufferedCompanions(schema.shape, self.room, schema.across)
        is_plain = schema.dtype.storage == schema.dtype.numpy and not self.is_accompanied
        self._plain_dtype = schema.dtype.storage if is_plain else None
        """That of arrays which are copied as they are, with nothing beside them."""
        self._values: Array | None = None
        self._mask: Array | None = None
        self._known: dict[tuple[int, ...], tuple[int, list[int]]] = {}
        self._last_shape: tuple[int, ...] | None = None
        self._cached: tuple[CachedChunks, Chunking] | None = None

    def source(self, entries: Entries, companions: Sequence[Companions]) -> Arrays:
        """Return the source of arrays that fit the schema, without a copy."""
        return pool(entries, companions, self.axes, self._nodata, self.schema.dtype)

    def cut(
        self, entries: Entries, companions: Sequence[Companions], how: Callable[[Source], Chunking]
    ) -> tuple[Source, Chunking]:
        """Like `source`, with the chunking from `how`, which is reused for batches of one shape."""
        values, dtype, hidden = entries[0][1]
        plain = len(entries) == 1 and companions[0] is NO_COMPANIONS and hidden is None
        plain = plain and dtype is self.schema.dtype and not home_of(entries)
        shape = (
            values.shape if plain and values.flags.c_contiguous and values.dtype.isnative else None
        )
        if shape and shape == self._last_shape and self._cached:
            return self._cached[0].of(values), self._cached[1]
        source = self.source(entries, companions)
        chunking, self._cached = how(source), None
        if (
            shape
            and shape == self._last_shape
            and (cached := CachedChunks.learned(source, values, chunking))
        ):
            self._cached = cached, chunking
        self._last_shape = shape
        return source, chunking

    def columns(self, entries: Entries) -> int:
        """Return how many columns the arrays would take, or 0 if they are not to be buffered."""
        total = 0
        for name, (values, dtype, _) in entries:
            columns = (self._known.get(values.shape) or self._learn(values.shape, name))[0]
            total += columns
            if not columns or dtype is not self.schema.dtype or 2 * total > self.room:
                return 0
            if isinstance(values, DeviceArray):
                return 0
        return total

    def shares_companions(self, entries: Entries, companions: Sequence[Companions]) -> bool:
        """Tell whether the weights and labels are the same for all slices, by their shapes."""
        for (name, (values, _, _)), (_, weights, labels) in zip(entries, companions, strict=True):
            kept = self.axes.kept(values.shape, name)
            arrays = weights, None if labels is None else labels.codes
            for shape in (array.shape for array in arrays if array is not None):
                if any(keep and n > 1 for n, keep in zip(shape[::-1], kept[::-1], strict=False)):
                    return False
        return True

    def _learn(self, shape: tuple[int, ...], name: str) -> tuple[int, list[int]]:
        """Return the columns of an array of this shape, and the order that has kept axes first."""
        kept = self.axes.kept(shape, name)
        suits = self.slices and kept_shape(shape, kept) == self.schema.shape
        order = sorted(range(len(shape)), key=lambda axis: not kept[axis])
        if len(self._known) > 1024:
            self._known.clear()
        self._known[shape] = math.prod(shape) // self.slices if suits else 0, order
        return self._known[shape]

    def write(self, entries: Entries, companions: Sequence[Companions], at: int) -> None:
        """Copy arrays to the columns from `at` on. All labels must have the same codebook."""
        if self._values is None:
            self._values = self._table(self.schema.dtype.storage)
        if not at:
            self._mask = None
        for (name, (values, _, hidden)), own in zip(entries, companions, strict=True):
            columns, order = self._known.get(values.shape) or self._learn(values.shape, name)
            part, turned = slice(at, at + columns), values.transpose(order)
            self._values[:, part].reshape(turned.shape)[...] = turned
            at, mask = at + columns, own.where
            if self._companions:
                self._companions.write(own, values.shape, order, part, name)
            if mask is hidden is self._mask is None:
                continue
            if mask is not None:
                mask = download(mask.tensor) if isinstance(mask, DeviceArray) else mask
                mask = broadcast(mask, values.shape, name)
            if hidden is not None:
                mask = np.asarray(~hidden if mask is None else mask > hidden)
            if self._mask is None:
                flags = self._table(np.dtype(bool))
                flags[:, : part.start] = True
                self._mask = flags
            wanted = True if mask is None else mask.transpose(order)
            self._mask[:, part].reshape(turned.shape)[...] = wanted

    def append(self, values: Array, at: int, allowed: float) -> int:
        """Copy a plain array like the earlier ones to the columns from `at` on, if it fits.

        Return its columns, or 0 if it needs the checks and the masks of `columns` and `write`.
        """
        columns, order = self._known.get(values.shape) or (0, [])
        end, table = at + columns, self._values
        if not (0 < at < end <= self.room and 2 * columns <= self.room and end <= allowed):
            return 0
        if table is None or values.dtype is not self._plain_dtype or self._mask is not None:
            return 0
        if self.slices == values.ndim == 1:
            table[0, at:end] = values
        else:
            turned = values.transpose(order)
            table[:, at:end].reshape(turned.shape)[...] = turned
        return columns

    def _table(self, dtype: np.dtype[np.generic]) -> Array:
        return np.empty((self.slices, self.room), dtype, "F" if self.schema.across else "C")

    def contents(self, columns: int) -> Arrays:
        """Return the first columns, which are valid until the next `write`."""
        assert self._values is not None
        dtype, shape = self.schema.dtype, (*self.schema.shape, columns)
        values = Adopted(self._values[:, :columns].reshape(shape), dtype)
        mask = None if self._mask is None else self._mask[:, :columns].reshape(shape)
        axes = Axes(tuple(range(len(shape) - 1)))
        own = self._companions.contents(mask, columns) if self._companions else Companions(mask)
        return Arrays([("the buffer", values)], [own], axes, self._nodata, dtype)
