"""Decoding in two steps: the shapes of many images first, and later each into its own place.

A small image takes only some microseconds to decode, so both steps keep their Python short.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ogive.core.dtypes import Array, DType
from ogive.sources.faults import reading
from ogive.sources.images.colors import copy_pixels
from ogive.sources.images.decode import codec, decode, module_for
from ogive.sources.images.picture import TRANSPOSED, Contents, StoredSize
from ogive.sources.options import Options

_SIGNATURE = 16


class Outline(NamedTuple):
    """What `decode` will give for an image, as known from its header."""

    shape: tuple[int, int, int]
    dtype: DType
    """Either uint8 or uint16."""
    white: int
    write: Callable[[Contents, Array], bool] | None
    """Decodes the file straight into an array, unless it returns False to leave it to `decode`."""
    min_size: int | None
    """The argument of `decode`, or None if it does not shrink this image."""


def outlines(
    files: Iterable[Contents], options: Options, min_size: int | None = None
) -> list[Outline | None]:
    """Return each image's outline, or None if only `decode` can tell its shape or its fault.

    The files of a dataset often share their header. It is then parsed once, and they get the same
    object.
    """
    if options.color not in ("rgb", "unchanged"):
        return [None for _ in files]
    found: list[Outline | None] = []
    outline = is_alike = None
    for data in files:
        if is_alike is None or not is_alike(data):
            outline = is_alike = None
            view = memoryview(data)  # type: ignore[arg-type, unused-ignore]
            try:
                module = module_for(bytes(view[:_SIGNATURE]))
                stored = _stored_size(module, view, min_size)
            except Exception:  # `decode` meets the same fault, and names the file.
                stored = None
            if stored and (stored.bands or options.color == "rgb"):
                outline = _outline(module, stored, options, min_size)
                is_alike = stored.also_describes
        found.append(outline)
    return found


def decode_into(data: Contents, options: Options, path: str, pixels: Array, known: Outline) -> None:
    """Decode an image into `pixels`, which are dense and have the shape of its outline."""
    try:
        if known.write and known.write(data, pixels):
            return
    except Exception:
        with reading(path, "images"):  # Entering this for every image would cost more.
            raise
    copy_pixels(pixels, decode(bytes(data), options, path, known.min_size).values)


def _stored_size(module: str, data: memoryview, min_size: int | None) -> StoredSize | None:
    if module not in ("jpeg", "png", "webp"):
        return None
    scaling = (min_size,) if module == "jpeg" else ()
    stored: StoredSize | None = codec(module).stored_size(data, *scaling)
    return stored


def _outline(module: str, stored: StoredSize, options: Options, min_size: int | None) -> Outline:
    height, width = stored.height, stored.width
    bands = 3 if stored.bands is None or options.color == "rgb" else stored.bands
    turned = options.orient and stored.orientation > 1
    write = None if turned else codec(module).writer(stored, bands)
    if turned and stored.orientation in TRANSPOSED:
        height, width = width, height
    shape, white = (height, width, bands), 256**stored.dtype.itemsize - 1
    return Outline(shape, stored.dtype, white, write, min_size if stored.shrunk else None)
