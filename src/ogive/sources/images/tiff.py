"""TIFF and GeoTIFF: choosing the page that holds the image, and reading it whole or in slabs."""

import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import imagecodecs  # noqa: F401  (without it tifffile would blame the file for its compression)
import tifffile

from ogive.core.boxes import Box
from ogive.core.errors import BadFileError
from ogive.core.messages import argument
from ogive.sources.faults import FormatError, reading, truncated
from ogive.sources.filesystem import FileSystem, Stamp, Stream, is_file, stamp_of
from ogive.sources.images.gdal import read_sidecar
from ogive.sources.images.quiet import quiet
from ogive.sources.images.tiff_grid import Grid
from ogive.sources.images.tiff_missing import mark_missing
from ogive.sources.images.tiff_photometric import ESSENTIAL_TAGS, Photometric
from ogive.sources.options import INDEX, Options
from ogive.sources.ranges import expect
from ogive.sources.sample import RandomAccess, Slab

_MOST_PAGES_SEARCHED = 256
_REDUCED, _MASK = 0b001, 0b100
_SCALED = "gives its bands a scale or an offset; rasters are read as stored, without them"
_THREE_BYTES = (
    "has 24-bit samples, whose bytes programs order differently; the first is taken as the "
    "highest, and a copy with 32 bits would leave no doubt"
)
_ALPHA = (
    "has an alpha band, so statistics leave out the pixels where that is 0; if it is a "
    "measurement, such as infrared, set " + argument("nodata") + " to none or a number"
)


class _Image(NamedTuple):
    grid: Grid
    photometric: Photometric
    mask: Grid | None
    marking: bool
    """Whether the file's own nodata and masks apply."""
    options: Options

    def read(self, box: Box) -> Slab:
        picture = self.grid.read(box)
        if self.marking:
            picture = mark_missing(picture, self.photometric, self.mask)
        slab = picture.slab(self.options)
        slab.band_names = self.photometric.band_names
        return slab


def whole(stream: Stream, options: Options, path: str, in_file: bool = True) -> Slab:
    with _opened(stream, options, path, in_file) as image:
        expect(stream, image.grid.ranges(image.grid.whole()))
        return image.read(image.grid.whole())


def slabs(
    stream: Stream,
    options: Options,
    path: str,
    limit: int,
    share: int,
    shares: int,
    all_bands: bool,
    parsed: dict[Stamp, Any],
) -> Iterator[Slab]:
    """Yield part number `share` of `shares`, in slabs of whole strips or tiles of `limit` bytes.

    Parsing the tags takes as long as reading a plain share. So the first share of a plain image
    leaves it in `parsed`, where the others find it unless the file has changed.
    """
    with ExitStack() as files:
        stamp = stamp_of(options.fs, path, stream) if shares > 1 else None
        if stamp in parsed:
            image = parsed[stamp]._replace(grid=parsed[stamp].grid.on(stream))
        else:
            image = files.enter_context(_opened(stream, options, path, in_file=True))
            if stamp and image.grid.is_plain and image.mask is None:
                parsed[stamp] = image
        grid = image.grid

        def boxes() -> Iterator[Box]:
            return islice(grid.boxes(grid.whole(), limit, all_bands), share, None, shares)

        expect(stream, (stored for box in boxes() for stored in grid.ranges(box)), limit)
        yield from map(image.read, boxes())


@contextmanager
def random_access(stream: Stream, options: Options, path: str) -> Iterator[RandomAccess | None]:
    """Open the image for reading boxes that have all its bands, unless it must be turned."""

    def read_box(box: Box, limit: int) -> Iterator[Slab]:
        with reading(path, "images"):
            cells = grid.around(*box[:2])
            expect(
                stream, (x for some in grid.boxes(cells, limit) for x in grid.ranges(some)), limit
            )
            yield from map(image.read, grid.boxes(cells, limit))

    with _opened(stream, options, path, in_file=True) as image:
        grid = image.grid
        blank = grid.blank()
        slab = blank.slab(options)
        cell = *grid.cell, slab.shape[2]
        upright = blank.orientation == 1
        yield RandomAccess(slab.shape, slab.dtype.itemsize, cell, read_box) if upright else None


def shape(stream: Stream, options: Options, path: str) -> tuple[int, ...]:
    """Return the shape that `whole` gives for bytes that are in no file, from the tags alone."""
    with _opened(stream, options, path, in_file=False) as image:
        return image.grid.blank().slab(options).shape


def band_names(stream: Stream, options: Options, path: str) -> list[str] | None:
    """Return a raster's band descriptions, some of which may be empty, or None for a picture."""
    stream.seek(0)
    with quiet(), tifffile.TiffFile(stream) as file:
        return Photometric(_first_image(file)[0], read_sidecar(options.fs, path)).band_names


@contextmanager
def _opened(stream: Stream, options: Options, path: str, in_file: bool) -> Iterator[_Image]:
    """Parse and check the tags.

    Bytes that are not `in_file` have no sidecar files, and their nodata and masks are ignored.
    """
    fs, marking = options.fs, in_file and options.use_tags
    stream.seek(0)
    with ExitStack() as files:
        with quiet():
            file = files.enter_context(tifffile.TiffFile(stream))
            page, inner, more = _first_image(file)
            _check_tags(file, page)
            sidecar = read_sidecar(fs, path) if in_file else None
            photometric = Photometric(page, sidecar, as_stored=options.color == INDEX)
            grid, mask = Grid(stream, page, photometric), None
            if marking and inner is not None:
                mask = _mask(stream, inner, grid, photometric)
            elif marking and is_file(fs, f"{path}.msk"):
                mask = _mask_beside(fs, f"{path}.msk", files, grid, photometric)
            elif marking and photometric.model == "bands" and not more:
                _check_last_page(file)
        if more:
            options.note_once(path, "has several pages; only the first of any TIFF is read")
        if photometric.unconverted_space:
            options.note_once(
                path, f"is {photometric.unconverted_space}; such bands are not converted to RGB"
            )
        if page.bitspersample == 24 and photometric.stored.kind == "u" and not photometric.by_gdal:
            options.note_once(path, _THREE_BYTES)
        if in_file and photometric.records.scaled:
            options.note_once(path, _SCALED)
        if marking and photometric.alpha and mask is None:
            options.note_once(path, _ALPHA)
        yield _Image(grid, photometric, mask, marking, options)


def _mask(stream: Stream, page: Any, image: Grid, photometric: Photometric) -> Grid:
    mask, (height, width, bands) = Grid(stream, page, Photometric(page)), image.shape
    if mask.shape not in (
        (height, width, 1),
        (height, width, photometric.model == "bands" and bands),
    ):
        raise FormatError(f"its mask has shape {mask.shape}, and its values have {image.shape}")
    return mask


def _mask_beside(
    fs: FileSystem, path: str, files: ExitStack, image: Grid, photometric: Photometric
) -> Grid:
    try:
        with reading(path):
            files.enter_context(stream := fs.open(path))
            page = _first_image(files.enter_context(tifffile.TiffFile(stream)))[0]
            return _mask(stream, page, image, photometric)
    except BadFileError as error:  # Report it against the image, which is the file to skip.
        name = os.path.basename(path)
        raise FormatError(f"{name}, beside it, cannot be used: {error.reason}") from error


def _check_last_page(file: Any) -> None:
    """Refuse a file that points to a page past its end: GDAL writes masks last."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(file.pages.next_page_offset)
    link = handle.read(layout.offsetsize).ljust(layout.offsetsize, b"\0")
    if struct.unpack(layout.offsetformat, link)[0] >= handle.size:
        raise truncated("a later page, which may be its mask, is missing")


def _first_image(file: Any) -> tuple[Any, Any, bool]:
    """Return the first page that is no overview or mask, its mask, and whether others follow."""
    if not file.pages:
        raise truncated("it holds no TIFF page")
    first = file.pages.first
    later = (page.aspage() for page in islice(file.pages, 1, _MOST_PAGES_SEARCHED))
    # Cameras and scanners put a thumbnail first, and the image in one of its SubIFDs.
    below = first.pages if first.is_reduced and first.subifds else ()
    pages = (page for page in chain([first], below, later) if not page.subfiletype & _REDUCED)
    page = next((page for page in pages if not page.subfiletype & _MASK), first)
    mask, other = None, next(pages, None)
    while other is not None and other.subfiletype & _MASK:
        if mask is None and other.shaped[2:4] == page.shaped[2:4]:
            mask = other
        other = next(pages, None)
    # ImageJ, MetaMorph and tifffile itself can describe a whole stack in a single page.
    stacked = (
        (file.is_imagej and file.imagej_metadata.get("images", 1) > 1)
        or first.is_stk
        or '"truncated": true' in first.description
    )
    return page, mask, stacked or other is not None


def _check_tags(file: Any, page: Any) -> None:
    """Refuse a page with an essential tag that tifffile could not read, and so left out."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entry = f"{layout.byteorder}H{layout.tagsize - 2}x"
    for (code,) in struct.iter_unpack(entry, handle.read(count * layout.tagsize)):
        if code in ESSENTIAL_TAGS and code not in page.tags:
            raise FormatError(f"it is truncated or damaged (TIFF tag {code} cannot be read)")
