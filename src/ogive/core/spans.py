"""Arrays of any rank and strides, reduced to blocks without copying them whole."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block, canonical
from ogive.core.boxes import Box, boxes
from ogive.core.companions import Codebook, repeated, unbroadcast
from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import BOOL, Array, DType
from ogive.core.scratch import scratch

_PACKED = 1 << 16
"""How many values are copied at a time when their strides make no block."""
_WORTH_A_CALL = 1 << 14
_USUAL: dict[tuple[bool, ...], Callable[[Array], Array]] = {
    (False,): lambda x: x[None, None],
    (True, False): lambda x: x[None],
    (False, True): lambda x: x.T[None],
}
"""How the commonest patterns of kept axes become `(outer, kept, inner)`."""


class Span(NamedTuple):
    """An array whose kept axes, in C order, number the slices from `first` on."""

    values: Array
    where: Array | None
    hidden: Array | None
    """Booleans of the same shape: the values that count, and a masked array's that do not."""
    kept: tuple[bool, ...]
    dtype: DType
    first: int = 0
    nodata: float | None = None
    weights: Array | None = None
    labels: Array | None = None
    """Numbers and integer codes, of the same shape as the values."""
    codebook: Codebook = Codebook()
    sample: int = 0

    def map(
        self, function: Callable[[Array], Array], kept: tuple[bool, ...], skip: int = 0
    ) -> "Span":
        """Apply `function` to each of its arrays; it leaves out the first `skip` slices."""
        return Span(
            function(self.values),
            None if self.where is None else function(self.where),
            None if self.hidden is None else function(self.hidden),
            kept,
            self.dtype,
            self.first + skip,
            self.nodata,
            None if self.weights is None else function(self.weights),
            None if self.labels is None else function(self.labels),
            self.codebook,
            self.sample,
        )

    @property
    def device(self) -> Any:
        """Its GPU, or None."""
        values: Any = self.values
        return values.tensor.device if isinstance(values, DeviceArray) else None

    @property
    def arrays(self) -> tuple[Array | None, ...]:
        return self.values, self.where, self.hidden, self.weights, self.labels

    @property
    def is_bare(self) -> bool:
        """Whether it has only values."""
        return self.where is self.hidden is self.weights is self.labels is None

    def sizes(self, kept: bool) -> list[int]:
        return [n for n, k in zip(self.values.shape, self.kept, strict=True) if k is kept]

    def transposed(self, order: Sequence[int]) -> "Span":
        return self.map(lambda x: x.transpose(order), tuple(self.kept[i] for i in order))

    def kept_first(self, first: bool = True) -> "Span":
        return self.transposed(sorted(range(len(self.kept)), key=lambda i: self.kept[i] != first))

    def crop(self, box: Box, skip: int = 0) -> "Span":
        """Return a box of the kept axes, with all of the others."""
        parts = iter(box)
        index = tuple(next(parts) if kept else slice(None) for kept in self.kept)
        return self.map(lambda x: x[index], self.kept, skip)

    def cut(self, box: Box) -> "Span":
        """Return a box whose slices are consecutive."""
        skip = 0
        for part, size, kept in zip(box, self.values.shape, self.kept, strict=True):
            skip = skip * size + part.start if kept else skip
        return self.map(lambda x: x[box], self.kept, skip)


def simplified(span: Span) -> Span:
    """Sort the axes by stride, without renumbering the slices, and merge contiguous ones."""
    values = span.values
    if span.is_bare and values.flags.c_contiguous:
        shape, kept = joined(values.shape, span.kept)
        return span._replace(values=values.reshape(shape), kept=tuple(kept))
    columns = span.kept == (False, True) and 0 < values.strides[0] < values.strides[1]
    if columns and 1 not in values.shape:
        return span.transposed((1, 0))  # A table's columns are common, and this is all they need.
    backwards = [stride < 0 and not k for stride, k in zip(values.strides, span.kept, strict=True)]
    if any(backwards):
        flips = tuple(slice(None, None, -1 if flip else 1) for flip in backwards)
        span = span.map(lambda x: x[flips], span.kept)
    axes = [i for i in range(values.ndim) if values.shape[i] != 1]
    kept_axes = (i for i in axes if span.kept[i])
    by_stride = sorted(axes, key=lambda i: -abs(values.strides[i]) or -math.inf)
    order = [next(kept_axes) if span.kept[i] else i for i in by_stride]

    strides = [x.strides for x in span.arrays if x is not None]
    shape, kept = [], []
    for before, axis in zip([-1, *order], order, strict=False):
        size = values.shape[axis]
        if kept[-1:] == [span.kept[axis]] and all(s[before] == s[axis] * size for s in strides):
            shape[-1] *= size
        else:
            shape.append(size)
            kept.append(span.kept[axis])
    order += [i for i in range(values.ndim) if values.shape[i] == 1]
    return span.map(lambda x: x.transpose(order).reshape(shape or 1), tuple(kept or [False]))


def joined(sizes: tuple[int, ...], flags: tuple[bool, ...]) -> tuple[list[int], list[bool]]:
    """Merge neighbouring axes that are both kept or both reduced. Return the shape and flags."""
    shape: list[int] = []
    kept: list[bool] = []
    for size, flag in zip(sizes, flags, strict=True):
        if kept and (size == 1 or kept[-1] == flag):
            shape[-1] *= size
        elif size != 1:
            shape.append(size)
            kept.append(flag)
    return shape or [1], kept or [False]


def split(span: Span, limit: int, whole: bool) -> Iterator[Span]:
    """Cut a simplified span into parts of at most `limit` values; if `whole`, between slices."""
    if whole:
        span, limit = span.kept_first(), max(limit, math.prod(span.sizes(False)))
    if span.values.size <= limit:
        yield span
    else:
        yield from map(span.cut, boxes(span.values.shape, limit))


def observation_boxes(shape: Sequence[int], kept: Sequence[bool], limit: int) -> Iterator[Box]:
    """Like `boxes`, but never cut the kept axes, even if they have more than `limit` values."""
    axes = list(zip(shape, kept, strict=True))
    slices = math.prod(size for size, keep in axes if keep)
    for box in boxes([size for size, keep in axes if not keep], max(1, limit // slices)):
        parts = iter(box)
        yield tuple(slice(0, size) if keep else next(parts) for size, keep in axes)


def joined_chunk(
    shape: Sequence[int], chunk: Sequence[int], kept: Sequence[bool], limit: int
) -> tuple[int, ...]:
    """Return a chunk's shape with all of the kept axes, and its others cut to fit `limit`."""
    axes = zip(shape, chunk, kept, strict=True)
    joined = [max(1, size if keep else min(size, step)) for size, step, keep in axes]
    return tuple(part.stop for part in next(observation_boxes(joined, kept, limit)))


def observations_at_once(slices: int) -> int:
    """Return how many values of each slice repay the work of updating every pair of slices."""
    return min(slices, 1024)


def as_block(span: Span) -> Block | None:
    """Return a simplified span as one block, if that needs no copy of anything."""
    plain = span.hidden is span.weights is span.labels is None and span.dtype is not BOOL
    if not (plain and span.values.dtype.isnative):
        return None
    if span.kept == (False, True, False):
        return _block(span, np.asarray)
    return _block(span, _USUAL[span.kept]) if span.kept in _USUAL else None


def blocks(span: Span, whole: bool) -> Iterator[Block]:
    """Yield a part from `split` as blocks, each valid until the next is asked for."""
    values = span.values
    if span.kept in _USUAL and values.dtype.isnative:
        yield _block(span, _USUAL[span.kept])
        return
    axes = [i for i in range(values.ndim) if values.shape[i] != 1]
    kept, reduced = ([i for i in axes if span.kept[i] == k] for k in (True, False))
    if values.dtype.isnative and len(kept) <= 1 and len(reduced) <= 2:
        chosen = reduced[:-1], kept, reduced[-1:]
        order = [i for some in chosen for i in some] + [
            i for i in range(values.ndim) if i not in axes
        ]
        shape = [values.shape[some[0]] if some else 1 for some in chosen]
        yield _block(span, lambda x: x.transpose(order).reshape(shape))
    elif (
        values.dtype.isnative
        and (each := values.size // values.shape[axes[0]]) >= _WORTH_A_CALL
        and (span.kept[axes[0]] or not whole)
    ):
        for part in split(span, each, whole):
            yield from blocks(part, whole)
    else:
        across = bool(kept) and min(axes, key=lambda i: abs(values.strides[i])) in kept
        for part in split(span, _PACKED, whole):
            yield _packed(part, across)


def _packed(span: Span, across: bool) -> Block:
    """Copy a span to a block, in which the slices are interleaved if `across`."""
    slices, uses = math.prod(span.sizes(True)), iter(range(5))

    def copy(array: Array) -> Array:
        out = scratch(f"span {next(uses)}", array.size, array.dtype.newbyteorder("="))[: array.size]
        np.copyto(out.reshape(array.shape), array)
        return out.reshape(-1, slices).T[None] if across else out.reshape(1, slices, -1)

    return _block(span.kept_first(not across), copy)


def _block(span: Span, shaped: Callable[[Array], Array]) -> Block:
    values = canonical(shaped(span.values), span.dtype)
    mask = None if span.where is None else shaped(span.where)
    if span.hidden is not None:
        hidden = shaped(span.hidden)
        mask = ~hidden if mask is None else mask > hidden
    block = Block(values=values, mask=mask, dtype=span.dtype, first=span.first, nodata=span.nodata)
    if span.weights is span.labels is None and not span.sample:
        return block
    return block.replace(
        weights=None if span.weights is None else _as_floats(shaped(span.weights)),
        labels=None if span.labels is None else shaped(span.labels),
        codebook=span.codebook,
        sample=span.sample,
    )


def _as_floats(weights: Array) -> Array:
    if weights.dtype in (np.float32, np.float64):
        return weights
    distinct = unbroadcast(weights)
    dtype = np.float32 if weights.itemsize <= 2 else np.float64
    out = scratch("float weights", distinct.size, dtype)[: distinct.size]
    across = distinct.shape[1] > 1 and abs(weights.strides[1]) < abs(weights.strides[2])
    outer, kept, inner = distinct.shape
    out = out.reshape(outer, inner, kept).swapaxes(1, 2) if across else out.reshape(distinct.shape)
    np.copyto(out, distinct)
    return repeated(out, weights.shape)
