"""The shape that an image will have once it is decoded, from its header."""

import struct
from io import BytesIO

from ogive.sources.faults import reading, truncated
from ogive.sources.images.decode import codec, decode, module_for
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import TRANSPOSED, StoredSize
from ogive.sources.options import Options


def decoded_shape(data: bytes, options: Options, path: str) -> tuple[int, ...]:
    """Return the height, width and bands of an image, whose colour is "rgb" or "unchanged".

    The image is decoded only if its header does not tell, as for a GIF, or the bands of a BMP.
    """
    with reading(path, "images"):
        if (kind := module_for(data)) == "tiff":
            shape: tuple[int, ...] = codec(kind).shape(BytesIO(data), options, path)
            return shape
        size = _described(kind, data)
    bands = size and (3 if options.color == "rgb" else size.bands)
    if not size or not bands:
        return decode(data, options, path).shape
    if options.orient and size.orientation in TRANSPOSED:
        return size.width, size.height, bands
    return size.height, size.width, bands


def _described(kind: str, data: bytes) -> StoredSize | None:
    if kind == "gif":  # Its first frame may be larger than the header says.
        return None
    if kind == "bmp":
        return _bmp_size(data)
    module = codec(kind)
    size: StoredSize | None = (module.stored_size if kind == "webp" else module.described_size)(
        data
    )
    return size


def _bmp_size(data: bytes) -> StoredSize:
    if len(data) < 26:
        raise truncated("it ends inside its BMP header")
    width, height = struct.unpack_from("<HH" if data[14] == 12 else "<ii", data, 18)
    check_size(abs(height), width)
    return StoredSize(abs(height), width, None, 1)
