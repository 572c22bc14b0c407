"""Planning a stage that assembles each sample from contiguous pieces of other batches."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.pieces import PIECE_FIELDS, pieces_kernel
from ogive.kernels.stages.launch import JOB_BYTES, STREAMED_BYTES, Launch, cut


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


def plan_pieces(pieces: Pieces, offsets: Array, last: bool) -> Launch:
    """Plan to write the samples at `offsets`. `last` means that no stage of the pass reads them."""
    widths, (count, each) = pieces.widths, pieces.widths.shape
    ends = widths.cumsum(axis=1)
    listed = np.empty((count, each, PIECE_FIELDS), np.int64)
    for i, field in enumerate((pieces.sources, pieces.offsets, ends - widths, widths)):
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
    kernel = pieces_kernel(bool(last and sizes.sum() >= STREAMED_BYTES))
    return Launch(kernel, table, samples, pieces.origins, keeps=listed)
