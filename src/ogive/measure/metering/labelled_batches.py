"""Adding frames, xarray's objects and lazy arrays to a reducer."""

from typing import Any

import numpy as np

from ogive.core.adopt import Adopted
from ogive.core.companions import Companions, Labels
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.inputs.labelled import kind
from ogive.inputs.labelled.lazy_source import LazyArrays
from ogive.inputs.labelled.pooling import Pooling
from ogive.inputs.spec import InputSpec
from ogive.measure.metering.reducer import StreamingReducer
from ogive.measure.metering.refusals import matched


def add_labelled(reducer: StreamingReducer, batch: Any, where: Any, weights: Any, by: Any) -> None:
    if weights is None and reducer.state and reducer.state.schema.weighted:
        weights = np.ones((), np.float32)
    pooling, request = Pooling(reducer.axes, names=reducer.names), reducer.request
    arrays = kind.arrays_in(batch, pooling, where, weights, by)
    if not kind.must_stream(arrays, request.memory):
        reducer.add(*kind.loaded_entries(arrays))
    elif reducer.equal_samples:
        raise ArgumentError(
            argument("equal_samples")
            + " makes a meter load each batch, but this one takes over a quarter of "
            + argument("memory", request.memory)
            + "; give more, or give the arrays to summarize, which reads them in parts"
        )
    else:
        spec = InputSpec(nodata=request.nodata, memory=request.memory)
        _add_lazy(reducer, LazyArrays(arrays, reducer.axes, spec))
    if reducer.state:
        reducer.names = pooling.names
        reducer.group_names = reducer.group_names or pooling.group_names


def _add_lazy(reducer: StreamingReducer, source: LazyArrays) -> None:
    """Count arrays that are too large to load in one scan, which can then fail as a whole."""
    # A batch like them, which takes no memory, is checked against the earlier data.
    zero = np.zeros((), source.dtype.storage)
    like = Adopted(np.broadcast_to(zero, source.first_shape), source.dtype)
    own = Companions(
        None, zero if source.weighted else None, Labels(zero) if source.grouped else None
    )
    state = reducer.state_for([("the batch", like)], [own])
    matched([own], state.schema)
    source.widen(state.schema.dtype)
    if state.buffered:
        with reducer.undoing(state):
            reducer.state = state = state.flushed()
    reducer.scan(state, source)
