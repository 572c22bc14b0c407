"""BMP.

Pillow supports few layouts of bit fields and misreads some grey palettes, so it is used only for
run-length coding. Uncompressed rows are read here with NumPy.
"""

import struct

import numpy as np

from ogive.core.boxes import boxes
from ogive.core.dtypes import Array
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Picture
from ogive.sources.options import INDEX

_PLAIN, _RLE8, _RLE4, _FIELDS, _JPEG, _PNG, _ALPHA_FIELDS = range(7)
_WINDOWS_HEADERS, _CORE_HEADER = (40, 52, 56, 108, 124), 12
_FILE_HEADER = 14
_BGRA = (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
_DEFAULT_MASKS = {16: (0x7C00, 0x3E0, 0x1F), 24: _BGRA[:3], 32: _BGRA[:3]}
_STEP = 1 << 15  # Pixels converted at a time, so that the temporaries stay in cache.
_REMEDY = "save it as PNG"


def decode(data: bytes, color: str) -> Picture:
    offset, size = (int.from_bytes(data[at : at + 4], "little") for at in (10, 14))
    if len(data) >= 18 and size not in (_CORE_HEADER, *range(16, 65), *_WINDOWS_HEADERS):
        raise damaged(f"its BMP header claims {size:,} bytes")
    if len(data) < max(_FILE_HEADER + size, 18):
        raise truncated("it ends inside its BMP header")
    end = _FILE_HEADER + size
    form = "<HHxxH" if size == _CORE_HEADER else "<iixxHI12xI"
    fields = struct.unpack_from(form, data[18:end].ljust(36, b"\0"))  # OS/2 may leave out the rest.
    width, height, bits, coding, colors = (*fields, 0, 0)[:5]
    check_size(abs(height), width)
    if bits == 64 or (coding, bits) in ((3, 1), (4, 24)):
        raise unsupported("a BMP of 64 bits or with OS/2's own compression", _REMEDY)
    if coding in (_JPEG, _PNG):
        from ogive.sources.images import jpeg, png

        inner = jpeg.decode if coding == _JPEG else png.decode
        return inner(data[offset:], color)

    if bits in _DEFAULT_MASKS and coding in (_PLAIN, _FIELDS, _ALPHA_FIELDS):
        masks: tuple[int, ...] = _DEFAULT_MASKS[bits]
        if coding != _PLAIN and bits != 24:
            count = 4 if size >= 56 or coding == _ALPHA_FIELDS else 3
            end = max(end, 54 + 4 * count)
            given = struct.unpack(f"<{count}I", data[54 : 54 + 4 * count].ljust(4 * count, b"\0"))
            masks = given if any(given) else _BGRA if bits == 32 else masks
        return _from_fields(_rows(data, max(offset, end), width, height, bits), bits // 8, masks)
    if (coding, bits) not in ((_RLE8, 8), (_RLE4, 4), *((_PLAIN, n) for n in (1, 2, 4, 8))):
        raise damaged(f"its BMP header gives {bits} bits with compression {coding}")

    entry, colors = 3 if size == _CORE_HEADER else 4, colors or 1 << bits
    if offset <= end:  # Some writers do not count the palette.
        offset = end + entry * colors
    if coding == _PLAIN:
        indices = _rows(data, offset, width, height, bits)
        if bits == 1:
            indices = np.unpackbits(indices, axis=1)
        elif bits < 8:
            shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
            indices = (indices[..., None] >> shifts).reshape(len(indices), -1) & (1 << bits) - 1
    else:
        indices = _run_lengths(data[offset:], width, height, bits, coding)
    if color == INDEX:
        return Picture.plain(indices[:, :width])
    colors = min(colors, 1 << bits, len(data[end:offset]) // entry)
    palette = np.frombuffer(data, np.uint8, colors * entry, end).reshape(colors, entry)
    return Picture.plain(_looked_up(indices[:, :width], palette[:, 2::-1]))


def _rows(data: bytes, offset: int, width: int, height: int, bits: int) -> Array:
    """Return the bytes of each row, top first. A positive height means the bottom is first."""
    length, stride = -(-width * bits // 8), -(-width * bits // 32) * 4
    if offset + (abs(height) - 1) * stride + length > len(data):
        raise truncated("it ends before its last pixel")
    rows = np.ndarray((abs(height), length), np.uint8, data, offset, (stride, 1))
    return rows[::-1] if height > 0 else rows


def _from_fields(rows: Array, pixel_bytes: int, masks: tuple[int, ...]) -> Picture:
    """Scale each channel to 8 bits, or to the widest if one has more."""
    masks = masks if masks[-1] else masks[:3]
    depth = max(8, *(mask.bit_count() for mask in masks))
    full_scale, cells = (1 << depth) - 1, rows.reshape(len(rows), -1, pixel_bytes)
    values = np.zeros((*cells.shape[:2], len(masks)), np.min_scalar_type(full_scale))
    for channel, mask in enumerate(masks):
        shift = max(0, (mask & -mask).bit_length() - 1)
        most = mask >> shift
        if most & (most + 1) or mask >> 8 * pixel_bytes:
            raise damaged(f"its BMP header has the impossible mask {mask:#x}")
        if most == full_scale == 255 and shift % 8 == 0:
            values[..., channel] = cells[..., shift // 8]
        elif most:
            wide = np.min_scalar_type(max(mask, most * full_scale)).type
            for box in boxes(cells.shape[:2], _STEP):
                field = cells[box].view(f"<u{pixel_bytes}")[..., 0] >> shift & wide(most)
                values[..., channel][box] = field * full_scale // most
    return Picture(values, "rgb", full_scale)


def _run_lengths(coded: bytes, width: int, height: int, bits: int, coding: int) -> Array:
    """Decode run-length data to palette indices, using Pillow with an identity palette."""
    from ogive.sources.images.pillow import first_frame

    palette = np.arange(256, dtype=np.uint8).repeat(4).tobytes()
    header = struct.pack("<2s8xIIiiHHI12xI4x", b"BM", 1078, 40, width, height, 1, bits, coding, 256)
    return first_frame(header + palette + coded)


def _looked_up(indices: Array, palette: Array) -> Array:
    """Apply a palette. As in Pillow, the result is grey if it counts up from 0 or is 0 and 255."""
    greys = [0, 255] if len(palette) == 2 else np.arange(len(palette))
    table = np.zeros((256, 3), np.uint8)
    table[: len(palette)] = palette
    table = table[:, :1] if np.equal(palette.T, greys).all() else table
    values = np.empty((*indices.shape, table.shape[1]), np.uint8)
    for box in boxes(indices.shape, _STEP):
        values[box] = table.take(indices[box], axis=0)
    return values
