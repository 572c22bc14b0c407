"""A file that holds the mask, the weights or the labels of a sample, and what its values mean."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.boxes import Box
from ogive.core.companions import Companions, Labels
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.inputs.labels import labels_of
from ogive.kernels.coding import held
from ogive.sources.catalog import Catalog
from ogive.sources.sample import Sample, Slab

Shape = tuple[int, ...]


class Values(NamedTuple):
    """Some values of a partner. Only labels have `hidden`: a mask or a weight is 0 if missing."""

    array: Array
    hidden: Array | None = None

    def map(self, function: Callable[[Array], Array]) -> "Values":
        return Values(function(self.array), None if self.hidden is None else function(self.hidden))


class Partner:
    __slots__ = ("_image", "_layout", "_unit", "archives", "keyword", "sample")

    def __init__(self, keyword: str, catalog: Catalog, layout: str | None) -> None:
        """`catalog` has only this partner, and `layout` is that of the data."""
        self.keyword, (sample,) = keyword, catalog.samples
        self.sample, self.archives = sample.as_stored(), catalog.archives
        self._layout, self._unit, self._image = layout, catalog.unit, catalog.kind == "image"

    def aligned(self, own: Shape, shape: Shape, data: Sample) -> Shape:
        """Return the partner's shape in the axes of its data, with 1 where it spreads over them.

        The shapes must be equal, except that the partner may lack the channels. Without a layout,
        those are the first axis or the last. Lengths of 1 at the end make no difference.
        """
        if _trimmed(own) == _trimmed(shape):
            return shape
        layout, fits = self._layout, set()
        ends = [0, len(shape) - 1] if len(shape) > 1 else []
        for axis in ends if layout is None else [layout.index("C")] if "C" in layout else []:
            before, after = shape[:axis], shape[axis + 1 :]
            if _trimmed(own) in (_trimmed(before + after), _trimmed((*before, 1, *after))):
                fits.add((*before, 1, *after))
        if len(fits) == 1:
            return fits.pop()
        remedy = "they must be equal, except that the partner may lack the channels"
        if fits:
            remedy = argument("layout") + " must say which axis has the channels"
        elif self._image and own[:2] == shape[1::-1]:
            remedy = "if only one has an EXIF orientation, save both upright"
        raise DataError(
            f"{data.path} has shape {shape}, but its partner in "
            + argument(self.keyword)
            + f", {self.sample.path}, has {own}; "
            + remedy
        )

    def values(self, slab: Slab) -> Values:
        """Check a slab of the partner, and return its values in memory of their own."""
        array, hidden = dtypes.to_numpy(slab.values, slab.dtype), slab.hidden
        nodata = None if slab.nodata is None else held(slab.nodata, slab.dtype)
        marks = [] if nodata is None or math.isnan(nodata) else [array == nodata]
        nan_is_nodata = nodata is not None and math.isnan(nodata)
        if slab.dtype.kind == "f" and (nan_is_nodata or self.keyword != "weights"):
            marks.append(np.isnan(array))
        for mark in marks:
            hidden = mark if hidden is None else hidden | mark
        if hidden is not None and hidden.any():
            array, hidden = np.where(hidden, array.dtype.type(0), array), np.array(hidden)
        else:
            hidden = None
        if self.keyword == "where":
            return Values(np.asarray(array != 0))
        array = array.astype(array.dtype.newbyteorder("="))
        if self.keyword == "by":
            return Values(self._whole(array) if array.dtype.kind == "f" else array, hidden)
        check_weights(array, self.sample.path)
        return Values(array / slab.full_scale if self._unit and slab.full_scale else array)

    def _whole(self, floats: Array) -> Array:
        """NIfTI files in particular often store their labels as floats."""
        for dtype in np.int16, np.int64:
            with np.errstate(invalid="ignore"):
                integers = floats.astype(dtype)
            if not (wrong := integers != floats).any():
                return integers
        raise DataError(
            f"{self.sample.path} holds {floats[wrong][0]}, but the labels in "
            + argument("by")
            + " must be whole numbers; round them, and resample labels by the nearest neighbour"
        )

    def added(self, companions: Companions, values: Values) -> Companions:
        """Return `companions` with values of this partner in their place."""
        if self.keyword == "where":
            return companions._replace(where=values.array)
        if self.keyword == "weights":
            return companions._replace(weights=values.array)
        return companions._replace(labels=_labels(*values))


def check_weights(weights: Array, what: str) -> None:
    """The kernels check weights too, but cannot say in which file a bad one lies."""
    if weights.size and weights.dtype.kind in "if":
        for weight in weights.min(), weights.max():
            if not 0 <= weight < math.inf:
                raise DataError(
                    f"{what} holds {weight}, but "
                    + argument("weights")
                    + " must be finite and not negative; set such a weight to 0"
                )


def moved(box: Box, shape: Sequence[int], other: Sequence[int]) -> Box:
    """Return a box of `shape` as one of `other`, which differs only by axes of length 1."""
    parts = (part for part, size in zip(box, shape, strict=True) if size != 1)
    return tuple(slice(0, 1) if size == 1 else next(parts) for size in other)


def _labels(array: Array, hidden: Array | None) -> Labels:
    codes, codebook = labels_of(array)
    if hidden is None:
        return Labels(codes, codebook)
    # The greatest value of a wider type is no label.
    codes = codes.astype(f"i{2 * codes.itemsize}") if codes.itemsize < 8 else codes.copy("K")
    spare = int(np.iinfo(codes.dtype).max)
    while codes.itemsize == 8 and (codes == spare).any():
        spare -= 1
    np.copyto(codes, spare, where=hidden)
    return Labels(codes, codebook.replace(missing=spare))


def _trimmed(shape: Shape) -> Shape:
    while shape[-1:] == (1,):
        shape = shape[:-1]
    return shape
