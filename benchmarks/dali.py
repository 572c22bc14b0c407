"""Running one graph in ogive and in DALI, on the CPU, a batch to a call."""

from collections.abc import Callable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
from nvidia import dali

import ogive as og
from benchmarks.timing import THREADS, Call

Graph = Callable[..., Any]
"""Takes the module `fn`, and a node for each input."""
_TYPES = {"float32": "FLOAT", "float16": "FLOAT16", "uint8": "UINT8"}


class _Spelt:
    """DALI's `fn`, taking ogive's spelling of dtypes and filters."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return dali.math if name == "math" else _Spelt(getattr(self._inner, name))

    def __call__(self, *inputs: Any, **arguments: Any) -> Any:
        if "dtype" in arguments:
            arguments["dtype"] = getattr(dali.types, _TYPES[arguments["dtype"]])
        if "interp_type" in arguments:
            arguments["interp_type"] = getattr(
                dali.types, f"INTERP_{arguments['interp_type'].upper()}"
            )
        return self._inner(*inputs, **arguments)


Inputs = Mapping[str, tuple[Any, str]]
"""Each one's batch and layout."""


def _defined(graph: Graph, inputs: Inputs, fn: Any) -> Any:
    nodes = {
        name: fn.external_source(cycle([data]), layout=layout or None, no_copy=True)
        for name, (data, layout) in inputs.items()
    }
    return graph(fn, **nodes)


def dali_only(graph: Graph, inputs: Inputs, size: int) -> Call:
    pipeline = dali.Pipeline(size, THREADS, None, 0, False, 1, False, exec_dynamic=False)
    with pipeline:
        outputs = _defined(graph, inputs, _Spelt(dali.fn))
        pipeline.set_outputs(*(outputs if isinstance(outputs, tuple) else [outputs]))
    pipeline.build()
    return pipeline.run


def both(graph: Graph, inputs: Inputs, size: int) -> tuple[Call, Call]:
    """Return what runs a batch in each.

    Neither copies its inputs. Neither works ahead, which would slow whatever is timed next.
    """
    ours = og.pipeline_def(_defined, batch_size=size, threads=THREADS, prefetch=0)
    return ours(graph, inputs, og.fn).run, dali_only(graph, inputs, size)


def endless(run: Call) -> Call:
    """Go on into the next epoch, as DALI does."""

    def call() -> Any:
        try:
            return run()
        except StopIteration:
            return run()

    return call


def agrees(theirs: Call, tolerance: float | None) -> Callable[[Any], None]:
    """Return a check that the first outputs differ by at most `tolerance`; None compares shapes."""

    def check(outputs: Any) -> None:
        expected = theirs()[0]
        for i, own in enumerate(outputs[0]):
            other = expected.at(i)
            assert (own.shape, own.dtype) == (other.shape, other.dtype)
            if tolerance is not None:
                assert np.abs(own.astype(np.float64) - other).max() <= tolerance

    return check
