"""A TIFF page as a grid of strips or tiles, any box of which can be read on its own."""

from collections.abc import Iterator
from copy import copy
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ogive.core.boxes import Box, aligned_boxes
from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, truncated, unsupported
from ogive.sources.filesystem import Stream
from ogive.sources.images.gdal import sparse_value
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Picture
from ogive.sources.images.quiet import quiet
from ogive.sources.images.tiff_codec import Codec
from ogive.sources.images.tiff_photometric import Photometric
from ogive.sources.ranges import Range
from ogive.sources.raw import fill


class Grid:
    """Reads boxes of a page, indexed by (plane, cell row, cell column).

    A cell is a strip or a tile. In an uncompressed file it is one row, because a single strip there
    often holds the whole image.
    """

    def __init__(self, stream: Stream, page: Any, photometric: Photometric) -> None:
        self._stream, self._page, self._photometric = stream, page, photometric
        planes, depth, height, width, self._samples = page.shaped
        if depth != 1:
            raise unsupported(f"a TIFF volume of {depth} slices", "save it as .npy or NIfTI")
        self.shape = (height, width, planes * self._samples)
        self._pixel_bytes = self._samples * photometric.stored.itemsize
        segment = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
        if min(*self.shape, *segment) <= 0:
            raise damaged(f"its header gives the impossible size {width} x {height}")
        self._segments = (planes, -(-height // segment[0]), -(-width // segment[1]))
        self._plain: bool = (
            (page.compression, page.predictor, page.fillorder) == (1, 1, 1)
            and page.bitspersample == 8 * photometric.stored.itemsize
            and not (page.is_tiled or page.is_subsampled or photometric.from_ycbcr)
            and 0 not in page.databytecounts
        )
        self._joined = False
        """Whether it is plain, and its strips are complete and follow each other in the file."""
        self._codec = Codec(page, photometric)
        self._check_segments()
        self._cell = (1, width) if self._plain else segment
        self._cells = (planes, height, 1) if self._plain else self._segments
        check_size(self._cell[0], self._cell[1], self._pixel_bytes)
        self._last: tuple[Box, Array] | None = None

    def _check_segments(self) -> None:
        page, count, size = self._page, prod(self._segments), self._page.parent.filehandle.size
        listed = min(len(page.dataoffsets), len(page.databytecounts))
        if listed < count:
            raise damaged(f"its size takes {count:,} strips or tiles, and it lists {listed:,}")
        offsets = np.array(page.dataoffsets[:count], np.float64)
        lengths = np.array(page.databytecounts[:count], np.float64)
        if self._plain:  # Some writers overstate a strip's length, so use what its rows need.
            tops = np.arange(count) % self._segments[1] * float(page.rowsperstrip)
            rows = np.minimum(self.shape[0] - tops, page.rowsperstrip)
            needed = rows * float(self.shape[1] * self._pixel_bytes)
            self._joined = (lengths >= needed).all() and (np.diff(offsets) == needed[:-1]).all()
            lengths = np.minimum(lengths, needed)
        if (end := int((offsets + lengths).max())) > size:
            raise truncated(f"its header claims {end:,} bytes and it has {size:,}")
        # GDAL leaves out tiles that hold no data. In a picture, an absent strip is a failed write.
        absent = (offsets == 0) | (lengths == 0)
        if absent.any() and not (page.is_tiled or self._photometric.model == "bands"):
            raise FormatError(
                "some of its strips were never written; if GDAL left them out on purpose "
                "(SPARSE_OK), give it a nodata value or copy it with gdal_translate"
            )

    @property
    def is_plain(self) -> bool:
        """Whether its rows are stored as they are, so that reading them needs no open `page`."""
        return self._plain

    def on(self, stream: Stream) -> "Grid":
        """Return a plain grid that reads another stream of the same file."""
        other = copy(self)
        other._stream = stream
        return other

    def whole(self) -> Box:
        return tuple(slice(0, count) for count in self._cells)

    @property
    def cell(self) -> tuple[int, int]:
        return self._cell

    def around(self, rows: slice, columns: slice) -> Box:
        """Return the box of the cells that hold some pixels, with all their planes."""
        sides = zip((rows, columns), self._cell, strict=True)
        cells = (slice(side.start // step, -(-side.stop // step)) for side, step in sides)
        return slice(0, self._cells[0]), *cells

    def boxes(self, within: Box, limit: int, all_bands: bool = False) -> Iterator[Box]:
        """Cover a box with boxes of at most `limit` bytes, or failing that of one cell."""
        cell_bytes = prod(self._cell) * self._pixel_bytes * self._photometric.growth
        photometric = self._photometric
        all_bands = all_bands or bool(photometric.alpha or photometric.records.blank)
        if photometric.model == "bands" and not all_bands:
            return aligned_boxes(within, (1, 1, 1), max(1, limit // cell_bytes))
        planes = self._cells[0]  # Colour conversion and per-pixel masks need all planes at once.
        areas = aligned_boxes(within[1:], (1, 1), max(1, limit // (cell_bytes * planes)))
        return ((slice(0, planes), *area) for area in areas)

    def ranges(self, box: Box) -> Iterator[Range]:
        """Yield the bytes of the file that hold a box, in the order in which `read` takes them."""
        page, row_bytes = self._page, self.shape[1] * self._pixel_bytes
        for plane, row, column in product(*(range(axis.start, axis.stop) for axis in box)):
            if self._plain:
                strip, skipped = divmod(row, page.rowsperstrip)
                start = page.dataoffsets[plane * self._segments[1] + strip] + skipped * row_bytes
                yield start, start + row_bytes
            else:
                index = (plane * self._cells[1] + row) * self._cells[2] + column
                yield page.dataoffsets[index], page.dataoffsets[index] + page.databytecounts[index]

    def read(self, box: Box) -> Picture:
        origin = box[1].start * self._cell[0], box[2].start * self._cell[1], box[0].start
        return self._photometric.picture(self._stored(box), self.shape, origin)

    def blank(self) -> Picture:
        """Return a picture of one pixel, which shows the shape and orientation of the whole."""
        pixel = np.zeros((1, 1, self.shape[2]), self._photometric.stored)
        return self._photometric.picture(pixel, self.shape, (0, 0, 0))

    def window(self, top: int, left: int, height: int, width: int, bands: range) -> Array:
        """Return the stored values of any rectangle. A page with one band serves for every band."""
        bands = bands if self.shape[2] > 1 else range(1)
        down, across = self._cell
        box = (
            slice(bands.start, bands.stop) if self._cells[0] > 1 else slice(0, 1),
            slice(top // down, -(-(top + height) // down)),
            slice(left // across, -(-(left + width) // across)),
        )
        if self._last is None or self._last[0] != box:  # One long strip may serve many windows.
            self._last = box, self._stored(box)
        values = self._last[1][top % down :, left % across :, bands.start - box[0].start :]
        return values[:height, :width, : len(bands)]

    def _stored(self, box: Box) -> Array:
        planes, down, across = (range(axis.start, axis.stop) for axis in box)
        top, left = down.start * self._cell[0], across.start * self._cell[1]
        height = min(down.stop * self._cell[0], self.shape[0]) - top
        width = min(across.stop * self._cell[1], self.shape[1]) - left
        check_size(height, width, len(planes) * self._pixel_bytes)
        block = np.empty((len(planes), height, width, self._samples), self._photometric.stored)
        if self._plain:
            for plane, rows in zip(planes, block, strict=True):
                self._copy_rows(plane, top, rows)
            if not block.dtype.newbyteorder(self._page.parent.byteorder).isnative:
                block.byteswap(inplace=True)
        else:
            with quiet():
                for plane, row, column in product(planes, down, across):
                    y, x = row * self._cell[0] - top, column * self._cell[1] - left
                    cell = block[plane - planes.start, y : y + self._cell[0], x : x + self._cell[1]]
                    index = (plane * self._cells[1] + row) * self._cells[2] + column
                    self._decode(index, top + y, left + x, cell)
        return block[0] if len(planes) == 1 else np.moveaxis(block[..., 0], 0, -1)

    def _copy_rows(self, plane: int, top: int, rows: Array) -> None:
        page, row_bytes = self._page, rows[0].nbytes
        while len(rows):
            strip, skipped = divmod(top, page.rowsperstrip)
            index = plane * self._segments[1] + strip
            count = len(rows) if self._joined else min(len(rows), page.rowsperstrip - skipped)
            if not self._joined and (skipped + count) * row_bytes > page.databytecounts[index]:
                raise truncated(f"strip {index} is shorter than its rows")
            self._stream.seek(page.dataoffsets[index] + skipped * row_bytes)
            fill(self._stream, rows[:count].reshape(-1).view(np.uint8))
            rows, top = rows[count:], top + count

    def _decode(self, index: int, top: int, left: int, cell: Array) -> None:
        page = self._page
        offset, length = page.dataoffsets[index], page.databytecounts[index]
        if not offset or not length:
            first = index // prod(self._segments[1:])
            own = self._photometric.records.nodata[first : first + self._samples]
            cell[...] = np.array([sparse_value(cell.dtype, x) for x in own], cell.dtype)
            return
        self._stream.seek(offset)
        data = self._stream.read(length)
        if len(data) < length:
            raise truncated(f"it ends inside strip or tile {index}")
        values = self._codec.decode(data, index, top, left)[: cell.shape[0], : cell.shape[1]]
        if values.shape != cell.shape:
            raise damaged(f"strip or tile {index} has shape {values.shape}, not {cell.shape}")
        cell[...] = values
