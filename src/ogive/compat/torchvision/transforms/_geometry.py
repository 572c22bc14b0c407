"""The base of the transforms that move pixels, and with them masks and boxes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ogive.compat.torchvision._roles import Role
from ogive.compat.torchvision.transforms._base import Transform
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, LayoutError
from ogive.fn import _arguments as read
from ogive.graph import small, views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import saturated
from ogive.graph.run import MOST_VALUES, refuse
from ogive.kernels.stages.terms import Read


class Motion(NamedTuple):
    """Where a transform takes each sample's points (x, y): to `matrices @ point + shifts`."""

    matrices: Array
    shifts: Array
    sizes: Array
    """The (height, width) of the result."""
    clamps: bool = True
    """Whether boxes may leave the result, and are then clamped to it."""

    @staticmethod
    def along_axes(factors: Any, shifts: Any, sizes: Array, clamps: bool = True) -> "Motion":
        """Return a motion without rotation. All arguments are in the order (y, x)."""
        factors, shifts = (np.broadcast_to(x, sizes.shape)[:, ::-1] for x in (factors, shifts))
        return Motion(factors[:, None] * np.eye(2), shifts, sizes, clamps)


class Geometric(Transform):
    """A transform that moves images, masks and boxes alike."""

    _kinds = ("image", "palette", "mask", "boxes")

    def _moved(self, x: Lazy, kind: str, parameters: Any) -> Lazy:
        """Transform images, palette images or masks, as `kind` says."""
        raise NotImplementedError

    def _motion(self, sizes: Array, parameters: Any) -> Motion:
        """Return how points move in images of `sizes`."""
        raise NotImplementedError

    def _image(self, x: Lazy, parameters: Any) -> Lazy:
        return self._moved(x, "image", parameters)

    def _palette(self, x: Lazy, parameters: Any) -> Lazy:
        return self._moved(x, "palette", parameters)

    def _mask(self, x: Lazy, parameters: Any) -> Lazy:
        return self._moved(x, "mask", parameters)

    @read.ignore_float_errors
    def _boxes(self, x: Lazy, canvas: Array, role: Role, parameters: Any) -> list[Lazy]:
        if x.ndim != 2:
            raise LayoutError(f"boxes must have shape (N, 4), but these have {x.ndim} axes")
        refuse(
            (x.shapes[:, 1] != 4) & (x.shapes[:, 0] > 0),
            lambda i: f"boxes must have shape (N, 4), not {x.shape(i)}",
            DataError,
        )
        motion = self._motion(canvas, parameters)
        if not len(canvas):
            return [x, small.holding(motion.sizes)]
        rows, lengths = read.ragged_rows("the boxes", x, finite=False)
        boxes = rows[np.arange(rows.shape[1]) < lengths[:, None]].reshape(-1, 4).astype(np.float64)
        boxes = _moved_boxes(boxes, np.repeat(np.arange(len(canvas)), lengths // 4), motion, role)
        if x.dtype.kind != "f":
            boxes = np.trunc(boxes.round(6))
        values = saturated(boxes, x.dtype).reshape(-1).view(np.uint8)
        batch = Batch._packed(values, x.dtype, x.shapes, x.layout)
        return [Lazy.of(batch, own=True), small.holding(motion.sizes)]


def _moved_boxes(boxes: Array, samples: Array, motion: Motion, role: Role) -> Array:
    """Return the upright boxes around the moved `boxes`, each of which is in one of `samples`."""
    first, second, form = boxes[:, :2], boxes[:, 2:], role.format.name
    if form not in ("XYXY", "XYWH", "CXCYWH"):
        raise ArgumentError(f"the box format {form} is not supported; give XYXY, XYWH or CXCYWH")
    sides = second - first if form == "XYXY" else second
    centres = first if form == "CXCYWH" else first + sides / 2
    matrices = motion.matrices[samples]
    centres = np.vecdot(matrices, centres[:, None]) + motion.shifts[samples]
    sides = np.vecdot(np.abs(matrices), sides[:, None])
    low, high = centres - sides / 2, centres + sides / 2
    if motion.clamps and role.clamped:
        low, high = np.clip([low, high], 0, motion.sizes[samples, ::-1])
    first = (low + high) / 2 if form == "CXCYWH" else low
    return np.hstack([first, high if form == "XYXY" else high - low])


def in_axes(x: Lazy, pairs: Any, others: Any = 0) -> Array:
    """Return a column for each axis of `x`: `pairs` for H and W, and `others` for the rest."""
    first, columns = x.layout.index("H"), np.empty_like(x.shapes)
    columns[:] = others
    columns[:, first : first + 2] = pairs
    return columns


def in_memory_order(x: Lazy, change: Callable[[Lazy], Lazy]) -> Lazy:
    """Apply `change` to a CHW view of HWC memory, such as `ToImage` gives, without a copy first."""
    term = x.term
    if (
        x.layout == "CHW"
        and isinstance(term, Read)
        and (term.strides[:, 0] == x.dtype.itemsize).all()
    ):
        return views.transposed(change(views.transposed(x, [1, 2, 0], "HWC")), [2, 0, 1], "CHW")
    return change(x)


def whole_numbers(name: str, value: Any, counts: list[int], least: int) -> tuple[int, ...]:
    """Return an argument that is a length in pixels, or one of `counts` of them."""
    numbers = read.rows(name, read.constant(name, value), counts)[0]
    if ((numbers < least) | (numbers >= MOST_VALUES) | (numbers % 1 != 0)).any():
        raise ArgumentError(
            f"{name} must be whole numbers from {least:,} to {MOST_VALUES - 1:,}, not {value}"
        )
    return tuple(map(int, numbers))


def size_of(size: Any) -> tuple[int, int]:
    """Return a `size` as (height, width)."""
    numbers = whole_numbers("size", size, [1, 2], 1)
    return numbers[0], numbers[-1]


def range_of(name: str, value: Any, least: float = -np.inf) -> tuple[float, float]:
    """Return an argument that is the two ends of a range."""
    low, high = read.rows(name, read.constant(name, value), [2])[0].tolist()
    if min(low, high) < least:
        raise ArgumentError(f"{name} must be at least {least:g}, not {value}")
    return low, high
