"""Reading and checking ragged batches of boxes and labels, as one array for the whole batch."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.core.ragged import sizes_of
from ogive.fn._arguments import Data, shown, single
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import current, refuse

P = ParamSpec("P")
_SLACK = 0.01
"""How far a relative box may leave its image, as rounding and annotations often make it do."""


class Boxes(NamedTuple):
    """The boxes of all samples, back to back."""

    values: Array
    """A float32 row for each box: its start along each axis, then its end or its extent."""
    counts: Array
    """The number of boxes in each sample."""
    source: Lazy

    @property
    def firsts(self) -> Array:
        """The row of each sample's first box, then the number of rows."""
        return np.concatenate([[0], self.counts.cumsum()])

    def corners(self, extents: bool) -> Array:
        """Return a float64 copy with starts and ends, given whether the boxes hold extents."""
        corners, ndim = self.values.astype(np.float64), self.values.shape[1] // 2
        if extents:
            corners[:, ndim:] += corners[:, :ndim]
        return corners

    def spread(self, values: Array) -> Array:
        """Repeat each sample's row for each of its boxes. A single row is left to broadcast."""
        return values if len(values) == 1 else values.repeat(self.counts, axis=0)

    def replaced(self, values: Array) -> Lazy:
        """Return a batch of new `values` in the shapes of the input."""
        return packed(values, self.source.shapes, self.source.layout)


def with_optional_labels(
    outputs: Callable[[Mapping[str, Any]], int],
) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Declare an operator that has one more output if it is given labels as its second input."""

    def declare(lower: Callable[P, Any]) -> Callable[P, Any]:
        plain = operator(outputs=outputs)(lower)
        labelled = operator(outputs=lambda given: outputs(given) + 1)(lower)

        @wraps(lower)
        def call(*inputs: Any, **arguments: Any) -> Any:
            has_labels = len(inputs) > 1 and inputs[1] is not None
            return (labelled if has_labels else plain)(*inputs, **arguments)

        return call

    return declare


def packed(values: Array, shapes: Array, layout: str = "") -> Lazy:
    """Return a batch of `shapes` whose samples lie back to back in the new array `values`."""
    return Lazy.of(Batch._packed(values.ravel(), dtypes.of(values.dtype), shapes, layout), own=True)


def packed_rows(values: Array, counts: Array) -> Lazy:
    """Return a batch in which each sample has the next `counts` rows of `values`."""
    shapes = np.empty((len(counts), values.ndim), np.int64)
    shapes[:, 0], shapes[:, 1:] = counts, values.shape[1:]
    return packed(values, shapes)


def _joined(x: Lazy) -> Array:
    """Return the values of all samples as one flat array, which may be the input's memory."""
    if not len(x.shapes):
        return np.zeros(0, x.dtype.numpy)
    batch = x.batch()
    whole = batch._flat if batch._whole is None else batch._whole
    return np.concatenate(list(batch), axis=None) if whole is None else np.ravel(whole)


def column_order(layout: Any, ndim: int) -> tuple[list[int], bool]:
    """Return the columns of a `bbox_layout` in the usual order, and whether it has extents."""
    for extents, letters in enumerate(("XYZ", "WHD")):
        usual = "xyz"[:ndim] + letters[:ndim]
        if isinstance(layout, str) and sorted(layout) == sorted(usual):
            return [layout.index(letter) for letter in usual], bool(extents)
    start = "xyz"[:ndim]
    raise ArgumentError(
        f"bbox_layout must be {start + start.upper()!r} or {start + 'WHD'[:ndim]!r}, "
        f"in any order, not {layout!r}"
    )


def in_layout(corners: Array, order: list[int], extents: bool) -> Array:
    """Return starts and ends as float32 boxes in the layout that `column_order` described."""
    if extents:
        starts, ends = np.hsplit(corners, 2)
        corners = np.hstack([starts, ends - starts])
    return corners.astype(np.float32).take(np.argsort(order), axis=1)


def boxes_of(data: Data, extents: bool, relative: bool, order: list[int] | None = None) -> Boxes:
    """Return checked boxes, with their columns in `order`.

    A box ends with its extents if `extents`, and must lie within the unit square if `relative`.
    """
    x, width = operand(data, on_host=True), len(order) if order else 4
    sizes, ndim = sizes_of(x.shapes), width // 2
    wrong = x.shapes[:, -1] != width if x.ndim > 1 else sizes % width != 0
    refuse(
        wrong & (sizes > 0),
        lambda i: f"the boxes have shape {x.shape(i)}; give a row of {width} numbers for each box",
        DataError,
    )
    given = _joined(x).reshape(-1, width)
    values = np.ascontiguousarray(given.take(order, axis=1) if order else given, np.float32)
    boxes = Boxes(values, sizes // width, x)
    # NumPy is several times faster along long rows than along rows of two or three numbers.
    columns = np.ascontiguousarray(values.T)
    starts, rest = columns[:ndim], columns[ndim:]
    ends = starts + rest if extents else rest

    def require(sound: Array, fault: str) -> None:
        if np.count_nonzero(sound) < sound.size:
            row, firsts = int(sound.all(axis=0).argmin()), boxes.firsts
            sample = int(firsts.searchsorted(row, "right")) - 1
            raise DataError(
                f"{current().sample(sample)}: box {row - firsts[sample]}, "
                f"{shown(given[row].astype(float).round(6))}, {fault}"
            )

    require(np.isfinite(columns), "is not finite; remove it")
    require(starts <= ends, "ends before it starts; check whether boxes hold ends or extents")
    if relative:
        inside = (starts >= -_SLACK) & (ends <= 1 + _SLACK)
        require(inside, "is outside the range 0 to 1; divide pixels by the image's size, and clip")
    return boxes


def labels_of(data: Data, boxes: Boxes) -> Array:
    """Return the labels of all samples, with one or one row for each box."""
    x = operand(data, on_host=True)
    if x.dtype.kind not in "iu" and x.shapes.all(axis=1).any():
        raise DTypeError(f"the labels are {x.dtype}, but must be integers; cast them to int32")
    counts = x.shapes[:, 0] if x.ndim else np.ones_like(boxes.counts)
    refuse(
        counts != boxes.counts,
        lambda i: (
            f"there are {counts[i]} labels for {boxes.counts[i]} boxes; give one for each box"
        ),
        DataError,
    )
    row = x.shape(int(counts.argmax()))[1:] if len(counts) else (1,) * (x.ndim - 1)
    refuse(
        (x.shapes[:, 1:] != np.array(row)) & (counts > 0)[:, None],
        lambda i: f"the labels have shape {x.shape(i)}; give every box labels of shape {row}",
        DataError,
    )
    return _joined(x).reshape(len(boxes.values), *row)


def pixels(name: str, sizes: Array) -> Array:
    """Check an argument's rows of sizes in pixels, and return an int64 row for each sample."""
    refuse(
        (single(name, sizes) < 1) | (sizes % 1 != 0),
        lambda i: f"{name} must be positive whole numbers, not {shown(sizes[i])}",
    )
    return np.full((current().size, sizes.shape[1]), sizes, np.int64)
