"""The same box of many samples, copied into one array."""

from collections.abc import Sequence

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import Adopted
from ogive.core.axes import Axes
from ogive.core.block import canonical
from ogive.core.boxes import Box, box_at, shape_of
from ogive.core.companions import NO_COMPANIONS
from ogive.core.dtypes import DType
from ogive.core.spans import Span
from ogive.inputs.arrays import Arrays
from ogive.inputs.slabs import equal_to


class Stack:
    """Threads may fill different parts of it at once."""

    def __init__(self, samples: int, box: Box, order: Sequence[int], dtype: DType) -> None:
        """`order` lists a sample's axes as its file stores them, so that no copy transposes."""
        self._box, self._order, self._dtype = box, order, dtype
        shape = samples, *(shape_of(box)[axis] for axis in order)
        self._values = np.empty(shape, dtype.storage)
        self._hidden = np.zeros(shape, bool)  # Its pages take no memory until they are written.
        self._hides = False
        self._filled: list[tuple[tuple[int | slice, ...], float | None]] = []
        """The parts that were copied, each with its nodata value."""

    def copy(self, row: int, span: Span, origin: tuple[int, ...], within: Box) -> Span | None:
        """Take the values of a span at `origin` that lie in `within`, a part of the stack's box.

        Return the copy, or None if there are no such values.
        """
        own = box_at(origin, span.values.shape)
        pairs = zip(own, within, strict=True)
        shared = [slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs]
        if any(part.start >= part.stop for part in shared):
            return None
        taken, placed = _relative(shared, own), _relative(shared, self._box)
        span = span.map(lambda x: x[taken].transpose(self._order), span.kept)
        index: tuple[int | slice, ...] = row, *(placed[axis] for axis in self._order)
        values = canonical(span.values, span.dtype)
        is_narrower = span.dtype is not self._dtype
        self._values[index] = dtypes.to_numpy(values, span.dtype) if is_narrower else values
        if span.hidden is not None:
            self._hidden[index], self._hides = span.hidden, True
        if span.where is not None:
            self._hidden[index] |= ~span.where
            self._hides = True
        self._filled.append((index, span.nodata))
        back = np.argsort(self._order)
        hidden = None if span.is_bare else self._hidden[index].transpose(back)
        values = self._values[index].transpose(back)
        return Span(values, None, hidden, span.kept, self._dtype, 0, span.nodata)

    @property
    def is_full(self) -> bool:
        return sum(self._values[index].size for index, _ in self._filled) == self._values.size

    def source(self, kept: tuple[bool, ...]) -> Arrays:
        """Return it as a source, whose slices are numbered in the stack's own order of axes."""
        nodata = self._filled[0][1]
        # Kernels take one nodata value, so several become a mask. As text, NaN equals itself.
        if len({str(own) for _, own in self._filled}) > 1:
            nodata, self._hides = None, True
            for index, own in self._filled:
                if own is not None:
                    self._hidden[index] |= equal_to(self._values[index], self._dtype, own)
        array = Adopted(self._values, self._dtype, self._hidden if self._hides else None)
        axes = Axes(tuple(1 + i for i, axis in enumerate(self._order) if kept[axis]))
        return Arrays([("the files", array)], [NO_COMPANIONS], axes, nodata, self._dtype)


def _relative(box: Sequence[slice], outer: Box) -> Box:
    pairs = zip(box, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)
