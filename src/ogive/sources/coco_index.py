"""The images of a COCO dataset that a reader gives, each with its boxes and labels."""

import os
import tempfile
from collections.abc import Sequence
from typing import IO, NamedTuple, cast

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.sources.coco import FAULTS, Document, Masks
from ogive.sources.faults import FormatError, counted, note, reading, some
from ogive.sources.filesystem import FileSystem, name_exists

_OVERSHOOT = 1
"""How many pixels a box may reach past its image, as rounding or counting from 1 makes it do."""
_SAVED = "ogive_coco_1.npz"


class Selection(NamedTuple):
    """The arguments of `readers.coco` that decide what an index holds, with their defaults."""

    ratio: bool = False
    ltrb: bool = False
    size_threshold: float = 0.1
    skip_empty: bool = False
    include_iscrowd: bool = True
    avoid_class_remapping: bool = False
    images: Sequence[str] | None = None


class Index(NamedTuple):
    """The first five arrays have a row for each image, and the next four for each object."""

    file_names: Array
    image_ids: Array
    sizes: Array
    objects: Array
    """The range of the image's objects."""
    faults: Array
    """The place in `reasons` of why the image cannot be read, or -1."""
    boxes: Array
    labels: Array
    polygons: Array
    rle: Array
    reasons: Array
    ratio: bool
    masks: Masks | None


def spanned(ranges: Array) -> Array:
    """Return all the numbers in some ranges, each of which is a row of a start and a stop."""
    counts = ranges[:, 1] - ranges[:, 0]
    return np.asarray(np.repeat(ranges[:, 1] - counts.cumsum(), counts) + np.arange(counts.sum()))


def index_of(document: Document, path: str, selection: Selection, with_masks: bool) -> Index:
    """Select and convert the annotations of the file `path`, in float32 as DALI does."""
    rows = document.annotations
    with np.errstate(over="ignore"):
        small = (rows["box"][:, 2:] < np.float32(selection.size_threshold)).any(axis=1)
    kept = (~small | (rows["fault"] == 1)) & (selection.include_iscrowd | ~rows["crowd"])
    listed = np.isin(rows["image"], document.image_ids)
    if strays := np.count_nonzero(~listed):
        note(f"left out {counted(int(strays), 'annotation')} whose image {path} does not list")
    places = np.flatnonzero(kept & listed)
    places = places[np.argsort(rows["image"][places], kind="stable")]
    owners = rows["image"][places]

    images = _chosen(document, path, selection.images)
    ids = document.image_ids[images]
    ranges = np.stack([owners.searchsorted(ids, side) for side in ("left", "right")], axis=1)
    if selection.skip_empty:
        occupied = ranges[:, 1] > ranges[:, 0]
        images, ids, ranges = images[occupied], ids[occupied], ranges[occupied]
    places, counts = places[spanned(ranges)], ranges[:, 1] - ranges[:, 0]
    rows, ends = rows[places], counts.cumsum()
    sizes = np.repeat(document.sizes[images].astype(np.float32), counts, axis=0)

    boxes = rows["box"].copy()
    with np.errstate(all="ignore"):
        corners = boxes[:, :2] + boxes[:, 2:]
        inside = (boxes[:, :2] >= -_OVERSHOOT) & ((corners <= sizes + _OVERSHOOT) | (sizes == 0))
        inside &= np.isfinite(corners) & ((sizes > 0) | (not selection.ratio))
        if selection.ltrb:
            boxes[:, 2:] = corners
        if selection.ratio:
            boxes /= np.tile(sizes, 2)
    wrong = np.flatnonzero(~inside.all(axis=1) | (rows["fault"] > 0))
    broken, firsts = np.unique(ends.searchsorted(wrong, "right"), return_index=True)
    faults = np.full(len(images), -1, np.int32)
    faults[broken] = np.arange(len(broken))
    reasons = [
        f"annotations[{places[i]}] of {path} {_fault(rows[i], sizes[i])}" for i in wrong[firsts]
    ]
    for i in np.flatnonzero(np.isin(ids, _shared_ids(document))):
        faults[i] = len(reasons)
        reasons.append(f"{path} gives its id {ids[i]} to another image too; renumber the images")
    mask_rows = rows if with_masks else rows[:0]
    return Index(
        _packed([document.file_names[i] for i in images.tolist()]),
        ids,
        document.sizes[images],
        np.stack([ends - counts, ends], axis=1),
        faults,
        boxes,
        _labels(rows, document, path, selection),
        mask_rows["polygons"].copy(),
        mask_rows["rle"].copy(),
        _packed(reasons),
        selection.ratio,
        document.masks if with_masks else None,
    )


def _shared_ids(document: Document) -> Array:
    """Return the ids that annotations use and several files have, as after a careless merge."""
    files = set(zip(document.image_ids.tolist(), document.file_names, strict=True))
    ids, counts = np.unique([number for number, _ in files], return_counts=True)
    return np.intersect1d(ids[counts > 1], document.annotations["image"])


def _packed(texts: list[str]) -> Array:
    """Return strings as an array that takes a byte for most characters, and needs no pickle."""
    return np.array([text.encode(errors="surrogatepass") for text in texts], "S")


def text_of(packed: bytes) -> str:
    """Return an item of `Index.file_names` or `Index.reasons` as a string."""
    return packed.decode(errors="surrogatepass")


def _chosen(document: Document, path: str, names: Sequence[str] | None) -> Array:
    """Return the places of the images called `names`, or of all in the order of their ids."""
    if names is None:
        return np.argsort(document.image_ids, kind="stable")
    places = {name: place for place, name in enumerate(document.file_names)}
    if unknown := [name for name in names if name not in places]:
        note(f"left out {counted(len(unknown), 'image')} that {path} lacks: {some(unknown)}")
    return np.array([places[name] for name in names if name in places], np.int64)


def _fault(row: Array, size: Array) -> str:
    if row["fault"]:
        return FAULTS[row["fault"]]
    box = ", ".join(f"{value:g}" for value in row["box"])
    if not size.all():
        return f"has the bbox [{box}], but its image states no width and height to fit it in"
    return f"has the bbox [{box}], which is outside its image of {size[0]:.0f} x {size[1]:.0f}"


def _labels(rows: Array, document: Document, path: str, selection: Selection) -> Array:
    """Return the category ids, or their places among the file's categories, counted from 1."""
    if selection.avoid_class_remapping:
        return np.array(rows["category"])
    numbers: dict[int, int] = {}
    for number, category in enumerate(document.category_ids.tolist(), 1):
        numbers.setdefault(category, number)
    used, inverse = np.unique(rows["category"], return_inverse=True)
    labels = np.array([numbers.get(category, 0) for category in used.tolist()], np.int32)[inverse]
    if len(unknown := np.unique(rows["category"][(labels == 0) & (rows["fault"] == 0)])):
        ids = some([str(category) for category in unknown])
        note(f"{path} does not list the categories {ids}, so their objects have the label 0")
    return labels


def save(index: Index, folder: str) -> None:
    """Write an index into a local folder. Several processes may do so at once."""
    arrays = index._asdict()
    if masks := arrays.pop("masks"):
        arrays |= {f"masks.{name}": values for name, values in masks._asdict().items()}
    try:
        os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as private:
            np.savez(draft := os.path.join(private, _SAVED), **arrays)
            os.replace(draft, os.path.join(folder, _SAVED))
    except OSError as error:
        raise ArgumentError(f"cannot save the annotations in {folder}: {error}") from error


def load(fs: FileSystem, folder: str, with_masks: bool) -> Index:
    """Read what `save` wrote."""
    remedy = "save them again with save_preprocessed_annotations=True"
    path = os.path.join(folder, _SAVED)
    if not name_exists(fs, path) and name_exists(fs, os.path.join(folder, "boxes.dat")):
        raise ArgumentError(
            f"the preprocessed_annotations in {folder} are in DALI's private format, which ogive "
            f"does not read; give the annotations_file, and {remedy}"
        )
    with reading(path), fs.open(path) as stream:
        saved = np.lib.npyio.NpzFile(cast(IO[bytes], stream))
        if with_masks and "masks.rle" not in saved:
            raise FormatError(f"the annotations were saved without masks; {remedy}")
        masks = Masks(*(saved[f"masks.{name}"] for name in Masks._fields)) if with_masks else None
        arrays = {name: saved[name] for name in Index._fields[:-2]}
        return Index(**arrays, ratio=bool(saved["ratio"]), masks=masks)
