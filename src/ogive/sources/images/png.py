"""PNG, keeping all 16 bits of grey and colour.

libpng is given only the chunks that hold pixels. A metadata chunk that is damaged, or too large for
libpng, therefore does not stop a file from being read.
"""

import struct
import zlib
from contextlib import suppress

import imagecodecs
import numpy as np

from ogive.core.dtypes import UINT8, UINT16, Array
from ogive.sources.faults import damaged, truncated, unsupported
from ogive.sources.images import exif
from ogive.sources.images.colors import copy_pixels
from ogive.sources.images.limits import LONGEST_SHARED_HEADER, check_length, check_size
from ogive.sources.images.picture import Contents, Picture, StoredSize
from ogive.sources.images.quiet import quiet
from ogive.sources.options import INDEX

_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
_GREY, _RGB, _PALETTE = 0, 2, 3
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


def _pixels(head: bytes, chunks: list[bytes | memoryview]) -> Array:
    """Decode the chunks of a file that starts with `head`."""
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
    return _through_libpng(bare)


def _through_libpng(bare: bytes, out: Array | None = None) -> Array:
    try:
        with quiet():
            return np.asarray(imagecodecs.png_decode(bare, out=out))
    except (RuntimeError, ValueError) as error:  # libpng's own words arrive garbled.
        raise damaged("its compressed pixels do not fit its header") from error


def stored_size(data: memoryview) -> StoredSize:
    """Return the size without the bands, since libpng may ignore a transparency chunk."""
    height, width, bits, color_type, least_bytes = _read_header(data)
    _checked(data[8:33])  # Operators are planned with this size before the rest is checked.
    transparent, orientation, start = _read_metadata(data)
    size = StoredSize(height, width, None, orientation, dtype=UINT16 if bits > 8 else UINT8)
    if 0 < start <= LONGEST_SHARED_HEADER and height <= _LONGEST_SIDE and width <= _LONGEST_SIDE:
        gives_rgb = bits <= 8 and color_type in (_RGB, _PALETTE) and not transparent
        head = _Head(bytes(data[:start]), least_bytes, gives_rgb)
        if head.starts(data):
            return size._replace(also_describes=head.starts, write=head.write, dense=gives_rgb)
    return size


class _Head:
    """The chunks before the pixels, which are checked once for all the files that start so."""

    def __init__(self, data: bytes, least_bytes: int, gives_rgb: bool) -> None:
        """`gives_rgb` tells whether libpng gives three bytes for each pixel."""
        self._data, self._gives_rgb = data, gives_rgb
        self._least_bytes = max(least_bytes, 2)  # zlib's header has two.
        self._bare = b""
        """What libpng is given of them. It is made when the first file is decoded."""

    def starts(self, data: Contents) -> bool:
        """Whether a file is these chunks, one chunk of pixels and the end chunk."""
        length = len(data) - len(self._data) - 24
        if not self._least_bytes <= length < 1 << 31:
            return False
        start = self._data + _CHUNK_START.pack(length, b"IDAT")
        return start.startswith(data[: len(start)]) and _END.startswith(data[-12:])

    def write(self, contents: Contents, pixels: Array) -> bool:
        """Decode such a file as RGB."""
        data = memoryview(contents)
        if self._bare:
            chunk = _with_full_window(_checked(data[len(self._data) : -12]))
        else:
            *others, chunk = _pixel_chunks(data)[0]
            self._bare = b"".join([data[:8], *others])
        bare = b"".join([self._bare, chunk, _END])
        if self._gives_rgb and pixels.itemsize == 1:
            _through_libpng(bare, pixels)
        else:
            copy_pixels(pixels, np.atleast_3d(_through_libpng(bare)))
        return True


def described_size(data: bytes) -> StoredSize:
    """Like `stored_size`, but with the bands that the chunks describe."""
    height, width, _, color_type, _ = _read_header(data)
    transparent, orientation, _ = _read_metadata(memoryview(data))
    bands = 3 if color_type == _PALETTE else _CHANNELS[color_type]
    return StoredSize(height, width, bands + bands % 2 * transparent, orientation)


def _read_metadata(data: memoryview) -> tuple[bool, int, int]:
    """Return whether there is a transparency chunk, the orientation, and where the pixels start."""
    at, transparent, orientation, first = 8, False, 0, 0
    while at + 12 <= len(data):
        length, name = _CHUNK_START.unpack_from(data, at)
        if name == b"IEND" or (end := at + 8 + length) + 4 > len(data):  # As `decode` stops.
            break
        if name == b"IDAT":
            first = first or at
        elif name == b"tRNS":
            transparent = True
        else:
            orientation = _orientation_after(orientation, name, data[at + 8 : end])
        at = end + 4
    return transparent, orientation, first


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
            chunk = _checked(data[at : end + 4])
            is_first = name == b"IDAT" and length > 0 and not started
            chunks.append(_with_full_window(chunk) if is_first and length > 1 else chunk)
            started |= is_first
        else:
            orientation = _orientation_after(orientation, name, data[at + 8 : end])
        at = end + 4
    if not _stream_ends(chunks):
        raise truncated("it ends before its last pixel")
    return chunks, orientation


def _checked(chunk: memoryview) -> memoryview:
    if zlib.crc32(chunk[4:-4]) != _CHECKSUM.unpack_from(chunk, -4)[0]:
        raise damaged(f"its {bytes(chunk[4:8]).decode()} chunk fails its checksum")
    return chunk


def _with_full_window(chunk: memoryview) -> bytes | memoryview:
    """Return the first chunk of pixels with zlib's largest window. Some writers understate it."""
    return chunk if chunk[8] == 0x78 else _chunk(b"IDAT", b"\x78\x9c" + chunk[10:-4])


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
