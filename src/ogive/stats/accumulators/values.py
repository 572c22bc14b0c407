"""Exact quantiles of any number of wide values, by retaining all of them."""

from collections.abc import Mapping
from typing import Any, Self

from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import BOOL, DType
from ogive.inputs.retained import Chunk
from ogive.inputs.store import Store, rows_of
from ogive.stats.accumulators.base import Accumulator
from ogive.stats.accumulators.saved import array_in, require
from ogive.stats.plan import Reduction
from ogive.stats.plans.retain import Chunks, Retain, on_host


class ValuesAccumulator(Accumulator):
    """It gives no output itself. Further passes over its chunks find the quantiles."""

    name = "values"
    store: Store

    def __init__(self, reduction: Reduction, store: Store) -> None:
        self.plan = Retain(None)
        self._reduction, self.store = reduction, store
        self._chunks: list[Chunk] = []

    def plan_for_batch(self, keep: bool) -> Retain:
        return Retain(self._writable(keep))

    def tally(self) -> Chunks:
        return Chunks(list(self._chunks))

    def add(self, tally: Chunks) -> Self:
        return self._with(_chunks=self._chunks + tally.chunks, _mark=self.store.mark)

    def state(self) -> dict[str, Any]:
        """The chunks are read one at a time, as they are asked for."""
        return {"chunks": (chunk_state(chunk, self._reduction.dtype) for chunk in self._chunks)}

    def shared_state(self) -> dict[str, Any]:
        return {"chunks": []}

    def load(self, state: Mapping[str, Any]) -> Chunks:
        plan = self.plan_for_batch(True)
        return Chunks([plan.kept(chunk_in(saved, self._reduction)) for saved in state["chunks"]])


def chunk_state(chunk: Chunk, dtype: DType) -> dict[str, Any]:
    """Return a chunk as plain values and arrays, wherever it is kept."""
    if isinstance(chunk.values, DeviceArray):
        mask = chunk.mask and on_host(chunk.mask, BOOL)
        return chunk._replace(values=on_host(chunk.values, dtype), mask=mask)._asdict()
    rows = range(chunk.values.shape[0])
    mask = None if chunk.mask is None else rows_of(chunk.mask, rows)
    return chunk._replace(values=rows_of(chunk.values, rows), mask=mask)._asdict()


def chunk_in(saved: Mapping[str, Any], reduction: Reduction) -> Chunk:
    """Check the result of `chunk_state`, and return the chunk."""
    first, nodata = saved["first"], saved["nodata"]
    values = array_in(saved, "values", reduction.dtype.storage, (None, None))
    mask = None if saved["mask"] is None else array_in(saved, "mask", bool, values.shape)
    require(type(first) is int and 0 <= first <= reduction.slices - len(values), "first")
    require(values.size and (nodata is None or isinstance(nodata, int | float)), "a chunk")
    return Chunk(first, values, mask, nodata)
