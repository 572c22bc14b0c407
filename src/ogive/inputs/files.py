"""The input kind for paths and datasets. Each pass reads the files again, in bounded parts."""

import copy
import math
import os
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, Self, cast

from ogive.core import dtypes
from ogive.core.axes import Axes
from ogive.core.block import block_bytes
from ogive.core.boxes import Box
from ogive.core.companions import NO_COMPANIONS
from ogive.core.errors import ArgumentError, BadFileError, DataError
from ogive.core.messages import argument
from ogive.core.spans import observations_at_once
from ogive.inputs import image_batches, stored_order
from ogive.inputs.attached import forms
from ogive.inputs.attached.paired import Paired
from ogive.inputs.depth import PICTURES, Depth
from ogive.inputs.file_blocks import FileBlocks, ReadState
from ogive.inputs.slabs import in_order, stored_axes
from ogive.inputs.source import Source, kept_shape, with_ones
from ogive.inputs.spec import InputSpec
from ogive.sources import dataset, urls
from ogive.sources.options import Options
from ogive.sources.ranges import SLABS_AHEAD
from ogive.sources.rejoining import Rejoined
from ogive.sources.sample import Part, Sample, Slab, slabs_of

RUNS_ON_CLUSTER = True
GRIDS = "image", "volume", "array"
"""The kinds of data whose samples often have one shape, and may be measured for each pixel."""


class AllSkippedError(DataError):
    """No sample of a dataset could be read."""


def accepts(data: object) -> bool:
    first = data[0] if isinstance(data, list | tuple) and data else data
    return isinstance(first, str | os.PathLike) or isinstance(data, dataset.Dataset)


def listed(paths: Any, spec: InputSpec) -> dataset.Dataset:
    """List files as `ogive.open` does by default, without the columns that the call names."""
    return dataset.listed(paths, options=Options(unmeasured=forms.column_names(spec)))


def open(data: Any, spec: InputSpec) -> Source:
    if not isinstance(data, dataset.Dataset):
        data = dataset.alike(listed(data, spec))
    if spec.client is None:
        from ogive.inputs.stacked_files import StackedFiles

        return StackedFiles(data, spec).numbered_as_stored()
    from ogive.inputs.dask.files import ClusterFiles

    return ClusterFiles(data, spec).numbered_as_stored()


def first_slab(sample: Sample, limit: int) -> Slab:
    return next(slabs_of(sample, limit), None) or sample.load()


def band_names(image: Any) -> list[str]:
    return image.band_names() or []


class Files(FileBlocks):
    """Finds the shape, dtype and names of the data, and gives the sources for parts of it."""

    def __init__(self, data: dataset.Dataset, spec: InputSpec, axes: Axes | None = None) -> None:
        """`axes` may stand in for those of `spec`."""
        self._axes = axes = axes or spec.axes(data.layout)
        if spec.axis is not None and len(data) > 1:
            raise ArgumentError(
                f"axis needs one array, but the files hold {len(data)}; "
                "per names the axes of each that are kept"
            )
        catalog = dataset.catalog_of(data)
        layout = axes.layout or data.layout
        samples, self._arrays, self.group_names = forms.attach(catalog, spec, layout)
        self._catalog = catalog = replace(catalog, samples=samples)
        self._order = stored_order.for_pass(catalog, spec.memory)
        self.weighted, self.grouped = spec.weights is not None, spec.by is not None
        self.equal_samples, self._nodata = spec.equal_samples, spec.nodata
        self._bare = spec.where is None and not spec.weighs_or_groups
        self._numbers = range(len(samples))
        self._limit = block_bytes(spec.memory) // 2
        self._memory = spec.memory
        self._read_state = ReadState()
        self._decoded = {}
        self.unit = catalog.unit
        for error in catalog.skipped:
            self._skip(error)
        first, slab = self._probe()
        self._first, self.first_shape = first.name, slab.shape
        self._stored_axes = stored_axes(slab)
        self._comes_whole = slab.values.shape == slab.shape or (
            first.shape is not None and math.prod(slab.shape) * slab.dtype.itemsize <= self._limit
        )
        self._first_bands = slab.band_names
        kept = axes.kept(slab.shape, first.name)
        self.shape = self._all_slices = kept_shape(slab.shape, kept)
        self.keepdims_shape = with_ones(slab.shape, kept)
        self._box = tuple(slice(0, size) for size in self.shape)
        self.arrays = len(catalog.samples)
        sizes = [sample.nbytes for sample in samples]
        self.nbytes = sum(sizes)
        self.decodes = first.shape is None or catalog.kind in (*PICTURES, "audio")
        self.decodes |= first.compressed
        guess = max(math.prod(slab.shape), 1) / max(first.nbytes, 1)
        self.size = 0
        self._admit(Depth(slab.dtype, slab.full_scale, first.name))
        for sample in catalog.samples:
            if sample.shape is None or sample.dtype is None:
                self.size += int(guess * sample.nbytes)
                continue
            # Shapes and dtypes that the headers give are checked before any data is read.
            self.size += math.prod(sample.shape)
            self._kept(sample.shape, sample.name)
            if not catalog.unit and catalog.kind not in PICTURES:
                self._admit(Depth(sample.dtype, None, sample.name))
        self._adapt()
        plain = self._bare and spec.nodata is None and not any(kept[:2])
        self._plain_images = plain and image_batches.are_plain_images(samples)
        if self._plain_images:
            self.thread_bytes = 3 * self._limit  # A block of pixels, and half as much of files.
        if isinstance(first, Paired) and spec.client is None:
            largest = max(samples, key=attrgetter("nbytes"))
            self.thread_bytes = cast(Paired, largest).most_held()
        if max(sizes) > self._limit and any(
            x.nbytes > self._limit and urls.is_url(x.path) for x in samples
        ):
            self.thread_bytes += SLABS_AHEAD * self._limit

    def _probe(self) -> tuple[Sample, Slab]:
        """Return the first readable sample and its first slab."""
        for _, sample in self._as_read():
            try:
                slab = self._first_slab(sample)
            except BadFileError as error:
                self._skip(error)
                continue
            if sample.shape is None and slab.values.shape == slab.shape:
                if slab.values.nbytes <= self._limit:
                    hidden = None if slab.hidden is None else slab.hidden.copy("K")
                    slab = replace(slab, values=slab.values.copy("K"), hidden=hidden)
                self._decoded[sample] = [Part(sample.nbytes, partial(iter, [slab]))]
            return sample, slab
        raise AllSkippedError(f"all {len(self._read_state.failed)} files were skipped as broken")

    def _first_slab(self, sample: Sample) -> Slab:
        """It is kept only if it is all of a sample of unknown shape, and is otherwise small."""
        small = min(self._limit, 1 << 15)
        if sample.shape is not None:
            return first_slab(sample, small)
        # If files are skipped, damage should rather show before this one sets shape and depth.
        if sample.nbytes > self._limit and sample.seekable and not self._catalog.skip:
            slab = first_slab(sample, small)
            if math.prod(slab.shape) * slab.dtype.itemsize > 4 * self._limit:
                return slab
        return first_slab(sample, self._limit)

    @property
    def _kept_axes(self) -> tuple[bool, ...]:
        return self._axes.kept(self.first_shape, self._first)

    @property
    def _stored_kept(self) -> list[int]:
        """The kept axes, counted among themselves, from the slowest in the first file on."""
        kept = self._kept_axes
        return [sum(kept[:axis]) for axis in self._stored_axes if kept[axis]]

    def numbered_as_stored(self) -> Self:
        """Number the slices in the order in which the first sample stores them, and return self.

        A block has consecutive slices. In C's order, a slab of a NIfTI volume or of one band of a
        planar TIFF would therefore give a block for each pixel.
        """
        stored = self._stored_kept
        long = [axis for axis in stored if self.shape[axis] > 1]
        if long != sorted(long) and not self._comes_whole and self._catalog.kind in GRIDS:
            self.order = tuple(map(stored.index, range(len(stored))))
            self.shape = in_order(self.shape, self.order)
            self._box = in_order(self._box, self.order)
        return self

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The names of a table's columns or of the first raster's bands, if those are kept."""
        kept = self._kept_axes
        if self.names or kept.count(True) != 1 or not kept[-1]:
            return super().labels
        if tables := self._catalog.tables:
            return tables[0].channels
        if self._catalog.kind != "image":
            return None
        readable = (x for x in self.samples if x.path not in self._read_state.failed)
        first: Any = next(readable, None)
        first = first.sample if isinstance(first, Paired) else first
        bands = self._band_names(first) if first and first.named_tiff() else []
        if not any(bands) or len(bands) != self._all_slices[0]:
            return None
        return tuple(name or str(band) for band, name in enumerate(bands))

    def _band_names(self, sample: Sample) -> list[str]:
        if sample.name == self._first and self._first_bands is not None:
            return list(self._first_bands)
        return band_names(sample)

    def crop(self, box: Box) -> Self:
        other = super().crop(box)
        other._box = box
        tables = () if self.together else self._catalog.tables
        if tables and self._kept_axes[-1]:
            # Each range of a wide table's columns would otherwise decode all the others too.
            cropped = tuple(table.cropped(box[-1]) for table in tables)
            other._catalog = replace(self._catalog, samples=cropped)
        return other

    def rejoined(self) -> Self:
        other, slices = super().rejoined(), math.prod(self.shape)
        other._limit = max(self._limit, slices * observations_at_once(slices) * self.dtype.itemsize)
        tables = self._catalog.tables
        if tables and tables[0].extras and self._kept_axes[0]:
            raise ArgumentError(
                argument("cov") + " between rows cannot take a mask, weights or labels from a "
                "column; keep only the columns, with " + argument("per", "C")
            )
        samples, most_held = [], 0
        for sample in self.samples:
            own = sample.sample if isinstance(sample, Paired) else sample
            joined = Rejoined(own, self._axes, self._nodata, self._memory)
            samples.append(sample.around(joined) if isinstance(sample, Paired) else joined)
            most_held = max(most_held, joined.most_held(other._limit))
        other._catalog = replace(self._catalog, samples=tuple(samples))
        other.thread_bytes = self.thread_bytes + most_held
        return other

    def labels_only(self) -> Self:
        """Read only the columns or files that hold the labels.

        If broken files are skipped, the data must be read too, as their labels do not count.
        """
        samples = None if self._catalog.skip else forms.labels_alone(self.samples, self._arrays)
        if samples is None:
            return self
        other = copy.copy(self)
        other._catalog = replace(self._catalog, samples=samples, kind="array", unit=False)
        other._order = self._order if len(samples) == len(self.samples) else None
        other._axes, other._arrays, other._decoded = Axes(), [NO_COMPANIONS], {}
        other.shape = other.order = other._all_slices = other._box = ()
        other.unit = other.weighted = other.equal_samples = False
        other.thread_bytes, other.on_block = 0, None
        other._read_state = ReadState(Depth(dtypes.UINT8, None, self._first))
        other._adapt()
        return other
