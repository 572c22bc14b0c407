"""The shape that an image will have once it is decoded, from its header."""

import struct
from collections.abc import Sequence
from io import BytesIO

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.ragged import dense_offsets
from ogive.kernels.cpu.jpeg_headers import scan_jpeg_headers
from ogive.sources.faults import reading, truncated
from ogive.sources.images import exif
from ogive.sources.images.decode import codec, decode, module_for
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import TRANSPOSED, StoredSize
from ogive.sources.options import Options

_HEAD, _USUAL_SIDE = 8 << 10, 1 << 14


def usual_jpeg_shapes(files: Sequence[Array], options: Options) -> Array:
    """Return `decoded_shape` for many files at once, with a height of 0 where that is needed.

    It is needed for all but JPEGs whose headers are short, and raise no doubt.
    """
    heads, sizes = [file[:_HEAD] for file in files], np.array(list(map(len, files)), np.int64)
    joined, found = np.concatenate(heads), np.zeros((len(files), 5), np.int64)
    ends = dense_offsets(np.minimum(sizes, _HEAD)[:, None], 1)
    scan_jpeg_headers(joined, ends, found)
    height, width, bands = found[:, :3].T
    usual = (width > 0) & (np.maximum(height, width) <= _USUAL_SIDE) & np.isin(bands, (1, 3, 4))
    height *= usual & (height * width <= 1024 * sizes)
    for i in np.flatnonzero(height * found[:, 4] * options.orient).tolist():
        if exif.orientation(joined[found[i, 3] : found[i, 4]].tobytes()) in TRANSPOSED:
            height[i], width[i] = width[i], height[i]
    if options.color == "rgb":
        bands[:] = 3
    return found[:, :3]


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
