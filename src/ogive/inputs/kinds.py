"""The kinds of data that a call accepts. Each is a module that opens its data as a `Source`."""

from functools import cache
from typing import Any, Protocol

import numpy as np

from ogive.core.adopt import is_tensor
from ogive.inputs import in_memory
from ogive.inputs.libraries import holds_labelled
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
    from ogive.inputs.dask import arrays as dask_arrays

    return files, dask_arrays, streamed, in_memory


def open_input(data: Any, spec: InputSpec) -> Source:
    if spec.client is not None:
        from ogive.inputs.dask import clients

        clients.check(spec.client)
    elif type(data) is np.ndarray or is_tensor(data):
        return in_memory.open(data, spec)
    if holds_labelled(data):  # Such an object may wrap any of the other kinds.
        from ogive.inputs.labelled import kind as labelled

        return labelled.open(data, spec)
    kind = next(kind for kind in _kinds() if kind.accepts(data))
    if spec.client is not None and not kind.RUNS_ON_CLUSTER:
        raise in_memory.no_cluster(data)
    if spec.indexed and kind is not in_memory:
        raise in_memory.no_positions()
    return kind.open(data, spec)
