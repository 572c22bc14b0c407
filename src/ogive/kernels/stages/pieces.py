"""Planning a stage that assembles each sample from contiguous pieces of other batches."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import BOOL, Array
from ogive.core.ragged import dense_strides
from ogive.kernels.emit.pieces import PIECE_FIELDS, pieces_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut
from ogive.kernels.stages.terms import Read, Term

_STREAMED_BYTES = 6 << 20
"""A larger output would leave the cache before it is read, so it is written past the cache."""
_SMALL_BYTES = 256 << 10
"""A larger batch of separate rows repays a map kernel, which prefetches them."""


class Pieces(NamedTuple):
    """Matrices of bytes that lie side by side in the output.

    `offsets` and `widths` have a row for each sample and a column for each piece.
    """

    origins: Sequence[Any]
    sources: Sequence[int] | int
    """The index in `origins` of each piece's origin."""
    offsets: Array
    widths: Array
    heights: Array
    """The number of rows, which the pieces of a sample share."""
    strides: Array | None = None
    """The distance between each piece's rows, if that is not its width."""


def plan_copy(term: Term, shapes: Array, offsets: Array, last: bool) -> Launch | None:
    """Plan a map stage that only copies contiguous samples or rows, or else return None.

    Such a copy takes little planning and needs no kernel of its own.
    """
    if type(term) is not Read or term.box is not None or term.dtype is BOOL or not shapes.size:
        return None
    dense = dense_strides(shapes, term.dtype.itemsize)
    gaps = (term.strides != dense) & (shapes != 1)
    sizes, heights, strides = dense[:, :1] * shapes[:, :1], np.ones(1, np.int64), None
    if np.count_nonzero(gaps):
        if shapes.shape[1] == 1 or np.count_nonzero(gaps[:, 1:]) or sizes.sum() > _SMALL_BYTES:
            return None
        sizes, heights, strides = dense[:, :1], shapes[:, 0], term.strides[:, :1]
    elif sizes.max() >= 2 * JOB_BYTES:
        return None  # A map stage can share one sample among the threads.
    pieces = Pieces([term.origin], 0, term.offsets[:, None], sizes, heights, strides)
    return plan_pieces(pieces, offsets, last)


def plan_pieces(pieces: Pieces, offsets: Array, last: bool) -> Launch:
    """Plan to write the samples at `offsets`. `last` means that no stage of the pass reads them."""
    widths, (count, each) = pieces.widths, pieces.widths.shape
    ends = widths.cumsum(axis=1)
    strides = widths if pieces.strides is None else pieces.strides
    listed = np.empty((count, each, PIECE_FIELDS), np.int64)
    for i, field in enumerate((pieces.sources, pieces.offsets, ends - widths, widths, strides)):
        listed[:, :, i] = field
    start, table = listed.ctypes.data, np.zeros((count, 7), np.int64)
    addresses = np.arange(start, start + listed.nbytes, listed.strides[0])
    for i, field in enumerate((pieces.heights, each, offsets, ends[:, -1], addresses), 2):
        table[:, i] = field
    sizes = pieces.heights * ends[:, -1]
    if len(samples := sizes.nonzero()[0]) < count:
        table = table[samples]
    if sizes.max() >= 2 * JOB_BYTES:
        # Large samples are split between their rows, or between their pieces if rows are too few.
        table, samples = cut(table, samples, 0, 2, sizes[samples] // JOB_BYTES, 1)
        table, samples = cut(table, samples, 1, 3, ends[samples, -1] // JOB_BYTES, 1)
    kernel = pieces_kernel(bool(last and sizes.sum() >= _STREAMED_BYTES))
    addresses_type = ctypes.c_int64 * len(pieces.origins)

    def call(rows: int, count: int, scratch: int, output: int, *bases: int) -> None:
        # One kernel serves any number of origins, because it takes their addresses as a list.
        held = addresses_type(*bases)
        kernel(rows, count, scratch, output, ctypes.addressof(held))

    return Launch(call, table, samples, pieces.origins, keeps=listed)
