"""Decoding with libtiff, which imagecodecs offers only for whole files.

A strip or tile is therefore wrapped in a small TIFF of its own, with the tags of its page.
"""

import struct
from collections.abc import Sequence
from typing import Any

import imagecodecs
import numpy as np

from ogive.core.dtypes import Array

_WIDTH, _HEIGHT, _OFFSETS, _SAMPLES, _ROWS, _COUNTS = 256, 257, 273, 277, 278, 279
_EXTRA_SAMPLES = 338
# Depth, compression, photometric, fill order, fax options, predictor, sample format, YCbCr, LERC.
_CODING_TAGS = (258, 259, 262, 266, 292, 293, 317, 339, 529, 530, 531, 532, 50674)
# The size, the strips or tiles, and where old-style JPEG keeps its tables.
_PAGE_TAGS = (_WIDTH, _HEIGHT, _OFFSETS, _ROWS, _COUNTS, *range(322, 326), *range(512, 522))
_LONG, _RATIONAL, _HEADER = 4, 5, 8


def decode_segment(page: Any, data: bytes, height: int, width: int) -> Array:
    """Return the values of one strip or tile, HWC."""
    samples = page.shaped[4]
    tags = _copied(page, (*_CODING_TAGS, _EXTRA_SAMPLES) if samples > 1 else _CODING_TAGS)
    tags |= {_WIDTH: [width], _HEIGHT: [height], _ROWS: [height], _SAMPLES: [samples]}
    return _decode(page, data, tags | {_OFFSETS: [_HEADER], _COUNTS: [len(data)]})


def decode_page(page: Any) -> Array:
    """Return all of a page whose tags point to other places in the file, HWC."""
    tags = _copied(page, (*_CODING_TAGS, *_PAGE_TAGS)) | {_SAMPLES: [page.samplesperpixel]}
    handle = page.parent.filehandle
    handle.seek(_HEADER)
    return _decode(page, handle.read(), tags)


def _copied(page: Any, codes: Sequence[int]) -> dict[int, list[int]]:
    return {code: np.ravel(page.tags[code].value).tolist() for code in codes if code in page.tags}


def _decode(page: Any, body: bytes, tags: dict[int, list[int]]) -> Array:
    """Decode the file that consists of a header, `body`, long values and one directory."""
    order, entries, values = page.parent.byteorder, b"", b""
    for code, numbers in sorted(tags.items()):
        rational = code in page.tags and page.tags[code].dtype == _RATIONAL
        field = struct.pack(f"{order}{len(numbers)}I", *numbers)
        if len(field) > 4:
            field, values = (
                struct.pack(f"{order}I", _HEADER + len(body) + len(values)),
                values + field,
            )
        kind, count = (_RATIONAL, len(numbers) // 2) if rational else (_LONG, len(numbers))
        entries += struct.pack(f"{order}HHI4s", code, kind, count, field)
    mark = b"II" if order == "<" else b"MM"
    header = struct.pack(f"{order}2sHI", mark, 42, _HEADER + len(body) + len(values))
    directory = struct.pack(f"{order}H", len(tags)) + entries + bytes(4)
    return np.atleast_3d(imagecodecs.tiff_decode(b"".join([header, body, values, directory])))
