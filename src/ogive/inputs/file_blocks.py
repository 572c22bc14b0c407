"""One pass over files: their parts as pieces, and their slabs as blocks of one dtype."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, TypeVar, cast

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.block import Block
from ogive.core.boxes import Box
from ogive.core.companions import NO_COMPANIONS, Companions
from ogive.core.errors import BadFileError
from ogive.core.spans import Span, blocks, simplified, split
from ogive.inputs import observations
from ogive.inputs.depth import Depth
from ogive.inputs.image_batches import ImageBatches
from ogive.inputs.slabs import renumbered, span_of, with_companions, within
from ogive.inputs.source import (
    Chunking,
    Piece,
    Restart,
    Source,
    kept_shape,
    unlike_shapes,
)
from ogive.kernels import scan
from ogive.sources.catalog import Catalog
from ogive.sources.faults import note_skipped
from ogive.sources.images.reader import ImageSample
from ogive.sources.prefetch import parts_with_extents
from ogive.sources.read_ahead import read_ahead
from ogive.sources.sample import Part, Sample, Slab

T = TypeVar("T", Sample, Part)

_PIECE_BYTES = 1 << 18
OPENING_BYTES = 1 << 13
"""Opening a file counts as reading this much, which limits the tiny files in one piece."""


@dataclass
class ReadState:
    """What reading has shown so far. Crops of a source share it."""

    depth: Depth | None = None
    failed: dict[str, None] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    """With `on_error="skip"`, the files of which some block has been scanned."""
    lock: threading.Lock = field(default_factory=threading.Lock)


class FileBlocks(Source):
    """Reads samples, and notes those that are broken or need a wider dtype. `Files` sets it up."""

    in_memory = False
    on_block: Callable[[int, Slab, Box, Iterator[Block]], Iterator[Block]] | None = None
    """Wraps each slab's blocks in the first pass. It also gets the sample's number and the crop."""
    _order: Sequence[int] | None = None
    """The order in which the samples are read, if an archive decides that."""
    _catalog: Catalog
    _axes: Axes
    _nodata: float | None
    _limit: int
    """The most bytes in one read."""
    _memory: int
    _read_state: ReadState
    _decoded: dict[Sample, list[Part]]
    """The samples that are in memory already."""
    _arrays: Sequence[Companions]
    """The companions that were given as arrays, for each sample or once for all."""
    _bare: bool
    """Whether the call has no mask, weights or labels."""
    _plain_images: bool
    """Whether it is also of image files without nodata, which keep at most their bands."""
    _numbers: Sequence[int]
    """The number of each sample among all of the data."""
    _first: str
    _all_slices: tuple[int, ...]
    """The name of the first sample, and the shape of its kept axes, which all must have."""
    _box: Box
    """The slices of this crop. Its axes are those of `shape`, which `order` may rearrange."""

    @property
    def samples(self) -> tuple[Sample, ...]:
        return self._catalog.samples

    @property
    def skipped(self) -> tuple[str, ...]:
        return tuple(sorted(self._read_state.failed))

    @property
    def depth(self) -> Depth:
        return self._depth

    def follow(self, earlier: Depth) -> None:
        """Read the samples in a dtype and on a scale that also hold data counted before them."""
        self._read_state.depth = earlier.joined(self._depth, self._catalog)
        self._adapt()

    def _as_read(self) -> Iterable[tuple[int, Sample]]:
        """Return the numbered samples, in the order in which a pass reads them."""
        samples = self._catalog.samples
        return ((i, samples[i]) for i in self._order) if self._order else enumerate(samples)

    def pieces(self, chunking: Chunking) -> Iterator[Piece]:
        # Only a tally of many slices asks for pieces longer than a block.
        limit = max(1, chunking.piece // chunking.block)
        # Video is so compressed that its pieces take fewer bytes.
        limit *= OPENING_BYTES if self._catalog.kind == "video" else _PIECE_BYTES
        if self._reads_batches():
            yield from self._pieces_of_images(chunking, limit)
            return
        parts = ((index, part) for index, x in self._as_read() for part in self._parts(x))
        for batch, nbytes in _batches(read_ahead(parts, self._memory), repeat(limit)):
            yield Piece(nbytes, self._read(batch, chunking.block))

    def _parts(self, sample: Sample) -> Iterable[Part]:
        return self._decoded.get(sample) or parts_with_extents(sample, self._limit)

    def restarted(self) -> None:
        self._adapt()

    def passed(self) -> None:
        self.on_block = None
        if not self._read_state.counted.isdisjoint(self._read_state.failed):
            raise Restart  # A file broke after some of it had been counted.

    def _read(self, batch: list[tuple[int, Part]], limit: int) -> Iterator[Block]:
        for index, part in batch:
            if self.samples[index].path not in self._read_state.failed:
                yield from self._cut(index, part.read(), limit)

    def _reads_batches(self) -> bool:
        """Whether this pass takes whole 8-bit images as they are, pooled or for each band."""
        return (
            self._plain_images
            and not (self.on_block or self.together)
            and self._depth[:2] == (dtypes.UINT8, 255)
            and self.shape == self._all_slices
        )

    def _pieces_of_images(self, chunking: Chunking, least: int) -> Iterator[Piece]:
        options = cast(ImageSample, self.samples[0]).options
        reader = ImageBatches(options, self.shape, chunking, self._limit)
        total = self.nbytes + len(self.samples) * OPENING_BYTES
        # Threads must stay close together in an archive that is read in its own order.
        sizes = repeat(least) if self._order else reader.piece_sizes(least, total, self.size)
        for batch, nbytes in _batches(self._as_read(), sizes):
            yield Piece(nbytes, self._read_images(batch, reader, chunking.block))

    def _read_images(
        self, batch: list[tuple[int, Any]], reader: ImageBatches, limit: int
    ) -> Iterator[Block]:
        if failed := self._read_state.failed:
            batch = [(index, sample) for index, sample in batch if sample.path not in failed]
        if batch and (probed := self._decoded.get(batch[0][1])):
            yield from self._cut(batch.pop(0)[0], probed[0].read(), limit)
        if not (samples := [sample for _, sample in batch]):
            return
        files = reader.contents(samples)
        with reader.turn(groups := reader.groups(files)):
            for group in groups:
                if block := group.decoded():
                    if self._catalog.skip:
                        self._read_state.counted.update([samples[i].path for i in group.positions])
                    yield block
                    continue
                for i in group.positions:
                    slabs = samples[i].slabs(self._limit, bytes(files[i]))
                    yield from self._cut(batch[i][0], slabs, limit)

    def _cut(self, index: int, slabs: Iterable[Slab], limit: int) -> Iterator[Block]:
        sample = self._catalog.samples[index]
        try:
            for slab in slabs:
                if self._catalog.skip:
                    self._read_state.counted.add(sample.path)
                cut = self._blocks(slab, index, sample.name, limit)
                yield from self.on_block(index, slab, self._box, cut) if self.on_block else cut
                del slab
        except BadFileError as error:
            self._skip(error)

    def _skip(self, error: BadFileError) -> None:
        if not self._catalog.skip:
            raise error
        with self._read_state.lock:
            if error.path not in self._read_state.failed:
                self._read_state.failed[error.path] = None
                note_skipped(error)

    def _admit(self, depth: Depth) -> Depth:
        with self._read_state.lock:
            self._read_state.depth = (self._read_state.depth or depth).joined(depth, self._catalog)
            return self._read_state.depth

    def _adapt(self) -> None:
        assert self._read_state.depth is not None
        self._depth = self._read_state.depth
        self.dtype = self._depth.dtype
        self.scale = (self.unit and self._depth.full_scale) or 1
        self._read_state.counted.clear()

    def _kept(self, shape: tuple[int, ...], name: str) -> tuple[bool, ...]:
        kept = self._axes.kept(shape, name)
        if kept_shape(shape, kept) != self._all_slices:
            raise unlike_shapes(name, kept_shape(shape, kept), self._first, self._all_slices)
        return kept

    def _blocks(self, slab: Slab, index: int, name: str, limit: int) -> Iterator[Block]:
        if self._bare and (block := self._as_it_is(slab, name, limit)):
            yield block
            return
        factors = self._factors(slab, name)
        for span in self._spans(slab, index, name):
            if self.together:
                yield from observations.blocks_of(simplified(span), limit, self.dtype, *factors)
                continue
            for part in split(simplified(span), limit, False):
                for block in blocks(part, False):
                    if block.dtype is self.dtype and factors == (1, 1):
                        yield block
                    else:
                        yield from scan.converted(block, self.dtype, *factors)

    def _factors(self, slab: Slab, name: str) -> tuple[int, int]:
        """Return by what to multiply and divide its values; restart if they need a wider dtype."""
        if (slab.dtype, slab.full_scale) == self._depth[:2]:
            return 1, 1
        if self._admit(Depth(slab.dtype, slab.full_scale, name))[:2] != self._depth[:2]:
            raise Restart
        return self._depth.factors(slab.full_scale) if self.unit else (1, 1)

    def _as_it_is(self, slab: Slab, name: str, limit: int) -> Block | None:
        """Return a plain slab as one block. Small files are read so fast that this pays."""
        values, kept = slab.values, self._axes.kept(slab.shape, name)
        if (
            slab.dtype is self.dtype is not dtypes.BOOL
            and (slab.dtype is dtypes.UINT8 or not self.together)
            and slab.full_scale == self._depth.full_scale
            and slab.nodata is self._nodata is None
            and slab.hidden is None
            and slab.companions is NO_COMPANIONS
            and values.shape[-1:] == slab.shape[-1:]
            and 0 < values.size <= limit
            and values.flags.c_contiguous
            and values.dtype.isnative
            and True not in kept[:-1]
            and self.shape == self._all_slices == (slab.shape[-1:] if True in kept else ())
        ):
            channels = values.reshape(1, -1, *self.shape or (1,))
            return Block(values=channels.swapaxes(1, 2), dtype=slab.dtype)
        return None

    def _spans(self, slab: Slab, index: int, name: str) -> Iterable[Span]:
        """Return the parts of a slab that lie in this crop, each with consecutive slices."""
        kept = self._kept(slab.shape, name)
        if not slab.values.size:
            return ()
        arrays = self._arrays[index % len(self._arrays)]
        span = with_companions(span_of(slab, kept, self._nodata), slab, arrays, self._axes, name)
        if self.equal_samples:
            span = span._replace(sample=self._numbers[index])
        if self.order:
            return within(*renumbered(span, slab.origin, self.order), self._box)
        if self.shape == self._all_slices:
            if kept_shape(slab.values.shape, kept) == self.shape:
                return (span,)
            if len(self.shape) == 1:  # Slices along one axis are always consecutive.
                return (span._replace(first=kept_shape(slab.origin, kept)[0]),)
        return within(span, slab.origin, self._box)


def _batches(
    items: Iterable[tuple[int, T]], sizes: Iterator[int]
) -> Iterator[tuple[list[tuple[int, T]], int]]:
    """Yield the shortest runs of numbered items that reach each of `sizes`, and their bytes."""
    batch, nbytes, size = [], 0, next(sizes)
    for item in items:
        batch.append(item)
        nbytes += item[1].nbytes
        if nbytes + len(batch) * OPENING_BYTES >= size:
            yield batch, nbytes
            batch, nbytes, size = [], 0, next(sizes)
    if batch:
        yield batch, nbytes
