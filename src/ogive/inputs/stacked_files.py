"""Files of one shape whose slices are short and many, as for a median of each pixel.

A pass would hand the plans one value of each slice at a time. So a tile of the kept axes is instead
loaded from every sample into a `Stack`, which is measured as an array is.
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import NoReturn, Self

from ogive.core.boxes import Box, aligned_boxes, shape_of
from ogive.core.errors import BadFileError
from ogive.core.pool import share
from ogive.core.spans import Span
from ogive.inputs.files import GRIDS, Files
from ogive.inputs.slabs import in_order, span_of, with_companions
from ogive.inputs.source import Restart, Source, kept_shape
from ogive.inputs.stack import Stack
from ogive.sources.read_ahead import read_ahead
from ogive.sources.sample import Part, Sample, Slab, slabs_of

_MANY_SLICES = 1 << 10
_SLABS_IN_A_PART = 4
"""A sample is opened anew for each part of a tile, which takes about as long as reading a slab."""


class StackedFiles(Files):
    _stacks = True
    """False once a sample has proved not to fit into a stack."""

    def tiles(self) -> Sequence[Box]:
        """A tile takes at most a quarter of `memory`, and has whole chunks of the first sample."""
        slices, shape = math.prod(self.shape), self.first_shape
        if slices < _MANY_SLICES or not self._stacks or self._catalog.kind not in GRIDS:
            return ()
        if self.weighted or self.grouped or self.equal_samples:
            return ()
        samples = [sample for _, sample in self._readable()]
        if any(sample.shape not in (None, shape) for sample in samples):
            return ()
        length = len(samples) * math.prod(shape) // slices
        # Each value may have a flag that hides it, and each slice has its number.
        most = self._memory // 4 // (length * (self.dtype.itemsize + 1) + 8)
        if not (length and most):
            return ()
        if slices <= most:
            return [self._box]
        steps = in_order(kept_shape(self._cell(samples[0]), self._kept_axes), self.order)
        if math.prod(map(min, steps, self.shape)) > most:
            steps = (1,) * len(steps)
        return list(_stored_boxes(self._box, steps, most, self.stacked_order))

    @property
    def stacked_order(self) -> list[int]:
        """The axes of `shape` in the order by which a stack numbers its slices."""
        return sorted(self.order) or self._stored_kept

    def stack(self, tile: Box, threads: int, advance: Callable[[int], None]) -> tuple[Source, Self]:
        """Load one of the `tiles`. `advance` gets its share of the files' bytes as they come.

        Return it as an array, and the source for later passes, which may read from the stack too.
        """
        sides = iter([tile[axis] for axis in self.order] or tile)
        pairs = zip(self.first_shape, self._kept_axes, strict=True)
        box = tuple(next(sides) if keep else slice(0, size) for size, keep in pairs)
        samples = self._readable()
        stack = Stack(len(samples), box, self._stored_axes, self.dtype)
        has_parts = tile != self._box and any(sample.seekable for _, sample in samples)
        cell = self._cell(samples[0][1]) if has_parts else self.first_shape
        values = math.prod(self.first_shape)

        def parts() -> Iterator[tuple[tuple[int, Box], Part]]:
            most = _SLABS_IN_A_PART * self._limit // self.dtype.itemsize
            for row, (_, sample) in enumerate(samples):
                if not (has_parts and sample.seekable):
                    yield from (((row, box), part) for part in self._parts(sample))
                    continue
                for some in _stored_boxes(box, cell, most, self._stored_axes):
                    yield (row, some), Part(sample.nbytes, partial(self._slabs_in, sample, some))

        copies: dict[int, tuple[int, Part]] = {}

        def work(own: Iterator[tuple[int, tuple[tuple[int, Box], Part]]]) -> None:
            for number, ((row, within), part) in own:
                slabs = self._copied(*samples[row], part, partial(stack.copy, row, within=within))
                copies[number] = row, Part(part.nbytes, partial(iter, list(slabs)))
                advance(part.nbytes * math.prod(shape_of(within)) // values)

        # A thread holds a slab, or a whole picture if that cannot be decoded in parts.
        decoded = values * self.dtype.itemsize if not samples[0][1].seekable else 0
        each = self.thread_bytes + max(self._limit, decoded * (self._catalog.kind == "image"))
        share(read_ahead(parts(), self._memory), work, min(threads, self._memory // (4 * each)))
        if self._catalog.skip:
            self._read_state.counted.update(sample.path for _, sample in samples)
        self.passed()
        if not stack.is_full:
            self._give_up()
        later = self
        # Moments round by the bounds of parts, which the copies keep. They also round by strides,
        # unless each sample has one value for each slice.
        if tile == self._box and values == math.prod(self.shape):
            later = copy.copy(self)
            later._decoded = {
                samples[row][1]: [part for _, part in own]
                for row, own in groupby(map(copies.__getitem__, sorted(copies)), itemgetter(0))
            }
        return stack.source(self._kept_axes), later

    def _readable(self) -> list[tuple[int, Sample]]:
        return [pair for pair in self._as_read() if pair[1].path not in self._read_state.failed]

    def _cell(self, sample: Sample) -> tuple[int, ...]:
        """Return the shape of the least box that is worth reading."""
        try:
            with sample.random_access() as opened:
                if opened is not None and opened.shape == self.first_shape:
                    return opened.cell
        except BadFileError:
            pass  # It is reported when its values are read.
        return self.first_shape

    def _slabs_in(self, sample: Sample, box: Box) -> Iterator[Slab]:
        """Yield slabs that cover a box, and may reach beyond it."""
        with sample.random_access() as opened:
            if opened is not None and opened.shape == self.first_shape:
                yield from opened.read(box, self._limit)
                return
        yield from slabs_of(sample, self._limit)

    def _copied(
        self, index: int, sample: Sample, part: Part, take: Callable[..., Span | None]
    ) -> Iterator[Slab]:
        """Give the slabs of a part to `take`, and yield the copies that it makes."""
        if sample.path in self._read_state.failed:
            return
        arrays, name = self._arrays[index % len(self._arrays)], sample.name
        try:
            for slab in part.read():
                factors, kept = self._factors(slab, name), self._kept(slab.shape, name)
                can_cast = slab.dtype is self.dtype or self.dtype.storage == self.dtype.numpy
                if slab.shape != self.first_shape or factors != (1, 1) or not can_cast:
                    self._give_up()
                span = span_of(slab, kept, self._nodata)
                if new := take(with_companions(span, slab, arrays, self._axes, name), slab.origin):
                    marks = new.nodata, self._depth.full_scale, new.hidden
                    yield Slab(new.values, new.dtype, slab.shape, slab.origin, *marks)
                del slab, span  # The next image can then be decoded into the same, warm, memory.
        except BadFileError as error:
            self._skip(error)

    def _give_up(self) -> NoReturn:
        """Start again with ordinary passes, which take samples of any shape and scale."""
        self._stacks = False
        raise Restart


def _stored_boxes(
    region: Box, steps: Sequence[int], most: int, order: Sequence[int]
) -> Iterable[Box]:
    """Like `aligned_boxes`, for axes that are stored in this order, slowest first."""
    found = aligned_boxes(tuple(region[i] for i in order), [steps[i] for i in order], most)
    return (tuple(box[order.index(axis)] for axis in range(len(order))) for box in found)
