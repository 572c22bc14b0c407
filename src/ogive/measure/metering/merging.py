"""Taking a reducer's data out as plain values and arrays, and adding such a dump to another."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ogive.core import dtypes
from ogive.core.errors import DataError
from ogive.inputs.batch_buffer import Schema, pooled
from ogive.inputs.source import unlike_shapes
from ogive.measure.metering.reducer import StreamingReducer
from ogive.measure.metering.refusals import check_mergeable
from ogive.measure.metering.state import ReducerState, check_widening
from ogive.stats.accumulators.saved import labels_in, require, saved_label
from ogive.stats.accumulators.tails import TailsAccumulator
from ogive.stats.accumulators.values import ValuesAccumulator

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names
    from ogive.measure.metering.file_schema import FileSchema

Dump = Mapping[str, Any]


def dump_of(reducer: StreamingReducer, shared: bool = False) -> Dump | None:
    """Return all that was kept, or only the part that ranks share."""
    if (state := reducer.state) is None:
        return None
    kept = {x.name: x.shared_state() if shared else x.state() for x in state.current()}
    dtype, shape = state.schema[:2]
    dump: dict[str, Any] = {"dtype": dtype.name, "shape": shape, "kept": kept}
    if reducer.names is not None:
        dump["names"] = reducer.names.state()
    if reducer.files is not None:
        dump["files"] = reducer.files.state()
    if state.schema.weighted:
        dump["weighted"] = True
    if state.grouping:
        dump["groups"] = list(map(saved_label, state.grouping.labels))
        dump["group_names"] = list(reducer.group_names)
    return dump


def absorb(reducer: StreamingReducer, dump: Dump) -> None:
    """Add the dump of a reducer with the same settings. It may be damaged."""
    schema, kept = _schema_in(dump), dump["kept"]
    state = reducer.state or reducer.empty_state(schema, TailsAccumulator.name in kept)
    if state.schema.shape != schema.shape:
        raise unlike_shapes("the other meter", schema.shape, "this one", state.schema.shape)
    check_mergeable(state.schema, schema)
    files = _files_with(reducer, dump.get("files"), schema.shape)
    names = _names_with(reducer, dump.get("names"), schema.shape)
    group_names = tuple(dump.get("group_names", ()))
    require(all(type(name) is str for name in group_names), "group_names")
    state = _widened_for(state, schema)
    kinds = {*kept, *(each.name for each in state.accumulators)}
    if {TailsAccumulator.name, ValuesAccumulator.name} <= kinds:
        raise DataError(
            "one meter has the memory for the tails of max_count and the other keeps every "
            "value; give both the same memory"
        )
    with reducer.undoing(state):
        if state.buffered and state.allowed < math.inf:
            reducer.state = state = state.flushed()
        state, placement = state.compacted(), None
        if state.grouping:
            grouping, placement = state.grouping.with_labels(labels_in(dump["groups"]))
            state = state._replace(grouping=grouping).grown()
        tallies = [each.load(kept[each.name], placement) for each in state.accumulators]
        reducer.state = state.with_tallies(tallies)
    reducer.names, reducer.group_names = names, reducer.group_names or group_names
    reducer.files = files


def _schema_in(dump: Dump) -> Schema:
    shape, weighted = tuple(dump["shape"]), dump.get("weighted", False)
    require(all(type(size) is int and size > 0 for size in shape), "the shape")
    require(type(weighted) is bool, "weighted")
    dtype = dtypes.named(dump["dtype"])
    return Schema(dtype, shape, shape, len(shape) > 0, weighted, "groups" in dump)


def _widened_for(state: ReducerState, other: Schema) -> ReducerState:
    own, name = state.schema, "the other meter"
    common = own._replace(dtype=pooled(own.dtype, other.dtype, name))
    if other.dtype is not common.dtype:
        check_widening(other, common, state.retention.request, "this meter")
    return state.widened(common, name)


def _files_with(
    reducer: StreamingReducer, saved: Any, shape: tuple[int, ...]
) -> "FileSchema | None":
    """Return what a reducer knows of its files once it has absorbed a dump."""
    if saved is None and reducer.files is None:
        return None
    from ogive.measure.metering.file_schema import FileSchema, check_same_unit

    other = None if saved is None else FileSchema.of_state(saved, math.prod(shape))
    if reducer.state:
        check_same_unit(reducer.files, bool(other and other.unit), "the other meter's data")
    return reducer.files.merged(other) if reducer.files and other else reducer.files or other


def _names_with(reducer: StreamingReducer, saved: Any, shape: tuple[int, ...]) -> "Names | None":
    """Return the names of a reducer's results once it has absorbed those of a dump."""
    if saved is None:
        return reducer.names
    from ogive.inputs.labelled.names import Names

    other = Names.of_state(saved, shape)
    return reducer.names.merged(other, bool(reducer.axes.names)) if reducer.names else other
