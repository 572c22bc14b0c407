"""Arrays in memory as one source, without a copy."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted
from ogive.core.axes import Axes
from ogive.core.block import Block
from ogive.core.boxes import Box, shape_of
from ogive.core.companions import NO_COMPANIONS, Companions, unbroadcast
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DTypeError
from ogive.core.spans import Span, as_block, blocks, simplified, split
from ogive.inputs.companions import spread
from ogive.inputs.source import Chunking, Piece, Source, kept_shape, unlike_shapes, with_ones
from ogive.kernels import scan
from ogive.kernels.coding import held

Entries: TypeAlias = Sequence[tuple[str, Adopted]]
"""Some arrays, each with the name by which errors call it."""


class Arrays(Source):
    in_memory = True
    joins = False
    """Whether a block of whole slices is a copy of them."""

    def __init__(
        self,
        arrays: Entries,
        companions: Sequence[Companions],
        axes: Axes,
        nodata: float | None,
        batch_of: DType | None = None,
        equal_samples: bool = False,
    ) -> None:
        """`arrays` is not empty. Either all of them have weights or none, and so with labels.

        If they are one batch of more data, `batch_of` is that data's dtype. The source then has
        this dtype, and numbers its slices in C order, so that its tallies merge with the others'.
        """
        first, (values, dtype, _) = next((x for x in arrays if x[1].values.size), arrays[0])
        self.dtype = batch_of or dtype
        kept = axes.kept(values.shape, first)
        self.shape = kept_shape(values.shape, kept)
        self.keepdims_shape = with_ones(values.shape, kept)
        self.given: list[Span] = []
        self.equal_samples = equal_samples
        self.weighted = companions[0].weights is not None
        self.grouped = companions[0].labels is not None
        for (name, (values, dtype, hidden)), own in zip(arrays, companions, strict=True):
            kept = axes.kept(values.shape, name)
            if axes.named and kept_shape(values.shape, kept) != self.shape:
                raise unlike_shapes(name, kept_shape(values.shape, kept), first, self.shape)
            common = dtypes.common(self.dtype, dtype)
            if common is None and values.size:
                raise DTypeError(
                    f"{name} is {dtype}, which cannot be pooled exactly with the {self.dtype} "
                    "before it; leave it out or convert it"
                )
            self.dtype = batch_of or common or self.dtype
            left_out = None if nodata is None else held(nodata, dtype)
            span = Span(values, None, hidden, kept, dtype, 0, left_out)
            if own is not NO_COMPANIONS:
                span = accompanied(span, spread(own, values.shape, axes, name))
            self.given.append(span._replace(sample=len(self.given)) if equal_samples else span)
        spans = [span for span in self.given if span.values.size]
        self.arrays = len(spans)
        reorders = batch_of is None and len(spans) == 1 < len(self.shape)
        self._hold([self._reordered(spans[0])] if reorders else spans)
        # Whether blocks can hold whole slices, and whether those are then interleaved in memory.
        self.one_array = len(spans) == 1 and spans[0].dtype is self.dtype
        self.across = self.one_array and self.spans[0].kept[-1:] == (True,)

    def _reordered(self, span: Span) -> Span:
        """Number the slices in the order in which they lie in memory."""
        axes = [axis for axis, kept in enumerate(span.kept) if kept]
        by_stride = sorted(axes, key=lambda axis: -abs(span.values.strides[axis]))
        self.order = tuple(by_stride.index(axis) for axis in axes)
        self.shape = tuple(span.values.shape[axis] for axis in by_stride)
        moved = dict(zip(axes, by_stride, strict=True))
        return span.transposed([moved.get(axis, axis) for axis in range(len(span.kept))])

    def _hold(self, spans: list[Span]) -> None:
        self._whole = spans
        self.size = sum(span.values.size for span in spans)
        self.nbytes = sum(span.values.nbytes for span in spans)

    @property
    def unsimplified(self) -> list[Span]:
        """The arrays that are not empty, with their kept axes in the order of `shape`."""
        return self._whole

    @cached_property
    def spans(self) -> list[Span]:
        return [simplified(span) for span in self._whole]

    def _with(self, spans: list[Span], shape: tuple[int, ...]) -> "Arrays":
        other = object.__new__(Arrays if self.joins else type(self))
        vars(other).update(vars(self))
        vars(other).pop("spans", None)
        other.shape = shape
        other._hold(spans)
        return other

    def crop(self, box: Box) -> Any:
        return self._with([span.crop(box) for span in self._whole], shape_of(box))

    def labels_only(self) -> "Arrays":
        """Labels that several arrays share, or that are repeated along an axis, are read once."""
        spans = {}
        for span in self._whole:
            assert span.labels is not None
            codes = unbroadcast(span.labels)
            key = codes.ctypes.data, codes.shape, codes.strides, codes.dtype, span.codebook
            bare = Span(codes, None, None, (False,) * codes.ndim, dtypes.INT32)
            spans[key] = bare._replace(labels=codes, codebook=span.codebook)
        other = self._with(list(spans.values()), ())
        other.dtype = dtypes.INT32  # The values are never read, so they must not be converted.
        return other

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        if self.together:
            from ogive.inputs import observations

            yield from observations.pieces_of(self.spans, self.dtype, chunking)
            return
        parts: list[Span] = []
        size = 0
        for span in self.spans:
            for part in split(span, chunking.block, chunking.whole):
                parts.append(part)
                size += part.values.size
                if 2 * size > chunking.piece:
                    yield _piece(parts, self.dtype, chunking.whole)
                    parts, size = [], 0
        if parts:
            yield _piece(parts, self.dtype, chunking.whole)

    def as_block(self) -> Block | None:
        return as_block(self.spans[0]) if type(self) is Arrays and self.one_array else None

    def sample(self, count: int) -> "Arrays":
        """Return about `count` values of each slice: one at random from each of as many strata.

        A fixed stride instead could hit the same channel or column every time.
        """
        lengths = [math.prod(span.sizes(False)) for span in self.spans]
        ends = np.cumsum([0, *lengths])
        places = (_strata(count.bit_length())[:count] * (ends[-1] / count)).astype(np.int64)
        cuts, starts = np.searchsorted(places, ends).tolist(), ends.tolist()
        # Samples of similar arrays are joined, so that a thousand tensors make one block.
        alike: dict[tuple[object, ...], list[Span]] = {}
        for span, start, low, high in zip(self.spans, starts, cuts, cuts[1:], strict=False):
            if low < high:
                like = span.dtype, span.nodata, span.codebook, *(x is None for x in span.arrays)
                alike.setdefault(like, []).append(_drawn(span, places[low:high] - start))
        return self._with([_joined(spans) for spans in alike.values()], (math.prod(self.shape),))


def accompanied(span: Span, companions: Companions) -> Span:
    """Return the span with companions that have its shape."""
    where, weights, labels = companions
    span = span._replace(where=where, weights=weights)
    return span if labels is None else span._replace(labels=labels.codes, codebook=labels.codebook)


def _piece(parts: list[Span], dtype: DType, whole: bool) -> Piece:
    def read() -> Iterator[Block]:
        for part in parts:
            for block in blocks(part, whole):
                yield from (block,) if block.dtype is dtype else scan.converted(block, dtype)

    return Piece(sum(part.values.nbytes for part in parts), read())


@cache
def _strata(bits: int) -> Array:
    return np.arange(1 << bits) + np.random.default_rng(bits).random(1 << bits)


def _drawn(span: Span, places: Array) -> Span:
    """Return the values at `places` of each slice, as `(slices, places)`."""
    if span.kept == (False,):
        return span.map(lambda x: x[places][None], (True, False))
    if False not in span.kept:
        span = span.map(lambda x: x[..., None], (*span.kept, False))
    index: Any = (..., *np.unravel_index(places, span.sizes(False)))
    return span.kept_first().map(lambda x: x[index].reshape(-1, len(places)), (True, False))


def _joined(spans: list[Span]) -> Span:
    values, where, hidden, weights, labels = (
        None if arrays[0] is None else np.concatenate(arrays, axis=1)
        for arrays in zip(*(span.arrays for span in spans), strict=True)
    )
    assert values is not None
    return spans[0]._replace(
        values=values, where=where, hidden=hidden, weights=weights, labels=labels
    )
