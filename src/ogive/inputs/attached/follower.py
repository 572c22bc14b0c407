"""Lining up the slabs of a partner with those of its data, which may be cut differently."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ogive.core.boxes import Box, box_at, shape_of
from ogive.core.errors import BadFileError, DataError
from ogive.core.messages import argument
from ogive.inputs.attached.partner import Partner, Shape, Values, moved
from ogive.sources.faults import changed
from ogive.sources.sample import Sample, Slab


@dataclass
class _Waiting:
    """A slab of a partner, in the axes of the data."""

    box: Box
    values: Values
    unread: int
    """How many values of the data under it have not come yet."""

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.values if x is not None)


class Follower:
    """Reads a partner only as far as the data needs, and forgets what the data has passed."""

    def __init__(
        self,
        partner: Partner,
        data: Sample,
        slabs: Iterator[Slab],
        region: Box | None = None,
        room: float = math.inf,
    ) -> None:
        """The data's slabs will cover `region`, or else all of it. `room` bytes may wait."""
        self.partner, self._data, self._slabs = partner, data, slabs
        self._region, self._room = region, room
        self._waiting: list[_Waiting] = []
        self._aligned: Shape = ()

    def under(self, slab: Slab) -> Values:
        """Return the partner's values for a slab of the data."""
        box, missing = box_at(slab.origin, slab.values.shape), slab.values.size
        found: list[tuple[Box, Values]] = []
        earlier, self._waiting, held = iter(self._waiting), [], 0
        while missing:
            waiting = next(earlier, None) or self._next(slab.shape)
            common = _overlap(waiting.box, box)
            if count := math.prod(shape_of(common)):
                found.append((common, _cut(waiting.values, common, waiting.box)))
                missing, waiting.unread = missing - count, waiting.unread - count
            if waiting.unread:
                if held > self._room:
                    raise self._too_large(waiting)
                self._waiting.append(waiting)
                held += waiting.nbytes
        self._waiting += earlier
        return found[0][1] if len(found) == 1 else self._assembled(found, box)

    def finish(self) -> None:
        """Read to the end, where a compressed file has its checksum."""
        for _ in self._slabs:
            pass

    def _next(self, shape: Shape) -> _Waiting:
        if (slab := next(self._slabs, None)) is None:
            raise BadFileError(self.partner.sample.path, changed().reason)
        self._aligned = aligned = self.partner.aligned(slab.shape, shape, self._data)
        own = moved(box_at(slab.origin, slab.values.shape), slab.shape, aligned)
        values = self.partner.values(slab).map(lambda x: x.reshape(shape_of(own)))
        # Along the axes over which it spreads, it lies over all of the data.
        over = tuple(
            x if a == n else slice(0, n) for x, a, n in zip(own, aligned, shape, strict=True)
        )
        box = _overlap(over, self._region or over)
        if box != over:
            values = _cut(values, box, over).map(np.copy)
        return _Waiting(box, values, math.prod(shape_of(box)))

    def _assembled(self, found: Sequence[tuple[Box, Values]], box: Box) -> Values:
        shape = [min(pair) for pair in zip(shape_of(box), self._aligned, strict=True)]
        dtype = np.result_type(*{values.array.dtype for _, values in found})
        array = np.empty_like(found[0][1].array, dtype, shape=shape)
        hides = any(values.hidden is not None for _, values in found)
        whole = Values(array, np.zeros_like(array, bool) if hides else None)
        for common, values in found:
            for target, source in zip(_cut(whole, common, box), values, strict=True):
                if target is not None and source is not None:
                    target[...] = source
        return whole

    def _too_large(self, waiting: _Waiting) -> DataError:
        nbytes = math.prod(self._aligned) * waiting.nbytes // waiting.values.array.size
        return DataError(
            f"{self._data.path} and {self.partner.sample.path} store their values in different "
            "orders, so the second must be held while the first is read; give "
            + argument("memory", f"{-(-12 * nbytes >> 20)}MiB")
            + ", or store both as .npy, HDF5, Zarr, TIFF or NIfTI without gzip"
        )


def _cut(values: Values, part: Box, box: Box) -> Values:
    """Return a part of the values that lie over `box`. Their axes of length 1 stay as they are."""
    index = tuple(
        slice(None) if size == 1 else slice(x.start - whole.start, x.stop - whole.start)
        for x, whole, size in zip(part, box, values.array.shape, strict=True)
    )
    return values.map(lambda x: np.asarray(x[index]))


def _overlap(one: Box, other: Box) -> Box:
    return tuple(
        slice(start := max(a.start, b.start), max(start, min(a.stop, b.stop)))
        for a, b in zip(one, other, strict=True)
    )
