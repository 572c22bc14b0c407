"""Arguments that have a value for each frame of a sequence.

The frames become the samples of a longer batch, so an operator's body need not know of them.
"""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from ogive.core.batch import Batch, ValueInfo
from ogive.core.dtypes import Array
from ogive.core.errors import DataError, LayoutError
from ogive.core.ragged import numbered
from ogive.fn._operands import FRAMES, operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN
from ogive.graph.run import NotYetKnown, current, refuse, running
from ogive.kernels.stages.terms import Read

P = ParamSpec("P")
_owners: ContextVar[Array | None] = ContextVar("owners", default=None)


def frame_owners() -> Array | None:
    """Return the sample that each row comes from while frames are unfolded, and otherwise None."""
    return _owners.get()


def has_frames(value: Any) -> bool:
    return isinstance(value, Lazy) and value.layout.startswith("F")


def per_frame_arguments(*names: str) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Let the arguments `names` of an operator, and its inputs after the first, vary by frame.

    Such a value has a layout that starts with F, and as many frames as the first input or just one.
    An operator without inputs gives a sequence as long as its arguments.
    """

    def declare(lower: Callable[P, Any]) -> Callable[P, Any]:
        @wraps(lower)
        def framed(*inputs: Any, **arguments: Any) -> Any:
            given = {name: arguments[name] for name in names if name in arguments}
            given |= {f"input {i}": x for i, x in enumerate(inputs) if i}
            varying = {name: x for name, x in given.items() if has_frames(x)}
            if varying:
                return by_frame(lower, inputs, arguments, varying)
            result = lower(*inputs, **arguments)
            if not inputs and any(x is UNKNOWN for x in given.values()):
                raise NotYetKnown  # It may turn out to have frames, which adds an axis.
            return result

        return framed

    return declare


def by_frame(
    lower: Callable[..., Any],
    inputs: tuple[Any, ...],
    arguments: dict[str, Any],
    varying: dict[str, Lazy],
) -> Lazy:
    """Call `lower` with a sample for each frame, and return its results as sequences.

    The first input and the values in `varying` are split into frames. Any other value that has one
    row for each sample is repeated for that sample's frames.
    """
    run, sequences, first = current(), list(varying.values()), None
    if inputs and inputs[0] is not None:
        first = _sequence(inputs[0], next(iter(varying)))
        inputs, counts = (first, *inputs[1:]), first.shapes[:, 0]
        sequences.append(first)
    else:
        lengths = np.array([x.shapes[:, 0] for x in sequences])
        counts = np.where((lengths == 0).any(axis=0), 0, lengths.max(axis=0))
    for name, x in varying.items():
        _check_length(name, x.shapes[:, 0], counts)
    owners, frames = numbered(counts)

    def unfolded(x: Any) -> Any:
        if not isinstance(x, Lazy):
            return x
        return _rows(x, owners, frames if any(x is other for other in sequences) else None)

    inputs = tuple(map(unfolded, inputs))
    arguments = {name: unfolded(x) for name, x in arguments.items()}
    of_frames = run.subset(owners)
    of_frames.names = run.names and [run.names[i] for i in owners]
    token = _owners.set(owners)
    try:
        with running(of_frames):
            result = lower(*inputs, **arguments)
            batch = result.batch(fresh=True)
    finally:
        _owners.reset(token)
    shapes = _sequence_shapes(batch._shapes, owners, counts, first)
    return _folded(batch, shapes)


def _sequence(data: Any, name: str) -> Lazy:
    x = operand(data)
    layout = x.layout or FRAMES.get(x.ndim, "")
    if not layout.startswith("F"):
        found = f"layout {x.layout!r}" if x.layout else "no layout"
        raise LayoutError(
            f"{name} has a value for each frame, but the input has {found}; give the input a "
            'layout that starts with F, such as "FHWC"'
        )
    return x._replace(layout=layout)


def _check_length(name: str, lengths: Array, counts: Array) -> None:
    refuse(
        (lengths != counts) & (lengths != 1),
        lambda i: (
            f"{name} has values for {lengths[i]} frames, but the sequence has {counts[i]}; "
            "give one for each frame, or one for all"
        ),
        DataError,
    )


def _rows(x: Lazy, owners: Array, frames: Array | None) -> Lazy:
    """Return a view with one row for each frame: that frame, or without `frames` all its sample."""
    batch = x.batch()
    offsets, strides, shapes = batch._offsets[owners], batch._strides[owners], x.shapes[owners]
    layout = x.layout
    if frames is not None:
        offsets = offsets + frames * strides[:, 0] * (shapes[:, 0] > 1)
        strides, shapes = strides[:, 1:], shapes[:, 1:]
        layout = layout[1:] if layout[1:].strip("*") else ""
    read = Read(x.dtype, batch, offsets, strides)
    return Lazy(read, shapes, layout, info=ValueInfo(x.info.scale), gpu=x.gpu)


def _sequence_shapes(frames: Array, owners: Array, counts: Array, source: Lazy | None) -> Array:
    """Return the shapes of the sequences whose frames have the shapes `frames`.

    A sequence without frames has no result to take a shape from. It keeps the lengths that it has
    in `source`, except along the axes that changed for other sequences, whose lengths it takes.
    """
    shapes = np.zeros((len(counts), 1 + frames.shape[1]), np.int64)
    shapes[:, 0], shapes[:, 1:] = counts, frames.max(axis=0, initial=0)
    if source is not None and source.ndim == shapes.shape[1]:
        kept = (source.shapes[owners, 1:] == frames).all(axis=0)
        np.copyto(shapes[:, 1:], source.shapes[:, 1:], where=kept)
    shapes[owners, 1:] = frames
    unequal = np.zeros(len(counts), bool)
    unequal[owners[(shapes[owners, 1:] != frames).any(axis=1)]] = True
    refuse(
        unequal,
        lambda _: "the arguments give its frames different shapes; all must have the same",
        DataError,
    )
    return shapes


def _folded(frames: Batch, shapes: Array) -> Lazy:
    """Join contiguous frames into sequences of `shapes`, without copying them."""
    values = frames._flat if frames._whole is None else frames._whole.reshape(-1)
    layout = "F" + (frames.layout or "*" * frames.ndim)
    sequences = Batch._packed(values, frames._dtype, shapes, layout)
    sequences._meaning = frames._meaning
    return Lazy.of(sequences, own=True)
