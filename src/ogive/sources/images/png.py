"""PNG, keeping all 16 bits of grey and colour.

libpng is given only the chunks that hold pixels. A metadata chunk that is damaged, or too large for
libpng, therefore does not stop a file from being read.
"""

import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import imagecodecs
import numpy as np

from ogive.core.dtypes import UINT8, UINT16, Array
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.images import exif
from ogive.sources.images.colors import copy_pixels
from ogive.sources.images.limits import check_length, check_size
from ogive.sources.images.picture import Contents, Picture, StoredSize
from ogive.sources.images.quiet import quiet
from ogive.sources.options import INDEX

_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_GREY, _PALETTE = 0, 3
_RGB_BYTES = bytes([8, 2])  # The bits and the colour type.
_GREATEST_RATIO = 1032  # Of deflate.
_LONGEST_SIDE = 1_000_000  # Of libpng, which imagecodecs gives no way to raise.
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_EXIF_TEXT = b"Raw profile type exif\0"
_STEP = 1 << 14
_CHUNK_START = struct.Struct(">I4s")  # The length of its body, and its name.
_CHECKSUM = struct.Struct(">I")
_END = b"\0\0\0\0IEND\xae\x42\x60\x82"


def decode(data: bytes, color: str) -> Picture:
    _, _, bits, color_type, _ = _read_header(data)
    chunks, orientation = _pixel_chunks(memoryview(data))
    if color != INDEX or color_type not in (_GREY, _PALETTE):
        return Picture.plain(_pixels(data, chunks), orientation)
    # Indices are stored as grey is. The decoder stretches grey of under 8 bits to 0..255.
    header = _chunk(b"IHDR", data[16:25] + bytes([_GREY]) + data[26:29])
    values = _pixels(data[:8] + header, [header, *(x for x in chunks if x[4:8] == b"IDAT")])
    if bits >= 8:
        return Picture.plain(values, orientation)
    full_scale = (1 << bits) - 1
    return Picture(values[..., None] // (255 // full_scale), "gray", full_scale, orientation)


def _pixels(
    head: bytes | memoryview, chunks: list[bytes | memoryview], out: Array | None = None
) -> Array:
    """Decode the chunks of a file that starts with `head`, into `out` if libpng reads them."""
    width, height, bits, color_type = struct.unpack_from(">IIBB", head, 16)
    bare = b"".join([head[:8], *chunks, _END])
    if height > _LONGEST_SIDE or width > _LONGEST_SIDE:
        from ogive.sources.images.pillow import first_frame

        if bits == 16 and color_type != 0:  # Pillow would narrow it.
            what = f"16-bit colour in a PNG with a side of over {_LONGEST_SIDE:,} pixels"
            raise unsupported(what, "convert it to TIFF")
        values = first_frame(bare)
        grey_with_alpha = color_type in (0, 4) and values.ndim == 3  # Pillow repeats the grey.
        return values[..., 2:] if grey_with_alpha else values
    try:
        with quiet():
            return np.asarray(imagecodecs.png_decode(bare, out=out))
    except (RuntimeError, ValueError) as error:  # libpng's own words arrive garbled.
        raise damaged("its compressed pixels do not fit its header") from error


def stored_size(data: memoryview) -> StoredSize:
    """Return the size without the bands, since libpng may ignore a transparency chunk."""
    height, width, bits, _, least_bytes = _read_header(data)
    _, orientation, start = _read_metadata(data)
    test = None
    if start and orientation <= 1:
        test = partial(_has_only_pixels_after, bytes(data[:start]), least_bytes)
    return StoredSize(height, width, None, orientation, False, UINT16 if bits > 8 else UINT8, test)


def _has_only_pixels_after(head: bytes, least_bytes: int, data: Contents) -> bool:
    """Whether a file is `head`, one chunk of pixels, and just enough bytes for the end chunk."""
    length = len(data) - len(head) - 24
    if not least_bytes <= length < 1 << 31:
        return False
    start = head + _CHUNK_START.pack(length, b"IDAT")
    return start.startswith(data[: len(start)])  # type: ignore[arg-type, unused-ignore]


def writer(stored: StoredSize, bands: int) -> Callable[[Contents, Array], bool]:
    """Return what checks an image and decodes it as RGB."""
    return _write


def _write(contents: Contents, pixels: Array) -> bool:
    data = memoryview(contents)  # type: ignore[arg-type, unused-ignore]
    chunks, _ = _pixel_chunks(data)
    is_rgb = data[24:26] == _RGB_BYTES and chunks[1][4:8] == b"IDAT"
    values = _pixels(data, chunks, pixels if is_rgb and pixels.itemsize == 1 else None)
    if values is not pixels:
        copy_pixels(pixels, np.atleast_3d(values))
    return True


def described_size(data: bytes) -> StoredSize:
    """Like `stored_size`, but with the bands that the chunks describe."""
    height, width, _, color_type, _ = _read_header(data)
    transparent, orientation, _ = _read_metadata(memoryview(data))
    bands = 3 if color_type == _PALETTE else _CHANNELS[color_type]
    return StoredSize(height, width, bands + bands % 2 * transparent, orientation)


def _read_metadata(data: memoryview) -> tuple[bool, int, int]:
    """Return whether there is a transparency chunk, the orientation, and where the pixels start.

    The start is 0 unless they are in one chunk, which is the last before the end.
    """
    at, transparent, orientation, first, last = 8, False, 0, 0, 0
    while at + 12 <= len(data):
        length, name = _CHUNK_START.unpack_from(data, at)
        if name == b"IEND" or (end := at + 8 + length) > len(data):
            break
        if name == b"IDAT":
            first = first or at
        elif name == b"tRNS":
            transparent = True
        else:
            orientation = _orientation_after(orientation, name, data[at + 8 : end])
        last, at = at, end + 4
    return transparent, orientation, first if first == last else 0


def _orientation_after(earlier: int, name: bytes, body: memoryview) -> int:
    """Return the orientation that holds after a chunk."""
    if name == b"eXIf":
        return exif.orientation(bytes(body))
    if name in (b"tEXt", b"zTXt") and body[: len(_EXIF_TEXT)] == _EXIF_TEXT:
        return earlier or _orientation_in_text(name, bytes(body))
    return earlier


def _read_header(data: bytes | memoryview) -> tuple[int, int, int, int, int]:
    """Return the height, the width, a value's bits, the colour type and the file's least bytes."""
    if len(data) < 33:
        raise truncated("it ends inside its PNG header")
    first, width, height, bits, color_type = struct.unpack_from(">4sIIBB", data, 12)
    if first == b"CgBI":
        raise unsupported("Apple's CgBI variant of PNG", "save it as a standard PNG")
    if first != b"IHDR" or color_type not in _CHANNELS:
        raise damaged("its PNG header is invalid")
    check_size(height, width)
    least = height * width * _CHANNELS[color_type] * bits // 8 // _GREATEST_RATIO
    check_length(height, width, least, len(data))
    return height, width, bits, color_type, least


def _pixel_chunks(data: memoryview) -> tuple[list[bytes | memoryview], int]:
    """Check that the pixels are whole, and return their chunks and the orientation.

    libpng would notice too, but each of its errors makes imagecodecs drop a reference to None
    that it does not own, and some thousands of those abort Python 3.11.
    """
    at, last, orientation, started = 8, len(data) - 12, 0, False
    chunks: list[bytes | memoryview] = []
    while at <= last:
        length, name = _CHUNK_START.unpack_from(data, at)
        end = at + 8 + length
        if name == b"IEND":
            if not started:
                raise damaged("it holds no pixels")
            return chunks, orientation
        if end + 4 > len(data):
            break
        if name in _PIXEL_CHUNKS:
            if zlib.crc32(data[at + 4 : end]) != _CHECKSUM.unpack_from(data, end)[0]:
                raise damaged(f"its {name.decode()} chunk fails its checksum")
            chunks.append(data[at : end + 4])
            if name == b"IDAT" and length and not started:
                started = True
                if length > 1 and data[at + 8] != 0x78:  # Some writers understate zlib's window.
                    chunks[-1] = _chunk(name, b"\x78\x9c" + data[at + 10 : end])
        else:
            orientation = _orientation_after(orientation, name, data[at + 8 : end])
        at = end + 4
    if not _stream_ends(chunks):
        raise truncated("it ends before its last pixel")
    return chunks, orientation


def _chunk(name: bytes, body: bytes) -> bytes:
    return _CHUNK_START.pack(len(body), name) + body + zlib.crc32(name + body).to_bytes(4)


def _stream_ends(chunks: list[bytes | memoryview]) -> bool:
    """Whether the compressed pixels are complete, in a file that lacks its end chunk."""
    stream = zlib.decompressobj()
    with suppress(zlib.error):
        for body in (chunk[8:-4] for chunk in chunks if chunk[4:8] == b"IDAT"):
            for at in range(0, len(body), _STEP):
                stream.decompress(body[at : at + _STEP])
    return stream.eof


def _orientation_in_text(name: bytes, body: bytes) -> int:
    """ImageMagick writes EXIF as hexadecimal text, after three lines of its own."""
    text = body.removeprefix(_EXIF_TEXT)
    try:
        if name == b"zTXt":
            text = zlib.decompressobj().decompress(text[1:], 1 << 20)
        return exif.orientation(bytes.fromhex(text.split(b"\n", 3)[-1].decode()))
    except (zlib.error, ValueError):
        return 1
