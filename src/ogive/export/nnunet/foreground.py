"""What one read of a case finds: its nonzero box, and the values of its foreground.

The values are kept as a table of each distinct value and its count. The table of a CT scan takes a
few kilobytes, so most datasets are read only once. A table that is too large to keep is made again
from the files whenever the statistics need it.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ogive.core.boxes import Box, shape_of
from ogive.core.companions import Companions
from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import BadFileError, DataError
from ogive.export.nnunet.voxels import Voxels, read_size, voxels_of
from ogive.sources.catalog import Catalog
from ogive.sources.faults import changed
from ogive.sources.sample import Part, Sample, Slab


class Files(NamedTuple):
    """The open files of a case, and how to read them."""

    images: Sequence[Catalog]
    labels: Catalog
    ignore: int | None
    memory: int

    def voxels(self) -> Iterator[Voxels]:
        return voxels_of(self.images, self.labels, self.memory)


class Counts(NamedTuple):
    values: Array
    counts: Array

    def merged(self, other: "Counts") -> "Counts":
        values, positions = np.unique(np.append(self.values, other.values), return_inverse=True)
        return Counts(values, np.bincount(positions, np.append(self.counts, other.counts)))

    def compact(self) -> "Counts":
        return Counts(self.values, self.counts.astype(np.min_scalar_type(int(self.counts.max()))))


class Survey(NamedTuple):
    shape: tuple[int, ...]
    cropped: tuple[int, ...]
    channels: int
    foreground: "dict[int, Foreground]"
    """By the numbers of the channels. It is empty if no voxel is foreground."""
    has_ignored: bool


def survey(files: Files, room: int) -> Survey:
    """Read a case, and keep the table of its foreground if that fits in `room` bytes."""
    nonzero, labelled = _Extent(), _Extent()
    shape: tuple[int, ...] = ()
    channels, has_ignored = set[int](), False

    def watched() -> Iterator[tuple[Voxels, Array]]:
        nonlocal shape, has_ignored
        for block in files.voxels():
            shape = block.shape
            channels.update(block.channels)
            for values in block.channels.values():
                nonzero.add(values, block.box)
            if files.ignore is not None and not has_ignored:
                has_ignored = bool((block.labels == files.ignore).any())
            mask = _is_foreground(block.labels, files.ignore)
            labelled.add(mask, block.box)
            yield block, mask

    found = _gathered(files, _tables(watched(), files.memory), None, room)
    if not math.prod(shape or [0]):
        raise BadFileError(files.images[0].samples[0].path, "it has no voxels")
    box = nonzero.box or tuple(slice(0, size) for size in shape)
    if labelled.box and not _holds(box, labelled.box):
        # nnU-Net crops first, so it never sees the labels outside the box.
        found = _gathered(files, _tables(_masked(files, box), files.memory), box, room)
    for channel, own in found.items():
        # Another pass needs only the file that holds this channel.
        index, own.channel = divmod(channel, len(channels) // len(files.images))
        own.case = files._replace(images=[files.images[index]])
    return Survey(shape, shape_of(box), len(channels), found, has_ignored)


class Foreground(Sample):
    """One channel's foreground. A slab has each distinct value once, with its share as weight."""

    def __init__(self, files: Files, channel: int, box: Box | None) -> None:
        self.case, self.channel, self.box = files, channel, box
        self.name = self.path = files.labels.samples[0].path
        self.dtype, self.nbytes = FLOAT32, 0
        self.voxels = 0
        self.kept: list[Counts] | None = []

    def add(self, table: Counts) -> None:
        self.voxels += int(table.counts.sum())
        self.shape, self.nbytes = (self.voxels,), self.nbytes + sum(x.nbytes for x in table)
        if self.kept is not None:
            self.kept.append(table)

    def load(self) -> Slab:
        return self._slab(Counts(*map(np.concatenate, zip(*self._tables(), strict=True))), 0)

    def parts(self, limit: int) -> list[Part]:
        return [Part(self.nbytes, self._slabs)]

    def _tables(self) -> Iterable[Counts]:
        if self.kept is not None:
            return self.kept
        blocks = (
            (x._replace(channels={self.channel: x.channels[self.channel]}), mask)
            for x, mask in _masked(self.case, self.box)
            if self.channel in x.channels
        )
        return (table for _, table in _tables(blocks, self.case.memory))

    def _slabs(self) -> Iterator[Slab]:
        start = 0
        for table in self._tables():
            count = int(table.counts.sum())
            if start + count <= self.voxels:
                yield self._slab(table, start)
            start += count
        if start != self.voxels:
            raise BadFileError(self.path, changed().reason)

    def _slab(self, table: Counts, start: int) -> Slab:
        companions = Companions(weights=table.counts / self.voxels)
        return Slab(table.values, FLOAT32, (self.voxels,), (start,), companions=companions)


def _gathered(
    files: Files, tables: Iterable[tuple[int, Counts]], box: Box | None, room: int
) -> dict[int, Foreground]:
    found: dict[int, Foreground] = {}
    for channel, table in tables:
        if not np.isfinite(table.values[[0, -1]]).all():
            raise DataError(
                f"channel {channel} holds an infinity, or a number too large for float32, in the "
                f"foreground of {files.labels.samples[0].path}; replace it"
            )
        own = found.setdefault(channel, Foreground(files, channel, box))
        own.add(table.compact())
        if sum(x.nbytes for x in found.values() if x.kept) > room:
            own.kept = None
    return found


def _tables(blocks: Iterable[tuple[Voxels, Array]], memory: int) -> Iterator[tuple[int, Counts]]:
    """Count the values under each mask. A channel's tables are merged while they are short."""
    longest, latest = read_size(memory) // 8, dict[int, Counts]()
    for block, mask in blocks:
        for channel, values in block.channels.items() if mask.any() else ():
            table = Counts(*np.unique(values[mask].astype(np.float32), return_counts=True))
            if earlier := latest.get(channel):
                if len(earlier.values) + len(table.values) > longest:
                    yield channel, earlier
                else:
                    table = earlier.merged(table)
            latest[channel] = table
    yield from latest.items()


def _masked(files: Files, box: Box | None) -> Iterator[tuple[Voxels, Array]]:
    """Yield each block with the mask of its foreground inside `box`."""
    for block in files.voxels():
        mask = _is_foreground(block.labels, files.ignore)
        for axis, (part, wanted) in enumerate(zip(block.box, box or block.box, strict=True)):
            lines = np.moveaxis(mask, axis, 0)
            lines[: max(0, wanted.start - part.start)] = False
            lines[max(0, wanted.stop - part.start) :] = False
        yield block, mask


def _is_foreground(labels: Array, ignore: int | None) -> Array:
    return labels > 0 if ignore is None else (labels > 0) & (labels != ignore)


class _Extent:
    """The least box around the nonzero values of all the blocks so far."""

    box: Box | None = None

    def add(self, values: Array, at: Box) -> None:
        if self.box and _holds(self.box, at):
            return
        marks = values != 0
        plane = marks.any(0)
        if not plane.any():
            return
        lines = marks.any((1, 2)), plane.any(1), plane.any(0)
        ends = [np.flatnonzero(x)[[0, -1]] + part.start for x, part in zip(lines, at, strict=True)]
        box = tuple(slice(int(first), int(last) + 1) for first, last in ends)
        self.box = tuple(
            slice(min(new.start, old.start), max(new.stop, old.stop))
            for new, old in zip(box, self.box or box, strict=True)
        )


def _holds(outer: Box, inner: Box) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))
