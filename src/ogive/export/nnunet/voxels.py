"""Reading the images of a case beside its labels, a block at a time, in nnU-Net's axes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.boxes import Box, box_at
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.inputs.attached.follower import Follower
from ogive.inputs.attached.partner import Partner, Shape, Values
from ogive.sources.catalog import Catalog
from ogive.sources.sample import Sample, Slab, slabs_of


class Voxels(NamedTuple):
    """A block of a case. Its arrays have the axes z, y and x."""

    channels: dict[int, Array]
    """By their numbers. A file with several channels may give only some in one block."""
    labels: Array
    box: Box
    shape: Shape
    """That of the whole case."""


def voxels_of(images: Sequence[Catalog], labels: Catalog, memory: int) -> Iterator[Voxels]:
    """Read each file once. Each catalog holds one file."""
    (first,), is_image = images[0].samples, labels.kind == "image"
    limit = read_size(memory)
    partners = [*(_Beside(x, False) for x in images[1:]), _Beside(labels, True)]
    followers = [Follower(x, first, slabs_of(x.sample, limit), room=memory / 4) for x in partners]
    for slab in slabs_of(first, limit):
        arrays = [_numbers(slab, first), *(x.under(slab).array for x in followers)]
        # The axes become channel, z, y and x. They are then in the order of the file's bytes.
        order = (2, 3, 0, 1) if is_image else (3, 2, 1, 0)
        *files, (marks,) = (x.reshape(_four(x.shape, 1)).transpose(order) for x in arrays)
        count, *shape = (_four(slab.shape, 1)[axis] for axis in order)
        start, *origin = (_four(slab.origin, 0)[axis] for axis in order)
        channels = {
            number: values
            for index, file in enumerate(files)
            for number, values in enumerate(file, index * count + start)
        }
        yield Voxels(channels, marks, box_at(tuple(origin), marks.shape), tuple(shape))
    for follower in followers:
        follower.finish()


def read_size(memory: int) -> int:
    """Return how many bytes of each file are read at a time."""
    return min(1 << 20, memory >> 8)


class _Beside(Partner):
    """The labels or a later channel of a case, whose values are wanted as they are."""

    def __init__(self, catalog: Catalog, is_labels: bool) -> None:
        super().__init__("where", catalog, None)
        self._is_labels = is_labels
        if not is_labels:
            (self.sample,) = catalog.samples

    def aligned(self, own: Shape, shape: Shape, data: Sample) -> Shape:
        spatial = shape[: 2 if self._image else 3]
        wanted = spatial + (1,) * (len(shape) - len(spatial)) if self._is_labels else shape
        if _four(own, 1) != _four(wanted, 1):
            raise DataError(
                f"{self.sample.path} has shape {own}, but {data.path} has {shape}; all files of "
                "a case need the same size, and its labels only one channel"
            )
        return wanted

    def values(self, slab: Slab) -> Values:
        return Values(_numbers(slab, self.sample).copy("K"))


def _numbers(slab: Slab, sample: Sample) -> Array:
    """Return the values rounded to float32, as in nnU-Net. Small integers need no rounding."""
    values = dtypes.to_numpy(slab.values, slab.dtype)
    if slab.dtype.kind != "f" and values.itemsize <= 2:
        return values
    with np.errstate(over="ignore"):
        values = values.astype(np.float32, copy=False)
    if np.isnan(values.min(initial=0)):
        raise DataError(f"{sample.path} holds NaN, which nnU-Net cannot train on; replace it")
    return values


def _four(sizes: Shape, filler: int) -> Shape:
    return (*sizes, *[filler] * 4)[:4]
