"""The images in FITS files, which astropy parses."""

from collections.abc import Sequence
from typing import Any

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, counted, not_a, reading, truncated
from ogive.sources.filesystem import FileSystem, regular_file, stamp_of

_PLAIN, _GZIPPED = b"SIMPLE", b"\x1f\x8b"
_BLOCK = 2880


def images(fs: FileSystem, path: str, numbers: Sequence[int]) -> list[Array]:
    """Return the images of some HDUs, which are counted from 1, with BSCALE and BZERO applied."""
    with reading(path, "fits"):
        from astropy.io import fits

        regular_file(fs, path)
        with fs.open(path) as stream:
            if not (head := stream.read(12)).startswith((_PLAIN, _GZIPPED)):
                raise not_a("a FITS file", head)
            size = stamp_of(fs, path, stream)[0] if head.startswith(_PLAIN) else None
            stream.seek(0)
            with fits.open(stream, memmap=False, ignore_blank=True) as units:
                found = {number: _image(units, number, size) for number in set(numbers)}
    return [found[number] for number in numbers]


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
    if values.dtype.isnative:
        return values
    return values.byteswap(inplace=values.flags.writeable).view(values.dtype.newbyteorder())
