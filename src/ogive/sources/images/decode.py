"""From the bytes of an image file to its pixels. The content decides the format, not the name."""

import re
from functools import cache
from importlib import import_module
from io import BytesIO
from types import ModuleType

from ogive.sources.faults import not_a, reading, unsupported
from ogive.sources.images.picture import Picture
from ogive.sources.options import Options
from ogive.sources.sample import Slab

_JPEG_2000 = b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"
# Unsupported formats that downloads and phones often save with a JPEG's extension.
_OTHERS = {
    rb"....ftypavi[fs]": "AVIF",
    rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)": "HEIF",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "JPEG XL",
    rb"8BPS": "Photoshop's format",
}


def decode(
    data: bytes, options: Options, path: str = "the image", min_size: int | None = None
) -> Slab:
    """Decode the first frame, upright and HWC. `path` is what errors and notes call it.

    With `min_size`, a JPEG may be decoded smaller, as long as neither side falls below that.
    """
    with reading(path, "images"):
        module = module_for(data)
        if module == "tiff":
            from ogive.sources.images import tiff

            return tiff.whole(BytesIO(data), options, path, in_file=False)
        scaling = (min_size,) if module == "jpeg" else ()
        picture: Picture = codec(module).decode(data, options.color, *scaling)
        return picture.slab(options)


def decode_labels(data: bytes, options: Options, path: str) -> Slab:
    """Decode a mask with the colour `INDEX`, unless its decoder may rescale what is stored."""
    with reading(path, "images"):
        if module_for(data) == "pillow":
            raise unsupported("the stored labels of a PNM or JPEG 2000 image", "save it as PNG")
    return decode(data, options, path)


def module_for(head: bytes) -> str:
    """Return the name of the module that decodes a file starting with `head`."""
    if head.startswith(b"\xff\xd8\xff"):
        return "jpeg"
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "png"
    if head.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return "tiff"
    if head.startswith(b"RIFF") and head.startswith(b"WEBP", 8):
        return "webp"
    if head.startswith(b"BM"):
        return "bmp"
    if head.startswith((b"GIF87a", b"GIF89a")):
        return "gif"
    if head.startswith(_JPEG_2000) or re.match(rb"P[1-6]\s", head):
        return "pillow"
    for signature, name in _OTHERS.items():
        if re.match(signature, head, re.DOTALL):
            raise unsupported(name, "convert it to PNG")
    raise not_a("a JPEG, PNG, TIFF, WebP, BMP or GIF image", head)


@cache
def codec(name: str) -> ModuleType:
    """Return the module that `module_for` named, which is imported on first use."""
    return import_module(f"ogive.sources.images.{name}")
