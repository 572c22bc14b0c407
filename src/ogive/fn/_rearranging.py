"""Operators that pick or reorder the frames of a sequence, or the samples of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, AxisError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn import _forms as forms
from ogive.fn._arguments import Data, PerSample
from ogive.fn._operands import operand
from ogive.graph import joins, small, subsets, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.stages.terms import walk


def _element_count(arguments: Mapping[str, Any]) -> int:
    return len(forms.integer_list("element_map", arguments["element_map"]))


@operator(outputs=_element_count)
def element_extract(data: Data, /, *, element_map: int | Sequence[int]) -> Data:
    """Take single frames out of each sequence.

    Args:
        data: Sequences, whose first axis is F if they have a layout.
        element_map: The index of each frame to take.

    Returns:
        An output for each index, without the first axis.

    Examples:
        >>> element_extract(np.array([[1, 2], [3, 4], [5, 6]]), element_map=[2, 0])
        (array([5, 6]), array([1, 2]))
    """
    if not (indices := forms.integer_list("element_map", element_map)):
        raise ArgumentError("element_map is empty; give at least one index")
    x = _sequences(data)
    _check_frames(x, "element_map", np.array([indices]))
    if len(indices) > 1:
        # Each output reads the stages below it, which must not run again for each.
        for node in walk(x.term):
            if isinstance(origin := getattr(node, "origin", None), Stage):
                origin.shared = True
    frames, shapes = [], x.shapes.copy()
    shapes[:, 0] = 1
    for index in indices:
        start = np.zeros_like(shapes)
        start[:, 0] = index
        frame = views.with_axes(views.window(x, start, shapes), range(1, x.ndim), x.layout[1:])
        frames.append(small.settled(frame))
    return frames


@operator()
def sequence_rearrange(data: Data, /, *, new_order: PerSample) -> Data:
    """Reorder, repeat or drop the frames of each sequence.

    Args:
        data: Sequences, whose first axis is F if they have a layout.
        new_order: For each frame of the output, the index of the input frame that it takes.

    Examples:
        >>> sequence_rearrange(np.array([[1, 2], [3, 4], [5, 6]]), new_order=[2, 0, 0])
        array([[5, 6],
               [1, 2],
               [1, 2]])
    """
    order, counts = read.ragged_rows("new_order", new_order)
    order = forms.integers("new_order", order)
    refuse(counts == 0, lambda _: "new_order is empty; give at least one index")
    x = _sequences(data)
    _check_frames(x, "new_order", order)
    shapes = x.shapes.copy()
    shapes[:, 0] = counts
    check_growth(shapes, x.shapes)
    if not len(shapes):
        return x
    if counts.min() == order.shape[1] and (values := small.values_of(x)) is not None:
        return small.holding(values[np.arange(len(values))[:, None], order], x, x.layout)
    return joins.reordered(x, order, counts)


def _sequences(data: Data) -> Lazy:
    x = operand(data)
    if not x.ndim or x.layout[:1] not in ("", "F"):
        found = f"layout {x.layout!r}" if x.ndim else "no axes"
        raise LayoutError(f"the input has {found}, but its first axis must be F, the frames")
    return x


def _check_frames(x: Lazy, name: str, indices: Array) -> None:
    wrong = (indices < 0) | (indices >= x.shapes[:, :1])
    refuse(
        wrong,
        lambda i: (
            f"index {indices[i % len(indices), wrong[i].argmax()]} of {name} is out of range for "
            f"{x.shapes[i, 0]} frames"
        ),
        AxisError,
    )


@operator(whole_batch=lambda _: True)
def permute_batch(data: Data, /, *, indices: PerSample) -> Data:
    """Reorder the samples of a batch, so that sample `i` becomes the input's sample `indices[i]`.

    Args:
        data: The samples.
        indices: A list with an index for each sample of the batch, or one index per sample, as
            `batch_permutation` gives. Samples may be repeated or left out.

    Examples:
        >>> from ogive import Batch
        >>> permute_batch(Batch([10, 20, 30]), indices=[2, 0, 0]).numpy()
        array([30, 10, 10])
    """
    if read.varies(indices):
        given = read.each("indices", indices)
    else:
        given = read.constant("indices", indices).ravel()
    rows, run, x = forms.integers("indices", given), current(), operand(data)
    if not run.size:
        return x
    if len(rows) != run.size:
        raise ArgumentError(f"there are {len(rows)} indices for a batch of {run.size} samples")
    refuse(
        (rows < 0) | (rows >= run.size),
        lambda i: f"index {rows[i]} is out of range for a batch of {run.size} samples",
        AxisError,
    )
    if run.names:
        run.names = [run.names[i] for i in rows.tolist()]
    if x.info.rates is None and (values := small.values_of(x)) is not None:
        return small.holding(values[rows], x, x.layout)
    return subsets.taken(x, rows)
