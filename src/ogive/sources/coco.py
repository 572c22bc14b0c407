"""COCO's JSON annotations, as a few arrays.

A dict for each of COCO's 860,000 annotations would take gigabytes. Each one is therefore packed
into a row of bytes as soon as the JSON parser has read it.
"""

import json
import re
import struct
from array import array
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, damaged, not_a, reading
from ogive.sources.filesystem import FileSystem, Stream

ANNOTATION = np.dtype(
    [
        ("image", "<i8"),
        ("category", "<i4"),
        ("box", "<f4", 4),
        ("crowd", "?"),
        ("fault", "u1"),
        ("polygons", "<i8", 2),
        ("rle", "<i8", 2),
    ]
)
"""`fault` indexes `FAULTS`. `polygons` and `rle` are ranges in `Masks.polygons` and `Masks.rle`."""
_ROW = struct.Struct("<qi4f?B4q")
FAULTS = (
    "",
    "needs a bbox of four numbers, and a category_id that is an int32",
    "has a segmentation that is neither polygons of x, y pairs nor a run-length encoding",
)
_COMPRESSED_COUNTS = re.compile("(?:[P-o]{0,6}[0-O])*")
_POLYGONS = re.compile(rb'"segmentation":\s*\[\s*(?:\[[^\]]*+\]\s*,?\s*)++\]')
_DIGITS = re.compile("-?[0-9]{1,19}")
_CHUNK = 1 << 20
_MALFORMED = (KeyError, TypeError, ValueError, OverflowError, struct.error)


class Masks(NamedTuple):
    """The segmentations of all annotations."""

    vertices: Array
    polygons: Array
    """Where each polygon starts in `vertices`, and where the last one ends."""
    rle: Array
    """The text of the run-length encodings, each a JSON object."""


class Document(NamedTuple):
    """The contents of an annotation file, in the file's order."""

    file_names: list[str]
    image_ids: Array
    sizes: Array
    """The width and the height of each image, or zeros if it does not state them."""
    category_ids: Array
    annotations: Array
    masks: Masks


class _Packer:
    """The JSON parser's `object_hook`, which replaces each annotation by its row."""

    def __init__(self, with_masks: bool) -> None:
        self.with_masks = with_masks
        self._coordinates, self._polygons, self._rle = array("f"), array("q", [0]), bytearray()

    def pack(self, entry: dict[str, Any]) -> Any:
        # Some tools also give an image an image_id, or an annotation its image's file_name.
        if "image_id" not in entry or ("file_name" in entry and "bbox" not in entry):
            return entry
        if (image := _integer(entry["image_id"])) is None:
            return entry
        category, fault, ranges = _integer(entry.get("category_id")), 0, (0, 0, 0, 0)
        if self.with_masks and (segmentation := entry.get("segmentation")):
            try:
                ranges = self._keep(segmentation)
            except _MALFORMED:
                fault = 2
        crowd = entry.get("iscrowd") in (1, "1")
        try:
            return _ROW.pack(image, category, *entry["bbox"], crowd, fault, *ranges)
        except _MALFORMED:
            return _ROW.pack(image, 0, 0, 0, 0, 0, crowd, 1, *ranges)

    def _keep(self, segmentation: Any) -> tuple[int, int, int, int]:
        """Store a segmentation, and return its ranges."""
        polygon, byte = len(self._polygons) - 1, len(self._rle)
        if isinstance(segmentation, dict):
            self._rle += _checked_rle(segmentation["size"], segmentation["counts"])
        else:
            for coordinates in segmentation:
                if len(coordinates) % 2:
                    raise ValueError
                self._coordinates.fromlist(coordinates)
                self._polygons.append(len(self._coordinates) // 2)
        return polygon, len(self._polygons) - 1, byte, len(self._rle)

    def masks(self) -> Masks:
        return Masks(
            np.frombuffer(self._coordinates, np.float32).reshape(-1, 2),
            np.frombuffer(self._polygons, np.int64),
            np.frombuffer(self._rle, np.uint8),
        )


def _checked_rle(size: Any, counts: Any) -> bytes:
    height, width = array("I", size)
    if isinstance(counts, str):
        valid = bool(_COMPRESSED_COUNTS.fullmatch(counts))
    else:
        valid = sum(array("I", counts)) == height * width
    if not valid:
        raise ValueError
    return json.dumps({"size": [height, width], "counts": counts}, separators=(",", ":")).encode()


def _integer(value: Any) -> int | None:
    """Return a whole number that may be written as 7, 7.0 or "7", or None for anything else."""
    if type(value) is not int:
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        if not (is_whole or (isinstance(value, str) and _DIGITS.fullmatch(value))):
            return None
    number = int(value)
    return number if abs(number) < 2**63 else None


def read(fs: FileSystem, path: str, with_masks: bool) -> Document:
    """Parse an annotation file. A fault that is confined to one annotation is noted in its row."""
    packer = _Packer(with_masks)
    with reading(path):
        with fs.open(path) as stream:
            whole = _parsed(stream, packer)
        if not isinstance(whole, dict) or "images" not in whole:
            raise FormatError('it has no "images", so it does not hold COCO annotations')
        images = _listed(whole, "images", "an integer id and a file_name", _is_image)
        categories = _listed(whole, "categories", "an integer id", _has_id)
        rows = _listed(whole, "annotations", "an integer image_id", _is_row)
    sizes = [(_side(image.get("width")), _side(image.get("height"))) for image in images]
    return Document(
        [image["file_name"] for image in images],
        np.array([_integer(image["id"]) for image in images], np.int64),
        np.array(sizes, np.int64).reshape(-1, 2),
        np.array([_integer(category["id"]) for category in categories], np.int64),
        np.frombuffer(b"".join(rows), ANNOTATION),
        packer.masks(),
    )


def _parsed(stream: Stream, packer: _Packer) -> Any:
    head = stream.read(32)
    encoding = json.detect_encoding(head)
    if not head or head.decode(encoding, "ignore").lstrip()[:1] not in ("", "{"):
        raise not_a("a JSON object", head)
    if not packer.with_masks:
        # Polygons are three quarters of COCO's text. A failure is repeated below on the true text,
        # so that the error gives true positions.
        stream.seek(0)
        chunks = iter(partial(stream.read, _CHUNK), b"")
        with suppress(ValueError, RecursionError):
            text = b"".join(_POLYGONS.sub(b'"segmentation":0', chunk) for chunk in chunks)
            return json.loads(text, object_hook=packer.pack)
    stream.seek(0)
    try:
        return json.loads(stream.read().decode(encoding), object_hook=packer.pack)
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not valid JSON: {error}") from error


def _listed(whole: dict[str, Any], key: str, needs: str, is_valid: Any) -> list[Any]:
    entries = whole.get(key) or []
    if not isinstance(entries, list):
        raise damaged(f'its "{key}" are not a list')
    if not all(map(is_valid, entries)):
        raise damaged(f"{key}[{list(map(is_valid, entries)).index(False)}] needs {needs}")
    return entries


def _has_id(entry: Any) -> bool:
    return isinstance(entry, dict) and _integer(entry.get("id")) is not None


def _is_row(entry: Any) -> bool:
    return isinstance(entry, bytes)


def _is_image(entry: Any) -> bool:
    return _has_id(entry) and isinstance(entry.get("file_name"), str)


def _side(value: Any) -> int:
    value = _integer(value) or value
    return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0
