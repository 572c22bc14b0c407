"""The `readers.coco` source."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentError, BadFileError, DataError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn._filling import filled
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._stored_files import StoredFiles, absolute, contents, with_archives
from ogive.graph import views
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import cast
from ogive.graph.run import MOST_VALUES, Run
from ogive.sources import coco as coco_json
from ogive.sources import coco_index, coco_masks, urls
from ogive.sources.coco_index import Index, Selection, spanned, text_of
from ogive.sources.faults import reading
from ogive.sources.filesystem import FileSystem
from ogive.sources.listing import PathLike, as_paths
from ogive.sources.locations import located

_INT32 = dtypes.of(np.dtype(np.int32))


class _AnnotatedImages(StoredFiles):
    def __init__(
        self, fs: FileSystem, paths: list[str], index: Index, masks: str | None, ids: bool
    ) -> None:
        """`masks` is the name of the argument that asked for masks, if any did."""
        super().__init__(fs, paths)
        self._index, self._masks, self._ids = index, masks, ids
        self._labels_are_bytes = bool((index.labels.view(np.uint32) < 256).all())

    def known(self) -> list[Lazy]:
        outputs = [_ragged(np.empty(0, np.uint8), np.empty(0, np.int64))]
        outputs += self._annotations(np.empty(0, np.int64))
        if self._masks == "pixelwise_masks":
            outputs.insert(3, Lazy.of(Batch(np.empty((0, 0, 0, 1), np.int32), "HWC")))
        return outputs

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        index, paths = self._index, self.names(indices)
        for i in np.flatnonzero(index.faults[indices] >= 0).tolist():
            reason = text_of(index.reasons[index.faults[indices[i]]])
            run.record_failure(i, BadFileError(paths[i], reason))
        run.check()
        outputs = [contents(run, self.fs, paths), *self._annotations(indices)]
        if self._masks == "pixelwise_masks":
            outputs.insert(3, self._pixelwise_masks(run, indices, paths))
        return outputs

    def _annotations(self, indices: Array) -> list[Lazy]:
        """Return the outputs other than the files and the pixelwise masks."""
        index, ranges = self._index, self._index.objects[indices]
        objects, counts = spanned(ranges), ranges[:, 1] - ranges[:, 0]
        outputs = [_ragged(x.take(objects, axis=0), counts) for x in (index.boxes, index.labels)]
        if self._masks in ("polygon_masks", "masks"):
            polygons, counts, vertices, totals = coco_masks.polygons_of(index, indices)
            if self._masks == "masks":
                polygons[:, 1:] *= 2
            outputs += [_ragged(polygons, counts), _ragged(vertices, totals)]
        if self._ids:
            ids = index.image_ids[indices, None].astype(np.int32)
            outputs.append(Lazy.of(Batch(ids), own=True))
        return outputs

    def _pixelwise_masks(self, run: Run, indices: Array, paths: list[str]) -> Lazy:
        library, sizes = coco_masks.library(), self._index.sizes[indices]
        areas = sizes.prod(axis=1)
        for i in np.flatnonzero((areas == 0) | (areas > MOST_VALUES)).tolist():
            reason = "its annotations state a size of {} x {}, which no mask can have"
            run.record_failure(i, BadFileError(paths[i], reason.format(*sizes[i])))
        run.check()

        def fill(i: int, columns: Array) -> None:
            with reading(paths[i]):
                coco_masks.draw(library, self._index, indices[i], columns)

        # COCO's runs go down the columns. One kernel then transposes and widens the labels.
        x = Lazy.of(filled("draw", UINT8 if self._labels_are_bytes else _INT32, sizes, fill, areas))
        x = views.with_axes(views.transposed(x, (1, 0), ""), (0, 1, None), "HWC")
        return x._replace(term=cast(x.term, _INT32))


def _ragged(rows: Array, counts: Array) -> Lazy:
    """Return a batch whose samples are the next `counts[i]` of `rows`."""
    shapes = np.empty((len(counts), rows.ndim), np.int64)
    shapes[:, 0], shapes[:, 1:] = counts, rows.shape[1:]
    memory = rows.reshape(-1).view(np.uint8)
    return Lazy.of(Batch._packed(memory, dtypes.of(rows.dtype), shapes), own=True)


@reader("readers.coco")
def coco(
    *,
    file_root: PathLike | None = None,
    annotations_file: PathLike | None = None,
    ratio: bool = False,
    ltrb: bool = False,
    size_threshold: float = 0.1,
    skip_empty: bool = False,
    include_iscrowd: bool = True,
    avoid_class_remapping: bool = False,
    images: str | Sequence[str] | None = None,
    polygon_masks: bool = False,
    pixelwise_masks: bool = False,
    masks: bool = False,
    image_ids: bool = False,
    preprocessed_annotations: PathLike | None = None,
    save_preprocessed_annotations: bool = False,
    save_preprocessed_annotations_dir: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Read the images of a COCO dataset with their objects, in the order of the images' ids.

    An image is broken, and can be skipped, if one of its boxes is more than a pixel outside it.

    Args:
        file_root: Where the file names in the annotations start. It may be an archive.
        annotations_file: The JSON file.
        ratio: Divide boxes and vertices by the image's width and height.
        ltrb: Give boxes as left, top, right and bottom, and not as left, top, width and height.
        size_threshold: Leave out objects that are narrower or lower than this, in pixels.
        skip_empty: Leave out images that are left with no object.
        include_iscrowd: Whether to keep the objects that are marked as crowds.
        avoid_class_remapping: Give the category ids as labels. Otherwise, a label is the place of
            its category in the file's list, counted from 1.
        images: The file names of the images to read, in order. They may repeat.
        polygon_masks: Add two outputs: a row for each polygon, with its object and the start and
            the end of its vertices; and the vertices, as rows of x and y.
        pixelwise_masks: Add an int32 output of shape (H, W, 1), with each pixel's label or 0.
            Where objects overlap, the highest label wins. It needs the extra `coco`.
        masks: As `polygon_masks`, but starts and ends count coordinates, so they are doubled.
        image_ids: Add a last output with the image's id, as int32 of shape (1,).
        preprocessed_annotations: A folder of saved annotations, to read in place of the JSON file.
            They keep the arguments from `ratio` to `images` with which they were saved.
        save_preprocessed_annotations: Save the selected annotations, which then load far faster.
        save_preprocessed_annotations_dir: The local folder to save them in.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: Shuffling, sharding and padding, as in `readers.file`.

    Returns:
        The file's bytes, its boxes as float32 of shape (N, 4), their labels as int32 of shape (N,),
        and then any masks and the id.
    """
    kinds = {"polygon_masks": polygon_masks, "pixelwise_masks": pixelwise_masks, "masks": masks}
    kind = read.at_most_one(**{name: read.switch(name, on) or None for name, on in kinds.items()})
    selection = Selection(
        read.switch("ratio", ratio),
        read.switch("ltrb", ltrb),
        read.number("size_threshold", size_threshold),
        read.switch("skip_empty", skip_empty),
        read.switch("include_iscrowd", include_iscrowd),
        read.switch("avoid_class_remapping", avoid_class_remapping),
        None if images is None else as_paths(images),
    )
    saves = read.switch("save_preprocessed_annotations", save_preprocessed_annotations)
    folder = _local_folder(save_preprocessed_annotations_dir) if saves else None
    annotations = annotations_file or preprocessed_annotations
    if file_root is None or not annotations or (annotations_file and preprocessed_annotations):
        raise ArgumentError("give file_root, and annotations_file or preprocessed_annotations")
    fs, (root, source) = located(as_paths([file_root, annotations]), storage_options)
    root, source = absolute(root), absolute(source)
    index = _index(fs, source, not annotations_file, selection, kind is not None)
    if not len(index.file_names):
        raise MissingFileError(f"No images are left of those in {source}")
    if (ids := read.switch("image_ids", image_ids)) and np.abs(index.image_ids).max() >= 2**31:
        raise DataError(f"the image ids in {source} do not fit in int32; leave out image_ids")
    if kind == "pixelwise_masks":
        coco_masks.library()
    if folder is not None:
        coco_index.save(index, folder)
    paths = [urls.joined(root, text_of(name)) for name in index.file_names.tolist()]
    return reader_of(_AnnotatedImages(with_archives(fs, paths), paths, index, kind, ids), **order)


def _local_folder(folder: PathLike | None) -> str:
    if not folder or urls.is_url(path := as_paths(folder)[0]):
        raise ArgumentError(
            "save_preprocessed_annotations needs a local save_preprocessed_annotations_dir"
        )
    return absolute(path)


def _index(fs: FileSystem, path: str, saved: bool, selection: Selection, masks: bool) -> Index:
    """Read a JSON file, or the folder of an index that was `saved`."""
    if not saved:
        document = coco_json.read(with_archives(fs, [path]), path, masks)
        return coco_index.index_of(document, path, selection, masks)
    for name, default in Selection._field_defaults.items():
        if getattr(selection, name) != default:
            raise ArgumentError(
                f"preprocessed_annotations keep the {name} that they were saved with; leave it out"
            )
    return coco_index.load(fs, path, masks)
