"""JPEGs that libjpeg warns about or simplejpeg rejects. They are read if no pixel is affected."""

import re

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, truncated, unexplained
from ogive.sources.images.jpeg_codes import MOST_SLACK, is_intact
from ogive.sources.images.jpeg_layout import Layout

_FILLER = b"\xa5\x3c\x96\x69" * 16  # Anything but the zeros that libjpeg puts for missing data.


def decode(data: bytes, height: int, model: str) -> Array:
    """Return the pixels, HWC. `model` names the file's own colours, as simplejpeg does."""
    # libjpeg reports only its first warning, so an oddity in a header could hide real damage.
    layout = Layout(data, height)
    if layout.arithmetic and not layout.ended:  # Running out of such data is no error.
        raise truncated("the JPEG's end marker is missing")
    result = _strictly(layout.joined(), model)
    if isinstance(result, str) and _stray_bytes(result) > MOST_SLACK:
        if not layout.complete():
            raise _broken(layout)
        result = _strictly(layout.joined(_without_padding), model)
        if isinstance(result, str) and not 0 < _stray_bytes(result) <= MOST_SLACK:
            if layout.arithmetic or layout.lossless or not is_intact(layout):
                raise _broken(layout)
            return _leniently(layout.joined())
    if not isinstance(result, str):
        return result
    if result.startswith("Corrupt JPEG data") and not _stray_bytes(result):
        raise _broken(layout)
    values = _leniently(layout.joined())
    # If data is missing anywhere, then the pixels depend on what comes after it.
    if not layout.arithmetic and not np.array_equal(
        values, _leniently(layout.joined(lambda interval: interval + _FILLER))
    ):
        raise _broken(layout)
    return values


def _strictly(data: bytes, model: str) -> Array | str:
    """Return the pixels, or else libjpeg's first warning or error."""
    try:
        return np.asarray(simplejpeg.decode_jpeg(data, model, strict=True))
    except ValueError as error:
        return str(error)


def _leniently(data: bytes) -> Array:
    """Decode with imagecodecs, which ignores warnings and takes any depth and subsampling."""
    import imagecodecs

    try:
        return np.atleast_3d(imagecodecs.jpeg8_decode(data))
    except imagecodecs.Jpeg8Error as error:
        raise unexplained(str(error)) from error


def _stray_bytes(warning: str) -> int:
    found = re.search(r"(\d+) extraneous bytes", warning)
    return int(found[1]) if found else 0


def _without_padding(interval: bytes) -> bytes:
    """Shorten a trailing run of equal bytes to two, since those may belong to the last code."""
    return interval[: len(interval.rstrip(interval[-1:])) + 2]


def _broken(layout: Layout) -> FormatError:
    if layout.ended:
        return damaged("some of its compressed pixels are missing or altered")
    return truncated("it ends before its last pixel")
