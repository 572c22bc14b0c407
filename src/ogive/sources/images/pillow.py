"""The formats that Pillow decodes: PNM, JPEG 2000, GIF, and rare kinds of BMP and PNG.

Pillow reduces colour PNM and JPEG 2000 to 8 bits, so `ogive.open` does not search for those files.
"""

from io import BytesIO

import numpy as np
from PIL import (
    BmpImagePlugin,
    GifImagePlugin,
    ImageFile,
    Jpeg2KImagePlugin,
    PngImagePlugin,
    PpmImagePlugin,
)

from ogive.core.dtypes import Array
from ogive.sources.faults import truncated
from ogive.sources.images.limits import check_size
from ogive.sources.images.picture import Picture, StoredSize

# Used directly, because `Image.open` applies a lower pixel limit that only a global can lift.
_PLUGINS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GI": GifImagePlugin.GifImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    **dict.fromkeys((b"\0\0", b"\xff\x4f"), Jpeg2KImagePlugin.Jpeg2KImageFile),
    **dict.fromkeys((b"P%d" % kind for kind in range(1, 7)), PpmImagePlugin.PpmImageFile),
}


class _Strict(BytesIO):
    """A stream that raises at its end.

    Pillow would pad the image if `LOAD_TRUNCATED_IMAGES` is set.
    """

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if size and not data:
            raise truncated("it ends before its last pixel")
        return data


def decode(data: bytes, color: str) -> Picture:
    return Picture.plain(first_frame(data))


def described_size(data: bytes) -> StoredSize:
    """Return the size of a PNM or JPEG 2000 image, from its header."""
    with _PLUGINS[data[:2]](BytesIO(data)) as image:
        grey = image.mode in ("1", "L", "I", "I;16")
        bands = 4 if image.has_transparency_data else 1 if grey else 3
        return StoredSize(image.height, image.width, bands, 1)


def first_frame(data: bytes, indices: bool = False) -> Array:
    """Return grey, RGB or RGBA pixels, or with `indices` those of a palette if it has one."""
    with _PLUGINS[data[:2]]((BytesIO if data[0] in b"P\0\xff" else _Strict)(data)) as image:
        check_size(image.height, image.width)
        if image.mode in ("I", "I;16"):
            return np.array(image).astype(np.uint16)
        if indices and image.mode in ("P", "L"):
            return np.array(image)
        opaque = "L" if image.mode in ("1", "L") else "RGB"
        mode = "RGBA" if image.has_transparency_data else opaque
        return np.array(image if image.mode == mode else image.convert(mode))
