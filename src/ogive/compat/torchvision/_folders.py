"""Loading batches from image folders, also through torch's `Subset` and `ConcatDataset`."""

import operator
import os
import sys
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.compat.torchvision._fused import FusedTransform, Job, users_callables
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._items import leaves_of, with_leaves
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, DataError
from ogive.core.recycling import Recycler
from ogive.fn._users_code import called

_FOLDER_MODULES = "ogive.compat.torchvision.datasets", "torchvision.datasets.folder"
_data = torch.utils.data


class Loaded(NamedTuple):
    """A batch, or its list of samples, and the files that were left out of it."""

    value: Any
    """None if every file was left out."""
    skipped: list[BadFileError]


def _acts_as(dataset: Any, kind: type) -> bool:
    """Whether `dataset` is of a kind, and no subclass has changed how it is indexed."""
    return isinstance(dataset, kind) and all(
        getattr(type(dataset), name, None) is getattr(kind, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def is_plain_folder(dataset: Any) -> bool:
    """Whether it is ogive's or torchvision's `ImageFolder`, and opens its files as they do."""
    modules = [module for name in _FOLDER_MODULES if (module := sys.modules.get(name))]
    return any(
        _acts_as(dataset, module.ImageFolder) and dataset.loader is module.default_loader
        for module in modules
    )


def parts_of(dataset: Any) -> list[Any]:
    """Return the datasets that subsets and concatenations are made of."""
    if _acts_as(dataset, _data.Subset):
        return parts_of(dataset.dataset)
    if _acts_as(dataset, _data.ConcatDataset):
        return [part for member in dataset.datasets for part in parts_of(member)]
    return [dataset]


def python_parts(dataset: Any) -> list[Any]:
    """Return the datasets and callables within `dataset` that only Python can run."""
    found = []
    for part in parts_of(dataset):
        if not is_plain_folder(part):
            found.append(part)
        else:
            found += [x for each in leaves_of(part.transform) for x in users_callables(each)]
    return found


def _located(dataset: Any, index: Any) -> tuple[Any, int]:
    """Return the folder that holds a sample of `dataset`, and the sample's index there."""
    try:
        index = operator.index(index)
    except TypeError:
        raise ArgumentTypeError(f"an index must be a whole number, not {index!r}") from None
    if not -(size := len(dataset)) <= index < size:
        raise ArgumentError(f"there is no sample {index} in a dataset of {size:,}")
    if isinstance(dataset, _data.Subset):
        return _located(dataset.dataset, dataset.indices[index])
    if isinstance(dataset, _data.ConcatDataset):
        ends, index = [0, *dataset.cumulative_sizes], index % size
        member = bisect_right(ends, index) - 1
        return _located(dataset.datasets[member], index - ends[member])
    return dataset, index


class _Row(NamedTuple):
    folder: Any
    path: str
    label: Any

    def target(self) -> Any:
        if (change := self.folder.target_transform) is None:
            return self.label
        return called(f"the target_transform of {self.path}", change, self.label)


class Folders:
    """A dataset whose parts are all plain folders, with a graph for each of their transforms."""

    def __init__(self, dataset: Any, job: Job, memory: Recycler) -> None:
        self._dataset = dataset
        parts = parts_of(dataset)
        transforms = {id(part.transform): part.transform for part in parts}
        graphs = {key: FusedTransform(x, job, memory) for key, x in transforms.items()}
        self._graphs = {id(part): graphs[id(part.transform)] for part in parts}

    def _rows(self, indices: Sequence[Any]) -> list[_Row]:
        places = (_located(self._dataset, index) for index in indices)
        pairs = ((folder, folder.samples[index]) for folder, index in places)
        return [_Row(folder, os.fspath(path), label) for folder, (path, label) in pairs]

    def samples(self, indices: Sequence[Any], ids: Array) -> Loaded:
        """Return the list of what indexing the dataset would give."""
        samples, rows, skipped = self._apart(self._rows(indices), ids)
        return Loaded([(x, row.target()) for x, row in zip(samples, rows, strict=True)], skipped)

    def _apart(self, rows: list[_Row], ids: Array) -> tuple[list[Any], list[_Row], list[Any]]:
        """Return the transformed images, their rows, and the errors of the skipped files."""
        graphs = [self._graphs[id(row.folder)] for row in rows]
        found, skipped = dict[int, Any](), []
        for graph in dict.fromkeys(graphs):
            places = [i for i, own in enumerate(graphs) if own is graph]
            paths = [rows[i].path for i in places]
            images = graph.images(paths, ids[places])
            kept = [places[i] for i in images.kept]
            found.update(zip(kept, graph.samples(images, paths), strict=True))
            skipped += images.skipped
        return [found[i] for i in sorted(found)], [rows[i] for i in sorted(found)], skipped

    def stacked(self, indices: Sequence[Any], ids: Array) -> Loaded:
        """Return the images as `default_collate` would stack them, and their rows.

        The transforms must all be ogive's. If there is only one, its graph writes the batch itself.
        """
        rows = self._rows(indices)
        graph, *others = {self._graphs[id(row.folder)] for row in rows}
        if others:
            samples, rows, skipped = self._apart(rows, ids)
            return Loaded((_data.default_collate(samples), rows) if rows else None, skipped)
        images = graph.images([row.path for row in rows], ids)
        if not (rows := [rows[i] for i in images.kept]):
            return Loaded(None, images.skipped)
        tensors = (_tensor(batch, rows) for batch in leaves_of(images.batches))
        stacked = with_leaves(images.batches, tensors)
        return Loaded((list(stacked) if type(stacked) is tuple else stacked, rows), images.skipped)


def _tensor(batch: Batch, rows: list[_Row]) -> Any:
    if batch.layout == "HWC":
        raise ArgumentTypeError(
            "the transform leaves PIL images, which make no tensor; end it with ToTensor or "
            "ToImage, or give a collate_fn"
        )
    if other := int(np.argmax((batch._shapes != batch._shapes[0]).any(axis=1))):
        raise DataError(
            f"{rows[0].path} gives the shape {batch.shapes[0]} but {rows[other].path} gives "
            f"{batch.shapes[other]}; resize or crop them to one size, or give a collate_fn"
        )
    return batch.torch()
