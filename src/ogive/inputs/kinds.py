"""The kinds of data that a call accepts. Each is a module that opens its data as a `Source`."""

from functools import cache
from typing import Any, Protocol

import numpy as np

from ogive.core.adopt import is_array, is_tensor
from ogive.core.batch import Batch
from ogive.inputs import in_memory
from ogive.inputs.libraries import holds_dask, holds_labelled, is_dask
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec


class InputKind(Protocol):
    RUNS_ON_CLUSTER: bool
    """Whether the workers of a Dask `client` can read it."""

    def accepts(self, data: object) -> bool: ...

    def open(self, data: Any, spec: InputSpec) -> Source: ...


@cache
def _kinds() -> tuple[InputKind, ...]:
    """Return the kinds in the order in which they are tried.

    They are imported late, because they would add a tenth to the first call on an array.
    """
    from ogive.inputs import files, streamed

    return files, streamed, in_memory


def _involves_lazy_arrays(data: Any, spec: InputSpec) -> bool:
    """Tell whether the data is arrays, and they or their companions should not be loaded whole."""
    arrays = list(data.values()) if isinstance(data, dict) else data
    first = arrays[0] if isinstance(arrays, list | tuple) and arrays else arrays
    if not is_array(first) or isinstance(first, str | Batch):
        return False
    return holds_dask(data) or any(
        holds_labelled(x) or holds_dask(x) for x in (spec.weights, spec.by)
    )


def open_input(data: Any, spec: InputSpec) -> Source:
    if spec.client is not None:
        from ogive.inputs.dask import clients

        clients.check(spec.client)
    is_plain = spec.client is None and (type(data) is np.ndarray or is_tensor(data))
    if is_plain and spec.weights is spec.by is None:
        return in_memory.open(data, spec)
    if spec.indexed and is_dask(data):
        raise in_memory.no_positions()
    # Another library's object may wrap any of the other kinds.
    if holds_labelled(data) or _involves_lazy_arrays(data, spec):
        from ogive.inputs.labelled import kind as labelled

        return labelled.open(data, spec)
    kind = in_memory if is_plain else next(kind for kind in _kinds() if kind.accepts(data))
    if spec.client is not None and not kind.RUNS_ON_CLUSTER:
        raise in_memory.no_cluster(data)
    if spec.indexed and kind is not in_memory:
        raise in_memory.no_positions()
    return kind.open(data, spec)
