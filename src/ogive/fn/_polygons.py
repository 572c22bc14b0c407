"""The `segmentation.select_masks` operator."""

from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import INT32, Array
from ogive.core.errors import DataError, DTypeError, LayoutError
from ogive.core.ragged import numbered, sizes_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import check_growth, current, refuse


@operator("segmentation.select_masks", outputs=lambda _: 2)
def select_masks(
    mask_ids: Data, polygons: Data, vertices: Data, /, *, reindex_masks: bool = False
) -> tuple[Data, Data]:
    """Keep the polygons of some masks, in the form that `readers.coco` gives them.

    Args:
        mask_ids: The ids of the masks to keep, in the order in which they are wanted.
        polygons: A row for each polygon: its mask's id, its first vertex, and its exclusive last.
        vertices: A row of coordinates for each vertex.
        reindex_masks: Whether each id is replaced by its position in `mask_ids`.

    Returns:
        The polygons that are kept, as int32, and their vertices.

    Examples:
        >>> polygons, vertices = select_masks([1], [[0, 0, 3], [1, 3, 6]], np.eye(6, 2, -3))
        >>> polygons.tolist(), vertices.tolist()
        ([[1, 0, 3]], [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]])
    """
    reindex = read.switch("reindex_masks", reindex_masks)
    wanted, given = _input("mask_ids", mask_ids, 1), _input("polygons", polygons, 2)
    points, count = _input("vertices", vertices, 2), current().size
    refuse(
        (given.shapes[:, 1] != 3) & (given.shapes[:, 0] > 0),
        lambda i: f"polygons has shape {given.shape(i)}, but needs the columns id, start and end",
        DataError,
    )
    ids, table = _integers("mask_ids", wanted), _integers("polygons", given).reshape(-1, 3)
    id_samples, places = numbered(wanted.shapes[:, 0])
    # A key holds a sample above an id, so that one sort finds the polygons of the whole batch.
    id_keys, keys = (id_samples << 32) + ids, (numbered(given.shapes[:, 0])[0] << 32) + table[:, 0]
    order, id_order = np.argsort(keys, kind="stable"), np.argsort(id_keys)
    firsts, lasts = (np.searchsorted(keys[order], id_keys, side) for side in ("left", "right"))
    repeats = id_order[1:][np.diff(id_keys[id_order]) == 0]
    _refuse_any(id_samples[repeats], ids[repeats], "mask_ids repeats {}; list each mask once")
    absent = firsts == lasts
    _refuse_any(id_samples[absent], ids[absent], "no polygon has the mask id {}; leave it out")

    masks, within = numbered(lasts - firsts)
    kept, samples = table[order[firsts[masks] + within]], id_samples[masks]
    starts, lengths = kept[:, 1], kept[:, 2] - kept[:, 1]
    wrong = (starts < 0) | (lengths < 0) | (kept[:, 2] > points.shapes[samples, 0])
    _refuse_any(samples[wrong], kept[wrong], "the polygon {} is not a range of the vertices")
    shapes = points.shapes.copy()
    shapes[:, 0] = np.bincount(samples, lengths, count)
    check_growth(shapes)

    ends = np.cumsum(lengths) - _starts(shapes[:, 0])[samples]
    rows = np.column_stack([places[masks] if reindex else kept[:, 0], ends - lengths, ends])
    row_shapes = np.column_stack([np.bincount(samples, minlength=count), np.full(count, 3)])
    widths = shapes[samples, 1]
    sources, sizes = _starts(sizes_of(points.shapes))[samples] + starts * widths, lengths * widths
    values = _flat(points)[np.repeat(sources - _starts(sizes), sizes) + np.arange(sizes.sum())]
    results = (
        Batch._packed(rows.astype(np.int32).ravel(), INT32, row_shapes, given.layout),
        Batch._packed(values, points.dtype, shapes, points.layout),
    )
    return Lazy.of(results[0], own=True), Lazy.of(results[1], own=True)


def _input(name: str, data: Any, ndim: int) -> Lazy:
    if (x := operand(data, on_host=True)).ndim != ndim:
        raise LayoutError(f"{name} has {x.ndim} axes, but needs {ndim}; reshape it")
    return x


def _flat(x: Lazy) -> Array:
    """Return the values of all samples, back to back."""
    batch = x.batch()
    if (whole := batch._whole if batch._flat is None else batch._flat) is not None:
        return np.asarray(whole).ravel()
    return np.concatenate(batch._samples, axis=None)


def _integers(name: str, x: Lazy) -> Array:
    values = _flat(x)
    if x.dtype.kind not in "iu" and values.size:
        raise DTypeError(f"{name} must be integers, not {x.dtype}; cast them first")
    if x.dtype is not INT32 and (far := values != values.astype(np.int32)).any():
        samples = numbered(sizes_of(x.shapes))[0]
        _refuse_any(samples[far], values[far], name + " holds {}, which does not fit int32")
    return values.astype(np.int64)


def _starts(counts: Array) -> Array:
    return np.asarray(np.cumsum(counts) - counts)


def _refuse_any(samples: Array, values: Array, message: str) -> None:
    """Raise for the first of the wrong `values`, each of which belongs to one of `samples`."""
    if len(samples):
        raise DataError(f"{current().sample(samples[0])}: {message.format(values[0].tolist())}")
