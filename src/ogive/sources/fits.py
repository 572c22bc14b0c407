"""The images in FITS files.

astropy takes about a millisecond to open a file, so plain images are found without it.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.buffers import borrowed
from ogive.sources.faults import FormatError, counted, not_a, reading, truncated
from ogive.sources.filesystem import FileSystem, Stamp, Stream, stamp_of
from ogive.sources.raw import fill, reopened

_PLAIN, _GZIPPED = b"SIMPLE", b"\x1f\x8b"
_BLOCK, _STEP = 2880, 256 << 10
_KEYWORDS = rb"SIMPLE|XTENSION|BITPIX|NAXIS|PCOUNT|GCOUNT|GROUPS|BSCALE|BZERO|END {5}"
_NEXT_CARD = re.compile(rb"(?:.{80})*?(?=%b)(.{8})..(.{70})" % _KEYWORDS, re.DOTALL)
_STORED = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_OTHER_SIGN = {(8, -128): "i1", (16, 2**15): ">u2", (32, 2**31): ">u4", (64, 2**63): ">u8"}
"""The dtypes that FITS lacks, by the BITPIX and BZERO that stand for them."""


class Image(NamedTuple):
    """An image whose values may not have been read yet."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    read_into: Callable[[Array], None]


def images(fs: FileSystem, path: str, numbers: Sequence[int]) -> list[Image]:
    """Return the images of some HDUs, which are counted from 1, with BSCALE and BZERO applied."""
    with reading(path, "fits"):
        if fs.info(path).kind != "file":
            raise FormatError("it is a folder, a pipe or a device, not a regular file")
        with fs.open(path) as stream:
            stamp = stamp_of(fs, path, stream)
            try:
                found = _plain_images(fs, path, stamp, stream, numbers)
            except (KeyError, ValueError):  # It is compressed, scaled or broken.
                found = _by_astropy(stream, stamp[0], numbers)
    return [found[number] for number in numbers]


def _plain_images(
    fs: FileSystem, path: str, stamp: Stamp, stream: Stream, numbers: Sequence[int]
) -> dict[int, Image]:
    """Find images that are stored as they are. Anything else raises `KeyError` or `ValueError`."""
    found, start = {}, 0
    for number in range(1, max(numbers) + 1):
        stream.seek(start)
        cards = _cards(stream, b"XTENSION" if start else _PLAIN)
        bits, start = int(cards[b"BITPIX"]), stream.tell()
        shape = tuple(int(cards[b"NAXIS%d" % i]) for i in range(int(cards[b"NAXIS"]), 0, -1))
        extra, groups = int(cards.get(b"PCOUNT", 0)), int(cards.get(b"GCOUNT", 1))
        nbytes = (prod(shape) + extra) * np.dtype(_STORED[bits]).itemsize if shape else 0
        if min([*shape, extra + 1]) < 1 or groups != 1 or start + nbytes > stamp[0]:
            raise ValueError
        if number in numbers:
            is_image = cards.get(b"XTENSION", b"IMAGE").strip(b"' ") == b"IMAGE"
            if not (is_image and shape) or float(cards.get(b"BSCALE", 1)) != 1:
                raise ValueError
            zero = float(cards.get(b"BZERO", 0))
            stored = np.dtype(_OTHER_SIGN[bits, zero] if zero else _STORED[bits])  # type: ignore[index]
            read = partial(_read, fs, path, stamp, start, stored, bool(zero))
            found[number] = Image(stored.newbyteorder("="), shape, read)
        start += -(-nbytes // _BLOCK) * _BLOCK
    return found


def _cards(stream: Stream, first: bytes) -> dict[bytes, bytes]:
    """Read a header that starts with the keyword `first`, and return the cards that lay it out."""
    cards: dict[bytes, bytes] = {}
    while len(block := stream.read(_BLOCK)) == _BLOCK and (cards or block.startswith(first)):
        at = 0
        while card := _NEXT_CARD.match(block, at):
            if (keyword := card[1].rstrip()) == b"END":
                return cards
            cards.setdefault(keyword, card[2].partition(b"/")[0])
            at = card.end()
    raise ValueError


def _read(
    fs: FileSystem,
    path: str,
    stamp: Stamp,
    start: int,
    stored: np.dtype[Any],
    other_sign: bool,
    out: Array,
) -> None:
    """Read an image into `out`, in steps that stay in cache while their bytes are swapped."""
    flat, step = out.reshape(-1), _STEP // stored.itemsize
    with reopened(fs, path, stamp) as stream, borrowed(min(out.nbytes, _STEP)) as buffer:
        stream.seek(start)
        for at in range(0, len(flat), step):
            part = flat[at : at + step]
            fill(stream, data := buffer[: part.nbytes])
            part[...] = data.view(stored)
            if other_sign:
                part.view(f"u{stored.itemsize}")[...] ^= 1 << 8 * stored.itemsize - 1


def _by_astropy(stream: Stream, size: int, numbers: Sequence[int]) -> dict[int, Image]:
    stream.seek(0)
    if not (head := stream.read(12)).startswith((_PLAIN, _GZIPPED)):
        raise not_a("a FITS file", head)
    from astropy.io import fits

    stream.seek(0)
    with fits.open(stream, memmap=False, ignore_blank=True) as units:
        end = size if head.startswith(_PLAIN) else None
        arrays = {number: _image(units, number, end) for number in set(numbers)}
    return {
        number: Image(x.dtype.newbyteorder("="), x.shape, partial(np.copyto, src=x))
        for number, x in arrays.items()
    }


def _image(units: Any, number: int, size: int | None) -> Array:
    """Return the image of one HDU, in a file of `size` bytes unless that is compressed."""
    try:
        unit = units[number - 1]
    except IndexError:
        raise FormatError(
            f"it has {counted(len(units), 'HDU')}, so none with the number {number}; "
            "hdu_indices counts from 1, which is the primary HDU"
        ) from None
    if not unit.is_image or not unit.shape:
        raise FormatError(f"its HDU {number} holds no image; choose another with hdu_indices")
    place = unit.fileinfo()
    # Some writers do not pad the last block. Only an uncompressed image says where it ends in that.
    least = place["datSpan"] - _BLOCK + 1 if hasattr(unit, "compression_type") else unit.size
    if size is not None and place["datLoc"] + least > size:
        raise truncated(f"it ends inside its HDU {number}")
    values: Array = unit.data
    return values
