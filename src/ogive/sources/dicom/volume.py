"""A stack of DICOM frames as one sample, with each frame rescaled by its own factors."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.core import pool
from ogive.core.boxes import Box
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.sources.archives.visiting import reading_order
from ogive.sources.chunked import ChunkedSample, Fetch
from ogive.sources.dicom.decoding import PLAIN, decoded, span
from ogive.sources.dicom.headers import Pixels
from ogive.sources.options import Options
from ogive.sources.ranges import Extent, extents_of
from ogive.sources.raw import Header, header_of, reopened
from ogive.sources.sample import Slab


class Slice(NamedTuple):
    pixels: Pixels
    number: int
    """Which frame of the file it is."""
    slope: float
    intercept: float


class Volume(ChunkedSample):
    """Its axes are slices, rows, columns and then any colours or repeats of each position."""

    own_name = spans_folder = True

    def __init__(self, name: str, grid: Sequence[Sequence[Slice]], options: Options) -> None:
        """`grid` has the slices at each position, which must all be of one size."""
        slices = [each for position in grid for each in position]
        first = slices[0].pixels
        rows, columns = first.options["rows"], first.options["columns"]
        colours, repeats = first.options["samples_per_pixel"], len(grid[0])
        shape, chunks = (len(grid), rows, columns, colours * repeats), (1, rows, columns, colours)
        rank = 4 if shape[3] > 1 else 3
        self._pads = options.use_tags and any(each.pixels.padding for each in slices)
        header = header_of(_dtype(slices, self._pads), shape[:rank])
        assert isinstance(header, Header)
        super().__init__(name, first.path, header, chunks[:rank], options)
        self._grid = grid
        self._full_scale = 2 ** max(each.pixels.options["bits_stored"] for each in slices) - 1
        self.compressed = any(each.pixels.syntax not in PLAIN for each in slices)
        if self._pads:
            padding, (_, _, slope, intercept) = first.padding, slices[0]
            self.nodata = np.nan
            if padding and header.dtype.kind != "f":
                self.nodata = int(padding[0] * slope + intercept)

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(x.pixels.path for position in self._grid for x in position))

    def opened(self) -> AbstractContextManager[Fetch]:
        return nullcontext(self._fetch)

    def extents(self, reads: list[Box]) -> tuple[Extent, ...]:
        found: tuple[Extent, ...] = ()
        for box in reads:
            for position in self._grid[box[0]]:
                for each in position[box[3]] if len(position) > 1 else position:
                    found += extents_of(self.fs, each.pixels.path, span(each.pixels, each.number))
        return found

    def load(self) -> Slab:
        values = np.empty(self.header.shape, self.header.stored)
        tasks = list(self._targets(tuple(slice(0, size) for size in values.shape), values))
        order = reading_order(self.fs, [source.pixels.path for source, _, _ in tasks])
        pool.each(lambda index: self._rescale(*tasks[index]), order, pool.default_threads())
        return self._with_depth(self.header.box(values, (0,) * values.ndim, self.nodata))

    def _read(self, reads: Iterable[Box], most: int) -> Iterator[Slab]:
        return map(self._with_depth, super()._read(reads, most))

    def _with_depth(self, slab: Slab) -> Slab:
        """Make `unit` scale by the bits that are used, such as 12 of 16."""
        if slab.full_scale is None:
            return slab
        return replace(slab, full_scale=self._full_scale)

    def _fetch(self, box: Box, out: Array) -> Array:
        for task in self._targets(box, out):
            self._rescale(*task)
        return out

    def _targets(self, box: Box, out: Array) -> Iterator[tuple[Slice, Box, Array]]:
        """Yield each slice in a box, the part of it that is wanted, and where that goes."""
        for position, target in zip(self._grid[box[0]], out, strict=True):
            if len(position) == 1:
                yield position[0], box[1:], target
            else:
                for index, each in enumerate(position[box[3]]):
                    yield each, box[1:3], target[..., index]

    def _rescale(self, source: Slice, box: Box, out: Array) -> None:
        pixels = source.pixels
        try:
            with reopened(self.fs, pixels.path, pixels.stamp) as stream:
                stored = decoded(stream, pixels, source.number)[box]
        except BadFileError as error:
            if pixels.path == self.path:
                raise
            # The sample is known by its first file, and is skipped as a whole.
            reason = f"{pixels.path}, of the same series, cannot be read: " + error.reason
            raise BadFileError(self.path, reason) from error
        out[...] = stored
        number = float if out.dtype.kind == "f" else int
        with np.errstate(all="ignore"):
            if source.slope != 1:
                out *= number(source.slope)
            if source.intercept:
                out += number(source.intercept)
        if self._pads and pixels.padding:
            low, high = pixels.padding
            if low != high or out.dtype.kind == "f":
                out[(stored >= low) & (stored <= high)] = self.nodata


def _dtype(slices: Sequence[Slice], pads: bool) -> np.dtype[Any]:
    """Return the stored type if nothing is rescaled, and else one that holds every result."""
    kinds = {
        (x.pixels.stored, x.pixels.options["bits_stored"], x.slope, x.intercept, x.pixels.padding)
        for x in slices
    }
    floats = np.dtype(np.float64)
    if pads and len({kind[2:] for kind in kinds}) > 1:
        return floats  # No integer is sure to mean padding in every slice, so NaN does.
    if all(kind[2:4] == (1, 0) for kind in kinds):
        return np.result_type(*(kind[0] for kind in kinds))
    reach = 0.0
    for stored, bits, slope, intercept, _ in kinds:
        if stored.kind == "f" or slope % 1 or intercept % 1 or not slope:
            return floats
        reach = max(reach, 2**bits * abs(slope) + abs(intercept))
    return np.dtype(np.int16 if reach < 2**15 else np.int32) if reach < 2**31 else floats
