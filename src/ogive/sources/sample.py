"""Samples, which are the arrays that readers find in files.

A sample is read whole with `load`, or streamed. For streaming, `parts` divides it into tasks that
threads can run independently, and each part yields slabs, which are rectangular regions of the
array.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from ogive.core.axes import Axes
from ogive.core.boxes import Box
from ogive.core.companions import NO_COMPANIONS, Companions, Labels, unbroadcast
from ogive.core.dtypes import UINT8, Array, DType
from ogive.sources.filesystem import FileSystem
from ogive.sources.ranges import Extent

MOST_SLABS = 8
"""How many times the usual size a slab may be, if that saves decoding a chunk more than once."""


# This and `Part` are made for every file, and a frozen dataclass takes four times as long to make.
@dataclass(slots=True)
class Slab:
    """A rectangular region of one sample's values."""

    values: Array
    """They have the type `dtype.storage` in any byte order, any strides, and the sample's rank."""
    dtype: DType
    shape: tuple[int, ...]
    """The shape of the whole sample."""
    origin: tuple[int, ...]
    """Where `values[0, 0, ...]` lies in the sample."""
    nodata: float | None = None
    """The value that the file marks as missing."""
    full_scale: int | None = None
    """For unsigned integers, the value that `unit=True` maps to 1."""
    hidden: Array | None = None
    """Booleans shaped like `values`, with any strides: True where a value is missing."""
    companions: Companions = NO_COMPANIONS
    """The mask, weights and labels that were read with it, which broadcast against `values`."""
    band_names: Sequence[str] | None = None
    """For a raster, its bands' descriptions, some of which may be empty."""

    @classmethod
    def of_labels(cls, labels: Labels | None) -> "Slab":
        """Return a slab that only serves to find the groups. Its values are zeros."""
        assert labels is not None
        codes = unbroadcast(labels.codes).ravel("K")
        companions = Companions(labels=labels._replace(codes=codes))
        zeros = np.broadcast_to(np.uint8(0), codes.shape)
        return cls(zeros, UINT8, codes.shape, (0,), companions=companions)


@dataclass(slots=True)
class Part:
    """A portion of a sample that one thread can read while others read the rest."""

    nbytes: int
    """Its share of the sample's `nbytes`."""
    read: Callable[[], Iterator[Slab]]
    """Yields its slabs. Each is valid only until the next is asked for."""
    extents: tuple[Extent, ...] = ()
    """The bytes that it reads, if they are known and the file is not on a local disk."""


@dataclass(frozen=True)
class RandomAccess:
    """An open sample, of which any box can be read without reading what comes before it."""

    shape: tuple[int, ...]
    itemsize: int
    cell: tuple[int, ...]
    """The shape of the least box that is worth reading, such as a tile or a chunk."""
    read: Callable[[Box, int], Iterator[Slab]]
    """Takes a box and the most bytes in a slab. The slabs may reach to the ends of their cells."""
    order: tuple[int, ...] | None = None
    """The axes as they are stored, slowest first, unless that is C's order."""


@dataclass(frozen=True)
class Role:
    """How an entry relates to the others in its file, so that no value is counted twice."""

    identity: Hashable
    """Equal for entries that are one array under several names."""
    sources: frozenset[Hashable] = frozenset()
    """The identities of the arrays from which it takes all its values."""
    extra: bool = False
    """Whether it is saved beside a checkpoint's weights, as an optimizer's state is."""
    linked: bool = False
    """Whether its values may lie in other files."""


@dataclass(frozen=True)
class Auxiliary:
    """What an entry is that accompanies the data, such as a coordinate or a scan's localizer."""

    noun: str
    left_out: bool = True
    """Whether it is read only if it is selected, or if there is nothing else."""


class Sample(ABC):
    """One array in a file. It pickles, holds no open file, and fails with `BadFileError`."""

    __slots__ = ()

    name: str
    """What `Dataset.names` shows."""
    path: str
    nbytes: int
    """Its size on disk, which is used to balance work and to show progress."""
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    """This and `dtype` are None if they are known only after decoding."""
    rate: int | None = None
    """For audio, the frames in a second."""
    role: Role | None = None
    auxiliary: Auxiliary | None = None
    own_name: bool = False
    """Whether `name` stands for all of it, though it need not be that of the file `path`."""
    compressed: bool = False
    """Whether reading it again costs far more than keeping its values."""
    spans_folder: bool = False
    """Whether it is made of many files in the folder of `path`, as a DICOM series is."""
    sequential: bool = False
    """Whether a process must read all the parts before one to reach it."""
    whole_rows: bool = False
    """Whether each of its slabs has all of the last axis."""
    header_path: str | None = None
    """The file that describes it, if that is not the one with its values."""
    family: str | None = None
    """Equal for samples whose files must be listed together, such as those of a DICOM study."""

    @property
    def files(self) -> Sequence[str]:
        """The paths of all the files that it is read from."""
        return (self.header_path, self.path) if self.header_path else (self.path,)

    @property
    def depends_on_others(self) -> bool:
        """Whether it may be left out, or make another be, depending on the other files."""
        if self.auxiliary and self.auxiliary.left_out:
            return True
        return self.role is not None and (self.role.extra or self.role.linked)

    @abstractmethod
    def load(self) -> Slab:
        """Read the whole sample into memory that the caller then owns."""

    def parts(self, limit: int) -> Iterable[Part]:
        """Divide the sample into parts whose slabs have about `limit` bytes at most.

        This reads nothing. Formats that can only be decoded whole give one slab of any size.
        """
        return [Part(self.nbytes, lambda: iter([self.load()]))]

    def parts_across(self, limit: int, axes: Axes) -> Iterable[Part] | None:
        """Like `parts`, but each has all of the kept axes. None if it cannot be divided so."""
        suits = self.whole_rows and self.shape and not any(axes.kept(self.shape, self.name)[:-1])
        return self.parts(limit) if suits else None

    @property
    def seekable(self) -> bool:
        """Whether `random_access` is likely to succeed. This reads nothing."""
        return False

    def random_access(self) -> AbstractContextManager[RandomAccess | None]:
        """Open it for reading boxes. This gives None if only `parts` can read it."""
        return nullcontext()

    def stored_in(self) -> Iterable[tuple[FileSystem, str]]:
        """Return the files that reading it opens, so that they can be downloaded in advance."""
        fs = getattr(getattr(self, "options", self), "fs", None)
        return () if fs is None else [(fs, self.path)]

    def as_stored(self) -> "Sample":
        """Return it as a mask, weights or labels are read, whose numbers are not colours."""
        return self

    def labels_alone(self) -> "Sample | None":
        """If its slabs have labels, return a sample that reads only those, for `Slab.of_labels`."""
        return None


def slabs_of(sample: Sample, limit: int) -> Iterator[Slab]:
    """Read all the parts of a sample, one after the other."""
    return (slab for part in sample.parts(limit) for slab in part.read())
