"""Exact quantiles of any number of wide values, by retaining all of them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import BOOL, Array, DType
from ogive.inputs.buffered_companions import are_weights
from ogive.inputs.retained import Chunk
from ogive.inputs.store import Store, rows_of
from ogive.stats.accumulators.base import Accumulator
from ogive.stats.accumulators.placement import Placement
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
        groups = self._reduction.groups
        plan = Retain(self._writable(keep), self._reduction.slices // groups if groups else None)
        # Later passes sum the weights in the order of the chunks, which threads must not change.
        plan.ordered = self._reduction.weighted
        return plan

    def tally(self) -> Chunks:
        return Chunks(list(self._chunks))

    def add(self, tally: Chunks) -> Self:
        return self._with(_chunks=self._chunks + tally.chunks, _mark=self.store.mark)

    def for_levels(self, q: Array, count: int) -> Self:
        return self

    def state(self) -> dict[str, Any]:
        """The chunks are read one at a time, as they are asked for."""
        return {"chunks": (chunk_state(chunk, self._reduction.dtype) for chunk in self._chunks)}

    def shared_state(self) -> dict[str, Any]:
        return {"chunks": []}

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Chunks:
        plan, chunks = self.plan_for_batch(True), state["chunks"]
        return Chunks([plan.kept(chunk_in(saved, self._reduction, placement)) for saved in chunks])

    def regrouped(self, empty: Self, placement: Placement) -> Self:
        """Its chunks have the numbers of their groups, so more groups change nothing."""
        assert placement.keeps_numbers
        return self._with(_reduction=empty._reduction)


def chunk_state(chunk: Chunk, dtype: DType) -> dict[str, Any]:
    """Return a chunk as plain values and arrays, wherever it is kept."""
    state: dict[str, Any] = {
        "first": chunk.first,
        "values": None,
        "mask": None,
        "nodata": chunk.nodata,
    }
    for name in "values", "mask", "weights", "labels":
        if isinstance(table := getattr(chunk, name), DeviceArray):
            state[name] = on_host(table, dtype if name == "values" else BOOL)
        elif table is not None:
            state[name] = rows_of(table, range(table.shape[0]))
    return state


def chunk_in(
    saved: Mapping[str, Any], reduction: Reduction, placement: Placement | None = None
) -> Chunk:
    """Check the result of `chunk_state`, and return the chunk."""
    first, nodata = saved["first"], saved["nodata"]
    values = array_in(saved, "values", reduction.dtype.storage, (None, None))
    mask = None if saved["mask"] is None else array_in(saved, "mask", bool, values.shape)
    slices = reduction.slices if placement is None else placement.step
    require(type(first) is int and 0 <= first <= slices - len(values), "first")
    require(values.size and (nodata is None or isinstance(nodata, int | float)), "a chunk")
    weights = labels = None
    if reduction.weighted:
        weights = _companion_in(saved, "weights", ("f4", "f8"), values)
        require(are_weights(weights), "weights")
    if placement is not None:
        labels = _companion_in(saved, "labels", ("i1", "i2", "i4"), values)
        require(labels.min() >= -1 and labels.max() < len(placement.groups), "labels")
        numbers = np.append(placement.groups, -1).astype(np.min_scalar_type(-reduction.groups))
        labels = numbers[labels]
    return Chunk(first, values, mask, nodata, weights, labels)


def _companion_in(
    saved: Mapping[str, Any], key: str, dtypes: tuple[str, ...], values: Array
) -> Array:
    """Return a table that has one of `dtypes`, and broadcasts to the values."""
    table = saved[key]
    dtype = np.dtype(table.dtype if isinstance(table, np.ndarray) else table["dtype"]).str[1:]
    require(dtype in dtypes, key)
    found = array_in(saved, key, dtype, (None, None))
    require(all(own in (1, size) for own, size in zip(found.shape, values.shape, strict=True)), key)
    return found
