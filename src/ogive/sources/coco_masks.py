"""The segmentations of COCO images, as polygons or, through pycocotools, as pixels."""

import json
import warnings
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.coco_index import Index, spanned
from ogive.sources.faults import FormatError

_FARTHEST = 1 << 16
"""How far a vertex may be from its image. pycocotools stores every step along an outline."""


def polygons_of(index: Index, images: Array) -> tuple[Array, Array, Array, Array]:
    """Return the polygons of some images, their number in each, and the same for the vertices.

    A polygon is a row of its object and its range of vertices, all counted within its image.
    """
    assert index.masks is not None
    objects = index.objects[images]
    counts = objects[:, 1] - objects[:, 0]
    owners = spanned(objects)
    ranges = index.polygons[owners]
    parts = ranges[:, 1] - ranges[:, 0]
    samples = np.repeat(np.repeat(np.arange(len(images)), counts), parts)
    outlines = index.masks.polygons[spanned(ranges)[:, None] + [0, 1]]
    lengths = outlines[:, 1] - outlines[:, 0]
    totals = np.bincount(samples, lengths, len(images)).astype(np.int64)
    ends = lengths.cumsum() - (totals.cumsum() - totals)[samples]
    polygons = np.stack([np.repeat(owners, parts) - objects[samples, 0], ends - lengths, ends], 1)
    vertices = index.masks.vertices.take(spanned(outlines), axis=0)
    if index.ratio:
        vertices /= np.repeat(index.sizes[images].astype(np.float32), totals, axis=0)
    return polygons.astype(np.int32), np.bincount(samples, None, len(images)), vertices, totals


def library() -> Any:
    """Import the module of pycocotools that draws masks."""
    try:
        from pycocotools import mask  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise missing_extra("pixelwise_masks needs pycocotools", "coco") from None
    # Its `decode` makes NumPy 2 warn about an `__array__` method that lacks an argument.
    warnings.filterwarnings("ignore", "__array__ impl", DeprecationWarning, "pycocotools")
    return mask


def draw(mask: Any, index: Index, image: int, columns: Array) -> None:
    """Write each pixel's label into `columns`, of shape (W, H). The highest label is on top."""
    width, height = columns.shape
    objects = np.arange(*index.objects[image])
    labels = index.labels[objects]
    columns.fill(0)
    for label in np.unique(labels):
        for pixels in _regions(mask, index, objects[labels == label], height, width):
            if columns.itemsize == 1:  # This is many times as fast as a masked copy.
                np.maximum(columns, np.multiply(pixels, np.uint8(label), pixels), out=columns)
            else:
                np.copyto(columns, label, where=pixels.view(bool))


def _regions(mask: Any, index: Index, objects: Array, height: int, width: int) -> Iterator[Array]:
    """Yield arrays of 0 and 1, of shape (W, H), which together cover some objects."""
    assert index.masks is not None
    vertices, starts, text = index.masks
    outlines = []
    for first, last in index.polygons[objects].tolist():
        edges = starts[first : last + 1].tolist()
        outlines += [vertices[a:b].ravel() for a, b in pairwise(edges) if b - a > 2]
    if outlines:
        if not np.abs(np.concatenate(outlines)).max() <= _FARTHEST + max(height, width):
            raise FormatError("a polygon in its annotations has a vertex far outside the image")
        yield mask.decode(mask.merge(mask.frPyObjects(outlines, height, width))).T
    for start, end in index.rle[objects].tolist():
        if start < end:
            yield _decoded(mask, json.loads(text[start:end].tobytes()), height, width)


def _decoded(mask: Any, rle: dict[str, Any], height: int, width: int) -> Array:
    wrong = FormatError(
        f"a run-length encoding in its annotations does not fit its size of {width} x {height}"
    )
    if rle["size"] != [height, width]:
        raise wrong
    if isinstance(rle["counts"], list):
        rle = mask.frPyObjects(rle, height, width)
    try:
        pixels: Array = mask.decode(rle).T
    except ValueError:
        raise wrong from None
    if np.count_nonzero(pixels) != mask.area(rle):  # Short runs leave pixels unwritten.
        raise wrong
    return pixels
