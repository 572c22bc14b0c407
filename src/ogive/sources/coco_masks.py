"""The segmentations of COCO images, as polygons or, through pycocotools, as pixels."""

import json
from collections.abc import Iterable
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.coco_index import Index, spanned
from ogive.sources.faults import FormatError

_Regions: TypeAlias = Iterable[tuple[int, dict[str, Any]]]
"""Labels, each with a compressed run-length encoding of some pixels that have it."""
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
    """Import the module of pycocotools that turns polygons into runs of pixels."""
    try:
        from pycocotools import mask  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        raise missing_extra("pixelwise_masks needs pycocotools", "coco") from None
    return mask


def draw(mask: Any, index: Index, image: int, columns: Array) -> None:
    """Write each pixel's label into `columns`, of shape (W, H). The highest label is on top."""
    from ogive.kernels.cpu.mask_runs import paint_runs

    width, height = columns.shape
    regions = [*_polygon_runs(mask, index, image), *_stored_runs(mask, index, image)]
    regions.sort(key=itemgetter(0))
    text = np.frombuffer(b"".join(rle["counts"] for _, rle in regions), np.uint8)
    lengths = np.array([len(rle["counts"]) for _, rle in regions], np.int64)
    labels = np.array([label for label, _ in regions], np.int64)
    columns.fill(0)
    fits = all(rle["size"] == [height, width] for _, rle in regions)
    if not (fits and paint_runs[dtypes.of(columns.dtype)](text, lengths, labels, columns.ravel())):
        raise FormatError(
            f"a run-length encoding in its annotations does not fit its size of {width} x {height}"
        )


def _polygon_runs(mask: Any, index: Index, image: int) -> _Regions:
    assert index.masks is not None
    objects, outlines, labels = slice(*index.objects[image]), [], []
    for label, (first, last) in zip(
        index.labels[objects].tolist(), index.polygons[objects].tolist(), strict=True
    ):
        for start, end in pairwise(index.masks.polygons[first : last + 1].tolist()):
            if end - start > 2:  # pycocotools would take two vertices for a box.
                outlines.append(index.masks.vertices[start:end])
                labels.append(label)
    if not outlines:
        return []
    (width, height), vertices = index.sizes[image].tolist(), np.concatenate(outlines)
    if not np.abs(vertices).max() <= _FARTHEST + max(height, width):
        raise FormatError("a polygon in its annotations has a vertex far outside the image")
    if index.ratio:  # DALI scales the vertices down and up again, which can move an edge's pixel.
        scale = np.array([width, height], np.float32)
        vertices = vertices / scale * scale
    coordinates = vertices.ravel().tolist()
    edges = accumulate((outline.size for outline in outlines), initial=0)
    polygons = [coordinates[start:end] for start, end in pairwise(edges)]
    return zip(labels, mask.frPyObjects(polygons, height, width), strict=True)


def _stored_runs(mask: Any, index: Index, image: int) -> _Regions:
    assert index.masks is not None
    objects = slice(*index.objects[image])
    for label, (start, end) in zip(
        index.labels[objects].tolist(), index.rle[objects].tolist(), strict=True
    ):
        if start < end:
            rle = json.loads(index.masks.rle[start:end].tobytes())
            if isinstance(rle["counts"], list):
                yield label, mask.frPyObjects(rle, *rle["size"])
            else:
                yield label, rle | {"counts": rle["counts"].encode()}
