"""The mask, weights and labels of one array, while some of them may not have been read yet."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import explained
from ogive.core.axes import Axes
from ogive.core.boxes import Box
from ogive.core.companions import Companions, Labels
from ogive.core.errors import DTypeError
from ogive.inputs.companions import axis_along, broadcast, companions_of, downloaded, weights_of
from ogive.inputs.given import nonzero
from ogive.inputs.labelled import lazy
from ogive.inputs.labelled.alignment import aligned
from ogive.inputs.labelled.label_columns import unwrap_labels
from ogive.inputs.labelled.lazy import LazyArray
from ogive.inputs.labelled.named import Named
from ogive.inputs.labelled.unwrap import Unwrapped, load, unwrap
from ogive.inputs.labels import combined, labels_of
from ogive.inputs.libraries import is_dask
from ogive.inputs.masks import mask_of


class LazyCompanions(NamedTuple):
    """Each is None, a `LazyArray`, a Dask array, or an array as the caller gave it."""

    where: Any = None
    weights: Any = None
    by: tuple[Any, ...] = ()
    """An array for each column of labels."""

    @classmethod
    def of(cls, named: Named, data: Unwrapped, name: str) -> "LazyCompanions":
        """Align what the caller gave with the data, which errors call `name`."""

        def numbers(keyword: str, given: Any) -> Any:
            if given is None:
                return None
            # Those of its columns that hold no numbers are the ones that the data has noted.
            return aligned(keyword, unwrap(given, keyword, data.left_out or None), data, name)

        by = tuple(aligned("by", unwrap_labels(column), data, name) for column in named.by)
        where = numbers("where", named.where)
        return cls(
            _nonzero(where) if named.nonzero else where, numbers("weights", named.weights), by
        )

    def items(self) -> Iterator[tuple[str, Any]]:
        """Yield each array, with the keyword that gave it."""
        pairs = ("where", self.where), ("weights", self.weights), *(("by", x) for x in self.by)
        return ((keyword, array) for keyword, array in pairs if array is not None)

    @property
    def arrays(self) -> list[Any]:
        return [array for _, array in self.items()]

    def with_arrays(self, arrays: Sequence[Any]) -> "LazyCompanions":
        """Return companions of the same kinds, with other `arrays`."""
        rest = iter(arrays)
        where, weights = (None if x is None else next(rest) for x in (self.where, self.weights))
        return LazyCompanions(where, weights, tuple(rest))

    def map(self, change: Callable[[Any], Any]) -> "LazyCompanions":
        return self.with_arrays([change(array) for array in self.arrays])

    def each_loaded(self) -> "LazyCompanions":
        """Read all of each, and leave them apart."""
        return self.with_arrays([load(lazy.as_lazy(x), keyword) for keyword, x in self.items()])

    def loaded(self) -> Companions:
        """Read all of each, and check it."""
        where, weights, by = self.each_loaded()
        labels = combined([labels_of(x) for x in by]) if len(by) > 1 else next(iter(by), None)
        return companions_of(where, weights, labels)

    def with_rank(self, shape: tuple[int, ...], axes: Axes, name: str) -> "LazyCompanions":
        """Check that they broadcast to `shape`, and give each an axis for each of the data's.

        Any that lie on a GPU move to the host. They can then be rearranged and cut with the data.
        """

        def ranked(keyword: str, array: Any) -> Any:
            array = _on_host(keyword, array)
            order: list[int | None] = [None] * (len(shape) - array.ndim) + [*range(array.ndim)]
            if keyword != "where" and (axis := axis_along(array.shape, shape, axes)) is not None:
                order = [0 if i == axis else None for i in range(len(shape))]
            else:
                broadcast(np.broadcast_to(False, array.shape), shape, name, keyword)
            return lazy.transposed(array, order)

        return self.with_arrays([ranked(keyword, array) for keyword, array in self.items()])

    def read(self, box: Box) -> Companions:
        """Return the parts that broadcast to a box of the data. They must have its rank."""

        def part(keyword: str, array: Any) -> Any:
            pairs = zip(box, array.shape, strict=True)
            own = tuple(slice(0, 1) if size == 1 else some for some, size in pairs)
            is_lazy = isinstance(array, LazyArray)
            return explained(array.read, own, keyword) if is_lazy else array[(*own, ...)]

        return self.with_arrays([part(keyword, array) for keyword, array in self.items()]).loaded()


def _nonzero(array: Any) -> Any:
    if isinstance(array, LazyArray):
        return replace(array, read=lambda box: _nonzero(array.read(box)))
    if array.dtype.kind not in "biuf":
        raise DTypeError(f"where names values of {array.dtype}; name booleans or numbers")
    return nonzero(array)


def _on_host(keyword: str, array: Any) -> Any:
    """Return a companion as a lazy array, a Dask array or a NumPy array."""
    if isinstance(array, LazyArray) or is_dask(array):
        return array
    if keyword == "by":
        codes, codebook = labels_of(array)
        return lazy.of_labels(Labels(downloaded(codes), codebook))
    return downloaded(mask_of(array) if keyword == "where" else weights_of(array))
