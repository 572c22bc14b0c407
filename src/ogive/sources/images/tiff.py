"""TIFF and GeoTIFF: which page is the data, and reading it whole or in slabs."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, FileIO
from itertools import chain, islice
from typing import Any

import imagecodecs  # noqa: F401  (without it tifffile would blame the file for its compression)
import tifffile

from ogive.sources.faults import FormatError, cut_short
from ogive.sources.images.quiet import quiet
from ogive.sources.images.tiff_grid import Grid
from ogive.sources.images.tiff_meaning import ESSENTIAL_TAGS, Meaning
from ogive.sources.options import Options
from ogive.sources.sample import Slab

_MOST_PAGES_SEARCHED = 256


def whole(stream: FileIO | BytesIO, options: Options, path: str) -> Slab:
    with _opened(stream, options, path) as grid:
        return grid.read(grid.whole()).slab(options)


def slabs(
    stream: FileIO, options: Options, path: str, limit: int, share: int, shares: int
) -> Iterator[Slab]:
    """Yield one of `shares` shares of the image, in whole strips or tiles, `limit` bytes a time."""
    with _opened(stream, options, path) as grid:
        for box in islice(grid.boxes(limit), share, None, shares):
            yield grid.read(box).slab(options)


@contextmanager
def _opened(stream: FileIO | BytesIO, options: Options, path: str) -> Iterator[Grid]:
    stream.seek(0)
    with quiet():
        file = tifffile.TiffFile(stream)
    with file:
        with quiet():
            page, more = _first_image(file)
            _check_tags(file, page)
            meaning = Meaning(page)
            grid = Grid(stream, page, meaning)
        if more:
            options.note_once(path, "has several pages; only the first of any TIFF is read")
        if meaning.foreign:
            options.note_once(path, f"is {meaning.foreign}; such bands are not converted to RGB")
        yield grid


def _first_image(file: Any) -> tuple[Any, bool]:
    """Return the first page that is no overview, thumbnail or mask, and whether others follow."""
    if not file.pages:
        raise cut_short("it holds no TIFF page")
    first = file.pages.first
    later = (page.aspage() for page in islice(file.pages, 1, _MOST_PAGES_SEARCHED))
    # Cameras and scanners put a thumbnail first and hang the image below it.
    below = first.pages if first.is_reduced and first.subifds else ()
    images = (page for page in chain([first], below, later) if not page.subfiletype & 0b101)
    page = next(images, first)
    # ImageJ, MetaMorph and tifffile itself can describe a whole stack in a single page.
    stacked = (
        (file.is_imagej and file.imagej_metadata.get("images", 1) > 1)
        or first.is_stk
        or '"truncated": true' in first.description
    )
    return page, stacked or next(images, None) is not None


def _check_tags(file: Any, page: Any) -> None:
    """Refuse a page with an essential tag that tifffile could not read, and so left out."""
    layout, handle = file.tiff, file.filehandle
    handle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
    entry = f"{layout.byteorder}H{layout.tagsize - 2}x"
    for (code,) in struct.iter_unpack(entry, handle.read(count * layout.tagsize)):
        if code in ESSENTIAL_TAGS and code not in page.tags:
            raise FormatError(f"it is truncated or damaged (TIFF tag {code} cannot be read)")
