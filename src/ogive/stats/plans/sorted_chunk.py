"""The values of many groups, sorted by slice, which wait to be counted a few slices at a time."""

from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.inputs.retained import Chunk
from ogive.inputs.store import rows_of
from ogive.kernels.cpu import labelling
from ogive.kernels.paged import Paged
from ogive.stats.plan import Reduction
from ogive.stats.plans.retain import Retain, group_numbers


class SortedChunk(NamedTuple):
    """It covers the slices that there were when it was made. Its tables may be `Spilled`."""

    first: int
    ends: Any
    """Where the values of each slice end."""
    values: Any
    mask: Any
    nodata: float | None

    @classmethod
    def of(cls, block: Block, slices: int) -> Self:
        """Return the values of a block that has `groups`, without those of no group."""
        assert block.groups is not None
        (outer, kept, inner), size = block.values.shape, block.values.size
        # The values are flattened in the order in which they lie in memory.
        across = kept > 1 and abs(block.values.strides[1]) < abs(block.values.strides[2])
        axes = (0, 2, 1) if across else (0, 1, 2)
        own = scratch("slice numbers", size, np.int32)[:size]
        firsts = group_numbers(block).astype(np.int32) * block.groups.step
        offsets = np.arange(block.first, block.first + kept, dtype=np.int32)[:, None]
        shape = [(outer, kept, inner)[axis] for axis in axes]
        np.add(firsts, offsets, out=own.reshape(shape).transpose(axes))
        ends, order = np.zeros(slices, np.int64), scratch("order", size, np.uint32)
        labelling.sort_by_label[dtypes.INT32](own[None, None], 0, ends, order)

        def taken(array: Array) -> Array:
            bits = dtypes.named(f"uint{8 * array.itemsize}")
            flat, out = array.transpose(axes).reshape(1, 1, -1), np.empty(ends[-1], bits.storage)
            labelling.take[bits](flat.view(bits.storage), order[: ends[-1]], out)
            return out.view(array.dtype)

        mask = None if block.mask is None else taken(block.mask)
        return cls(0, ends.astype(np.int32), taken(block.values), mask, block.nodata)

    def kept(self, retain: Retain) -> Self:
        """Return a lasting copy."""
        mask = None if self.mask is None else retain.copy(self.mask)
        return self._replace(
            ends=retain.copy(self.ends), values=retain.copy(self.values), mask=mask
        )

    def as_one_slice(self, places: range | None = None) -> Chunk:
        """Return all its values, or those at some places, as one row."""
        places = places or range(self.values.shape[0])
        mask = None if self.mask is None else rows_of(self.mask, places)[None]
        return Chunk(0, rows_of(self.values, places)[None], mask, self.nodata)

    def count_into(self, slices: range, reduction: Reduction, counters: Paged) -> None:
        """Add the values of some slices to counters that begin with the first of those."""
        if not (slices := range(slices.start, min(slices.stop, self.ends.shape[0]))):
            return
        starts = np.zeros(len(slices) + 1, np.int64)
        ends = rows_of(self.ends, range(max(slices.start - 1, 0), slices.stop))
        starts[-len(ends) :] = ends
        if places := range(starts[0], starts[-1]):
            block = self.as_one_slice(places).block(reduction.dtype)
            counters.add_runs(block, starts - starts[0], reduction.absolute)
