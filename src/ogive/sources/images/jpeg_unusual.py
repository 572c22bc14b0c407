"""JPEGs that libjpeg warns about or simplejpeg rejects. They are read if no pixel is affected."""

import re
from contextlib import suppress

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, truncated, unexplained
from ogive.sources.images.jpeg import decoded
from ogive.sources.images.jpeg_codes import MOST_SLACK, is_intact
from ogive.sources.images.jpeg_layout import Layout

_FILLER = b"\xa5\x3c\x96\x69" * 16  # Anything but the zeros that libjpeg puts for missing data.


def decode(data: bytes, height: int, model: str, least: tuple[int, int], divisor: int) -> Array:
    """Return the pixels, HWC. `model` names the file's own colours, as simplejpeg does.

    If `divisor` is over 1, they are shrunk by that factor, to the height and width `least`.
    """
    layout = Layout(data, height)
    values = _verified(layout, model, least)
    if divisor == 1 or values.shape[:2] == least:
        return values
    with suppress(ValueError):
        return decoded(layout.joined(), model, least, strict=False)
    from PIL import Image  # simplejpeg rejects rare kinds of subsampling.

    channels = map(Image.fromarray, values.transpose(2, 0, 1))
    return np.dstack([np.asarray(channel.reduce(divisor)) for channel in channels])


def _verified(layout: Layout, model: str, least: tuple[int, int]) -> Array:
    """Return the pixels unless some are damaged. They are shrunk only if libjpeg has no warning."""
    # libjpeg reports only its first warning, so an oddity in a header could hide real damage.
    if layout.arithmetic and not layout.ended:  # Running out of such data is no error.
        raise truncated("the JPEG's end marker is missing")
    result = _strictly(layout.joined(), model, least)
    if isinstance(result, str) and _stray_bytes(result) > MOST_SLACK:
        if not layout.complete():
            raise _broken(layout)
        result = _strictly(layout.joined(_without_padding), model, least)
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


def _strictly(data: bytes, model: str, least: tuple[int, int]) -> Array | str:
    """Return the pixels, or else libjpeg's first warning or error."""
    try:
        return decoded(data, model, least)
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
