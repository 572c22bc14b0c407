"""Running an operator eagerly, on arrays or batches, outside a graph."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.adopt import is_tensor
from ogive.core.batch import Batch
from ogive.core.devices import on_gpu
from ogive.core.errors import ArgumentError
from ogive.core.samples import as_sample, to_torch
from ogive.graph.layouts import remember_layout, remembered_layout
from ogive.graph.lazy import Lazy, repeated
from ogive.graph.run import NotYetKnown, Run, running

if TYPE_CHECKING:
    from ogive.graph.node import Operator


def _at_once(declared: "Operator", inputs: Sequence[Any], arguments: Mapping[str, Any]) -> Any:
    """Run an operator eagerly. Single arrays give arrays or tensors, and batches give batches."""
    sizes = sorted({len(x) for x in (*inputs, *arguments.values()) if isinstance(x, Batch)})
    run = Run(np.arange(sizes[0] if sizes else 1), operator=declared.name)
    with running(run):
        if len(sizes) > 1:
            raise ArgumentError(f"batches of {sizes[0]} and {sizes[1]} samples do not pair up")
        operands = [Lazy.of(x) if isinstance(x, Batch) else x for x in inputs]
        named = {k: Lazy.of(x) if isinstance(x, Batch) else x for k, x in arguments.items()}
        run.place = gpu_among(operands[: declared.data] or named.values())
        try:
            results = _applied(declared, run, operands, named)
        except NotYetKnown:
            raise ArgumentError("only samples can tell the result's form; give one") from None
        batches: list[Any] = [x.output(run.place) for x in results]
    one = run.size == 1 and not any(isinstance(x, Batch) for x in inputs or arguments.values())
    if one:
        tensors = any(map(is_tensor, inputs))
        batches = [to_torch(batch[0]) if tensors else batch[0] for batch in batches]
        for sample, result in zip(batches, results, strict=True):
            remember_layout(sample, result.layout)
    return batches[0] if len(batches) == 1 else tuple(batches)


def _applied(
    declared: "Operator", run: Run, inputs: list[Any], arguments: Mapping[str, Any]
) -> list[Lazy]:
    """Apply an operator, first trying the layout that an earlier eager call gave its input."""
    if inputs and (layout := remembered_layout(inputs[0])):
        first = repeated(as_sample(inputs[0], "the input"), run.size, run.place)
        with suppress(ArgumentError):  # For example, a spectrogram may be resized as an image.
            return declared.apply(run, [first._replace(layout=layout), *inputs[1:]], arguments)
    return declared.apply(run, inputs, arguments)


def gpu_among(values: Iterable[Any]) -> Any:
    """Return the device of the first value that is on a GPU, or None."""
    for x in values:
        if gpu := x.gpu if isinstance(x, Lazy) else on_gpu(x) and x.device:
            return gpu
    return None
