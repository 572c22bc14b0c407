"""Adding files to a reducer, in one streamed scan that succeeds or fails as a whole."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.companions import Companions, Labels
from ogive.core.dtypes import DType
from ogive.core.errors import DTypeError
from ogive.core.messages import alternatives
from ogive.executors import threads
from ogive.executors.driver import Advance, no_progress
from ogive.inputs.batch_buffer import Schema
from ogive.inputs.depth import Depth
from ogive.inputs.files import Files, listed
from ogive.inputs.labelled.names import Names
from ogive.inputs.source import Restart, unlike_shapes
from ogive.inputs.spec import InputSpec
from ogive.measure.metering import refusals
from ogive.measure.metering.file_schema import FileSchema, check_same_unit
from ogive.measure.metering.reducer import StreamingReducer
from ogive.measure.metering.state import ReducerState
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, alike, catalog_of
from ogive.stats import planner
from ogive.stats.plan import Plan

_ONE = np.ones((), np.float32)


class TooNarrowError(DTypeError):
    """Later files need a dtype or a scale to which the meter's tallies cannot be converted."""

    depth: Depth
    """One in which all the files could be counted."""


def add_files(
    reducer: StreamingReducer,
    data: Any,
    spec: InputSpec,
    advance: Advance = no_progress,
    least: Depth | None = None,
) -> None:
    """Count paths or a `Dataset`. `spec` has their mask, weights and labels.

    The first files are counted in a dtype that holds `least` too, to leave room for later ones.
    """
    request, earlier = reducer.request, reducer.files
    spec = spec.replace(
        equal_samples=reducer.equal_samples, nodata=request.nodata, memory=request.memory
    )
    if spec.weights is None and reducer.state and reducer.state.schema.weighted:
        spec = spec if spec.equal_samples else spec.replace(weights=_ONE)
    catalog = catalog_of(data if isinstance(data, Dataset) else alike(listed(data, spec)))
    if reducer.state:
        check_same_unit(earlier, catalog.unit, catalog.samples[0].name)
        catalog = _with_known_columns(catalog, reducer)
    source = Files(Dataset(catalog), spec, _axes_for(reducer.axes, catalog))
    if earlier:
        earlier.check_fits(_schema_of(source, catalog))
    names = _names_with(reducer, source, catalog)
    if depth := (_depth_of(reducer, source) if reducer.state else least):
        source.follow(depth)
    state = _scanned(reducer, source, advance)
    own = _schema_of(source, catalog)._replace(labels=source.labels)
    if earlier:
        read = {sample.path for sample in catalog.samples}
        skipped = tuple(sorted({*own.skipped, *(x for x in earlier.skipped if x not in read)}))
        own = earlier._replace(full_scale=own.full_scale, skipped=skipped)
    group_names = reducer.group_names or source.group_names
    vars(reducer).update(state=state, files=own, names=names, group_names=group_names)


def _axes_for(axes: Axes, catalog: Catalog) -> Axes:
    """Return a meter's axes for files. Any names that `per` gave are letters of their layout."""
    return Axes.parse(None, axes.names or axes.named, axes.layout, catalog.layout)


def _schema_of(source: Files, catalog: Catalog) -> FileSchema:
    first: Any = source.samples[0]
    sound = catalog.samples[0]
    audio = (sound.rate, sound.shape[-1]) if sound.rate and sound.shape else None
    columns = first.channels if catalog.tables else None
    _, full_scale, name = source.depth
    return FileSchema(
        catalog.kind, name, catalog.unit, full_scale, None, columns, audio, source.skipped
    )


def _with_known_columns(catalog: Catalog, reducer: StreamingReducer) -> Catalog:
    """Arrange tables as one call would have, if it had read the earlier tables or frames too."""
    assert reducer.state is not None
    known: Sequence[Any] | None = reducer.files and reducer.files.columns
    if not known and reducer.names and reducer.names.is_table:
        known = reducer.names.labels
    if not (known and catalog.tables):
        return catalog
    places, before = {name: place for place, name in enumerate(known)}, reducer.state.schema.dtype

    def place(column: Any) -> int:
        return places.get(column.name + column.positions[0], len(places))

    tables = []
    for table in catalog.tables:
        # A blank column that was not measured before held text there.
        columns = sorted((x for x in table.columns if x.dtype or place(x) < len(places)), key=place)
        dtype = table.dtype
        if before.kind == "f":
            dtype = dtypes.of(np.result_type(before.storage, dtype.storage))
        tables.append(table.with_columns(columns, dtype))
    return replace(catalog, samples=tuple(tables))


def _names_with(reducer: StreamingReducer, source: Files, catalog: Catalog) -> Names | None:
    """Return the names of the results. Those of tables let later frames be arranged to match."""
    if not (catalog.tables and (labels := source.labels)):
        return reducer.names
    names = Names(("N", "C"), (False, True), (labels,), True, {})
    return reducer.names.merged(names, True) if reducer.names else names


def _depth_of(reducer: StreamingReducer, source: Files) -> Depth:
    """Return the depth of the data so far. Arrays have the full scale of their dtype."""
    assert reducer.state is not None
    dtype, files = reducer.state.schema.dtype, reducer.files
    if files is None and dtype is source.dtype:
        return source.depth
    whole = (1 << 8 * dtype.itemsize) - 1 if dtype.kind == "u" else None
    if files is None:
        return Depth(dtype, whole, "the data before it")
    return Depth(dtype, files.full_scale, files.first)


def _scanned(reducer: StreamingReducer, source: Files, advance: Advance) -> ReducerState:
    """Return the state with the files, which are read again if one breaks or is wider."""
    while True:
        state = _state_for(reducer, source)
        try:
            with reducer.undoing(state):
                return _scanned_once(reducer.with_labels_of(state, source), source, advance)
        except Restart:
            source.restarted()


def _state_for(reducer: StreamingReducer, source: Files) -> ReducerState:
    weighted = source.weighted or source.equal_samples
    if (state := reducer.state) is None:
        across = math.prod(source.shape) > 1 and source.keepdims_shape[-1] > 1
        shapes = source.shape, source.keepdims_shape
        return reducer.empty_state(Schema(source.dtype, *shapes, across, weighted, source.grouped))
    if source.shape != state.schema.shape:
        name = source.samples[0].name
        raise unlike_shapes(name, source.shape, "the data before it", state.schema.shape)
    has = Companions(None, _ONE if weighted else None, Labels(_ONE) if source.grouped else None)
    refusals.matched([has], state.schema)
    if state.buffered:
        with reducer.undoing(state):
            reducer.state = state = state.flushed()
    if reducer.files and source.scale != reducer.files.scale:
        raise _too_narrow(source, state.schema.dtype)
    try:
        return state.widened(state.schema._replace(dtype=source.dtype), source.depth.name)
    except DTypeError:
        raise _too_narrow(source, state.schema.dtype) from None


def _too_narrow(source: Files, before: DType) -> TooNarrowError:
    error = TooNarrowError(
        f"the files need {source.dtype}, but what was kept of the {before} data before them "
        "cannot be converted; "
        + alternatives(
            "give the widest files first, or all in one update", "measure all into a new state"
        )
    )
    error.depth = source.depth
    return error


def _scanned_once(state: ReducerState, source: Files, advance: Advance) -> ReducerState:
    state, request = state.compacted().grown(), state.retention.request
    source.groups = state.grouping.tallied if state.grouping else None

    def scan(plans: list[Plan[Any]], advance: Advance = no_progress) -> list[Any]:
        plans = list(map(state.grouping.wrapped, plans)) if state.grouping else plans
        return threads.scan(plans, source, request, advance=advance)

    plans = [each.plan_for_batch(True) for each in state.accumulators]
    if source.equal_samples:
        from ogive.stats.plans.equal_samples import Scaled, WeighSamples

        weigh = WeighSamples(planner.reduction_of(source, request), plans[0])
        (weights,) = scan([weigh])
        divisors = weights.divisors()
        plans = [Scaled(plan, divisors) for plan in plans]
    return state.with_tallies(scan(plans, advance))
