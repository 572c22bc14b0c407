"""Cutting arrays between observations, for plans that need every slice in each block.

An observation is the values of all the slices at one index of the reduced axes.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span, blocks, observation_boxes
from ogive.inputs.source import Chunking, Piece


def pieces_of(spans: Iterable[Span], dtype: DType, chunking: Chunking) -> Iterator[Piece]:
    """Yield simplified spans as pieces of blocks of `dtype`."""

    def piece(parts: list[Span]) -> Piece:
        read = chain.from_iterable(_blocks(part, dtype) for part in parts)
        return Piece(sum(part.values.nbytes for part in parts), read)

    parts: list[Span] = []
    size = 0
    for span in spans:
        for part in _split(span, chunking.block):
            parts.append(part)
            size += part.values.size
            if 2 * size > chunking.piece:
                yield piece(parts)
                parts, size = [], 0
    if parts:
        yield piece(parts)


def blocks_of(span: Span, limit: int, dtype: DType, times: int, over: int) -> Iterator[Block]:
    """Yield a simplified span as blocks of `dtype`, multiplied by `times` and divided by `over`."""
    for part in _split(span, limit):
        yield from _blocks(part, dtype, times, over)


def _split(span: Span, limit: int) -> Iterator[Span]:
    return map(span.cut, observation_boxes(span.values.shape, span.kept, limit))


def _blocks(span: Span, dtype: DType, times: int = 1, over: int = 1) -> Iterator[Block]:
    """Yield a span as one block, which is a copy only if its strides or its dtype need one."""
    kept, reduced = (sum(size > 1 for size in span.sizes(flag)) for flag in (True, False))
    if kept > 1 or reduced > 2 or not span.values.dtype.isnative:
        slices = math.prod(span.sizes(True))

        def rows(array: Array) -> Array:
            return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(slices, -1)

        span = span.kept_first().map(rows, (True, False))
    for block in blocks(span, False):
        same = block.dtype is dtype and times == over
        yield block if same else _converted(block, dtype, times, over)


def _converted(block: Block, dtype: DType, times: int, over: int) -> Block:
    """Like `scan.converted`, whose tiles may each have only some of the slices."""
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        values = dtypes.to_numpy(block.values, block.dtype).astype(dtype.storage)
    nodata = block.nodata
    if times != 1:
        values *= times
    if over != 1:
        values /= over
    if nodata is not None:
        nodata = nodata * times if over == 1 else nodata / over
    return block.replace(values=values, dtype=dtype, nodata=nodata)
