"""From the bytes of an image file to its pixels. The content decides the format, not the name."""

import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import TypeAlias

from ogive.core.dtypes import Array
from ogive.sources.faults import Blame, not_a
from ogive.sources.images.picture import Picture
from ogive.sources.options import Options
from ogive.sources.sample import Slab

_JPEG_2000 = b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51"
_Decoder: TypeAlias = Callable[[bytes, str], Picture]


def decode(data: bytes, options: Options, path: str = "the image") -> Slab:
    """Decode the first frame, upright and HWC. `path` is what errors and notes call it."""
    with Blame(path, "images"):
        module = module_for(data)
        if module == "tiff":
            from ogive.sources.images import tiff

            return tiff.whole(BytesIO(data), options, path)
        return _decoder(module)(data, options.color).slab(options)


def plain_shape(data: bytes, options: Options, path: str) -> tuple[int, int, int] | None:
    """Return the shape that `decode` will give, if the header tells it and the pixels are bytes."""
    with Blame(path, "images"):
        if module_for(data) != "jpeg":
            return None
        from ogive.sources.images import jpeg

        return jpeg.plain_shape(data, options)


def decode_into(data: Array, options: Options, path: str, pixels: Array) -> None:
    """Decode an image into `pixels`, which are dense and have its `plain_shape`."""
    from ogive.sources.images import jpeg

    if not jpeg.decode_into(data, pixels):
        pixels[...] = decode(data.tobytes(), options, path).values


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
    if head.startswith((b"BM", b"GIF87a", b"GIF89a", *_JPEG_2000)) or re.match(rb"P[1-6]\s", head):
        return "pillow"
    raise not_a("a JPEG, PNG, TIFF, WebP, BMP or GIF image", head)


@cache
def _decoder(module: str) -> _Decoder:
    decoder: _Decoder = import_module(f"ogive.sources.images.{module}").decode
    return decoder
