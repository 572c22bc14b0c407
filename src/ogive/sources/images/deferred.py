"""Decoding in two steps: the shapes of many images first, and later each into its own place.

A small image takes only some microseconds to decode, so both steps keep their Python short.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import Array, DType
from ogive.sources.faults import reading
from ogive.sources.images.colors import copy_pixels
from ogive.sources.images.decode import codec, decode, module_for
from ogive.sources.images.picture import TRANSPOSED, Contents, StoredSize, Writer
from ogive.sources.options import Options

_SIGNATURE = 16
_KEY = 176  # A usual JPEG has given its size by then, and has not begun its Huffman tables.
_MOST_SEEN = 256


class Outline(NamedTuple):
    """What `decode` will give for an image, as known from its header."""

    shape: tuple[int, int, int]
    dtype: DType
    """Either uint8 or uint16."""
    white: int
    write: Writer | None
    dense: bool
    """Whether it has a writer, and `decode` too gives the pixels as a contiguous array."""
    min_size: int | None
    """The argument of `decode`, or None if it does not shrink this image."""


_Parsed: TypeAlias = tuple[Outline | None, Callable[[Contents], bool] | None]
"""A file's outline, and the test of whether another file has the same."""
_seen: dict[Hashable, _Parsed] = {}
"""Recent headers, by their first bytes and the options. An entry counts only if its test passes."""


def outlines(
    files: Iterable[Contents], options: Options, min_size: int | None = None
) -> list[Outline | None]:
    """Return each image's outline, or None if only `decode` can tell its shape or its fault.

    The files of a dataset often share a few headers. Each is parsed once, and its files get the
    same object.
    """
    if options.color not in ("rgb", "unchanged"):
        return [None for _ in files]
    found: list[Outline | None] = []
    outline: Outline | None = None
    is_alike: Callable[[Contents], bool] | None = None
    for data in files:
        if is_alike is None or not is_alike(data):
            outline, is_alike = _parsed(memoryview(data), options, min_size)
        found.append(outline)
    return found


def decoder(
    files: Sequence[Contents],
    known: Sequence[Outline | None],
    options: Options,
    paths: Sequence[str],
) -> Callable[[int, Array], None]:
    """Return `decode_into(index, pixels)` for the files that have outlines.

    `pixels` must be dense and have the shape of the file's outline.
    """
    writers = [outline and outline.write for outline in known]

    # Decoding evicts the interpreter from the cache, so each further call here costs microseconds.
    def decode_into(index: int, pixels: Array) -> None:
        try:
            if (write := writers[index]) and write(files[index], pixels):
                return
        except Exception:
            with reading(paths[index], "images"):
                raise
        min_size = (outline := known[index]) and outline.min_size
        copy_pixels(pixels, decode(bytes(files[index]), options, paths[index], min_size).values)

    return decode_into


def _parsed(data: memoryview, options: Options, min_size: int | None) -> _Parsed:
    key = data[:_KEY].tobytes(), options.color, options.orient, min_size
    outline, is_alike = _seen.get(key, (None, None))
    if is_alike and is_alike(data):
        return outline, is_alike
    if (stored := _stored_size(data, options.color == "rgb", min_size)) is None:
        return None, None
    parsed = _outline(stored, options, min_size), stored.also_describes
    if stored.also_describes:
        if len(_seen) >= _MOST_SEEN:
            _seen.clear()
        _seen[key] = parsed
    return parsed


def _stored_size(data: memoryview, as_rgb: bool, min_size: int | None) -> StoredSize | None:
    stored: StoredSize | None = None
    try:
        module = module_for(bytes(data[:_SIGNATURE]))
        if module == "jpeg":
            stored = codec(module).stored_size(data, as_rgb, min_size)
        elif as_rgb and module in ("png", "webp"):  # Only decoding tells if they have alpha.
            stored = codec(module).stored_size(data)
    except Exception:  # `decode` meets the same fault, and names the file.
        return None
    return stored


def _outline(stored: StoredSize, options: Options, min_size: int | None) -> Outline:
    height, width, bands, orientation, shrunk, dtype, _, write, dense = stored
    if options.orient and orientation > 1:
        write, dense = None, False
        if orientation in TRANSPOSED:
            height, width = width, height
    shape = height, width, 3 if bands is None or options.color == "rgb" else bands
    white = 256**dtype.itemsize - 1
    return Outline(shape, dtype, white, write, dense, min_size if shrunk else None)
