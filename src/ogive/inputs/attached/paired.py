"""Reading a sample together with its partners, however differently the files are divided.

Each file is read in its own order, and a partner's slabs wait until the data under them has come.
If all the files allow it, the sample is first cut into regions that hold whole tiles or chunks of
each. Threads share the regions, and no more than one region waits on a thread.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from ogive.core.boxes import Box, aligned_boxes, shape_of
from ogive.core.companions import NO_COMPANIONS
from ogive.core.errors import BadFileError
from ogive.inputs.attached.follower import Follower
from ogive.inputs.attached.partner import Partner, Shape, moved
from ogive.sources.filesystem import FileSystem
from ogive.sources.formats import format_of
from ogive.sources.sample import Part, RandomAccess, Sample, Slab, slabs_of

_SHARE = 4 << 20
_MOST_SHARES = 256  # Each share opens the files again.
_SLABS_IN_REGION = 4


class _Opened(NamedTuple):
    access: RandomAccess
    aligned: Shape
    """Its shape in the axes of the data."""


class Paired(Sample):
    """A sample whose slabs have the companions that its partners hold."""

    def __init__(self, sample: Sample, partners: Sequence[Partner], memory: int) -> None:
        self.name, self.path, self.nbytes = sample.name, sample.path, sample.nbytes
        self.dtype, self.shape, self.compressed = sample.dtype, sample.shape, sample.compressed
        self.sample, self.partners, self._memory = sample, partners, memory
        for partner in partners:  # Shapes that the headers give are checked before any reading.
            if (own := partner.sample.shape) is not None and sample.shape is not None:
                partner.aligned(own, sample.shape, sample)

    def around(self, sample: Sample) -> "Paired":
        """Return the same partners with another way of reading the sample."""
        return Paired(sample, self.partners, self._memory)

    def labels_alone(self) -> Sample | None:
        return next((_LabelsAlone(self, x) for x in self.partners if x.keyword == "by"), None)

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        samples = self.sample, *(partner.sample for partner in self.partners)
        return [file for sample in samples for file in sample.stored_in()]

    def load(self) -> Slab:
        return self.sample.load()

    def parts(self, limit: int) -> list[Part]:
        shares = self._shares()
        return [
            Part((self.nbytes + share) // shares, partial(self._read, limit, share, shares))
            for share in range(shares)
        ]

    def most_held(self) -> int:
        """Return about how many bytes of the partners may wait on a thread. It may open them."""
        if self._shares() > 1:
            with suppress(BadFileError), self._opened() as opened:
                if opened:
                    return math.prod(self._joint_cell(opened)) * _bytes_in_partners(opened)
        held = 0
        for other in (partner.sample for partner in self.partners):
            in_step = other.shape == self.shape and format_of(other.path) is format_of(self.path)
            if other.shape and other.dtype and not in_step:
                held += math.prod(other.shape) * other.dtype.itemsize
        return min(held, self._memory // 4)

    def _shares(self) -> int:
        if self.nbytes < 2 * _SHARE or not self._can_seek():
            return 1
        return min(self.nbytes // _SHARE, _MOST_SHARES)

    def _can_seek(self) -> bool:
        return self.sample.seekable and all(x.sample.seekable for x in self.partners)

    def _read(self, limit: int, share: int, shares: int) -> Iterator[Slab]:
        with _blaming(self), self._opened() as opened:
            if opened:
                for region in islice(self._regions(opened, limit), share, None, shares):
                    yield from self._of_region(opened, region, limit)
            elif share == 0:
                room = self._memory // 4 // len(self.partners)
                followers = [
                    Follower(x, self, slabs_of(x.sample, limit), room=room) for x in self.partners
                ]
                yield from _joined(slabs_of(self.sample, limit), followers)

    @contextmanager
    def _opened(self) -> Iterator[list[_Opened]]:
        """Open the data and then each partner, or give nothing unless all can be read by boxes."""
        if not self._can_seek():
            yield []
            return
        with ExitStack() as stack:
            samples = [self.sample, *(x.sample for x in self.partners)]
            opened = [
                x for x in map(stack.enter_context, (x.random_access() for x in samples)) if x
            ]
            if len(opened) <= len(self.partners):
                yield []
                return
            data, *others = opened
            pairs = zip(self.partners, others, strict=True)
            shapes = [data.shape, *(p.aligned(x.shape, data.shape, self) for p, x in pairs)]
            yield list(map(_Opened, opened, shapes))

    def _joint_cell(self, opened: Sequence[_Opened]) -> list[int]:
        """Return a shape of whole cells of the data that holds a cell of every partner."""
        data = opened[0].access
        least = [max(1, min(pair)) for pair in zip(data.cell, data.shape, strict=True)]
        joint = list(least)
        for access, aligned in opened[1:]:
            cell = shape_of(moved(_whole(access.cell), access.shape, aligned))
            for axis, size in enumerate(data.shape):
                # One value of a partner serves all the channels over which it spreads.
                wanted = cell[axis] if aligned[axis] == size else size
                joint[axis] = _multiple(joint[axis], max(1, wanted), size)
        # If that is too much to hold, the cells of a partner are decoded more than once.
        spread = {i for x in opened for i, size in enumerate(x.aligned) if size == 1}
        most = self._memory // 8 // _bytes_in_partners(opened)
        axes = [i for i in range(len(joint)) if i not in spread]
        while axes and math.prod(joint[i] for i in axes) > most:
            axis = max(axes, key=lambda i: joint[i] // least[i])
            if joint[axis] == least[axis]:
                break
            joint[axis] = -(-joint[axis] // least[axis] // 2) * least[axis]
        return joint

    def _regions(self, opened: Sequence[_Opened], limit: int) -> Iterator[Box]:
        """Cover the sample with regions, in the order in which the data is stored."""
        data, cell = opened[0].access, self._joint_cell(opened)
        order = data.order or range(len(cell))
        most = _SLABS_IN_REGION * limit // max(data.itemsize, _bytes_in_partners(opened))
        whole = _whole([data.shape[axis] for axis in order])
        for box in aligned_boxes(whole, [cell[axis] for axis in order], most):
            yield tuple(box[order.index(axis)] for axis in range(len(cell)))

    def _of_region(self, opened: Sequence[_Opened], region: Box, limit: int) -> Iterator[Slab]:
        followers = []
        for partner, (access, aligned) in zip(self.partners, opened[1:], strict=True):
            slabs = access.read(moved(region, aligned, access.shape), limit)
            followers.append(Follower(partner, self, slabs, region))
        return _joined(opened[0].access.read(region, limit), followers)


def _bytes_in_partners(opened: Sequence[_Opened]) -> int:
    return sum(access.itemsize + 1 for access, _ in opened[1:])


def _multiple(step: int, wanted: int, size: int) -> int:
    """Return a multiple of `step` that holds `wanted`. It is one of both if that costs little."""
    least = -(-wanted // step) * step
    common = min(math.lcm(step, wanted), -(-max(size, 1) // step) * step)
    return common if common <= 4 * least else least


def _joined(slabs: Iterable[Slab], followers: Sequence[Follower]) -> Iterator[Slab]:
    for slab in slabs:
        companions = NO_COMPANIONS
        for follower in followers if slab.values.size else ():
            companions = follower.partner.added(companions, follower.under(slab))
        yield replace(slab, companions=companions)
        del slab, companions
    for follower in followers:
        follower.finish()


def _whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


@contextmanager
def _blaming(data: Sample) -> Iterator[None]:
    """Report a broken partner against its data, which is the file to skip."""
    try:
        yield
    except BadFileError as error:
        if error.path == data.path:
            raise
        reason = f"its partner {error.path} cannot be used: " + error.reason
        raise BadFileError(data.path, reason) from error


class _LabelsAlone(Sample):
    """The labels of a sample, whose values are not read."""

    def __init__(self, data: Sample, partner: Partner) -> None:
        self.name, self.path, self.nbytes = data.name, data.path, partner.sample.nbytes
        self._partner = partner

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        return self._partner.sample.stored_in()

    def load(self) -> Slab:
        return self._labelled(self._partner.sample.load())

    def parts(self, limit: int) -> Iterator[Part]:
        parts = self._partner.sample.parts(limit)
        return (Part(part.nbytes, partial(self._read, part), part.extents) for part in parts)

    def _read(self, part: Part) -> Iterator[Slab]:
        with _blaming(self):
            yield from map(self._labelled, part.read())

    def _labelled(self, slab: Slab) -> Slab:
        companions = self._partner.added(NO_COMPANIONS, self._partner.values(slab))
        return Slab.of_labels(companions.labels)
