"""What a reader gives: samples, which are read whole or a slab at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from ogive.core.dtypes import Array, DType


@dataclass(frozen=True)
class Slab:
    """A box of one sample's values."""

    values: Array
    """Of `dtype.storage`, in any byte order and with any strides; as many axes as the sample."""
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


@dataclass(frozen=True)
class Part:
    """A share of a sample that one thread can read while others read the rest."""

    nbytes: int
    """Its share of the sample's `nbytes`."""
    read: Callable[[], Iterator[Slab]]
    """Yields its slabs. Each is valid only until the next is asked for."""


@dataclass(frozen=True)
class Role:
    """How an entry of a container stands to the others."""

    identity: Hashable
    """Equal for entries that are one array under several names."""
    sources: frozenset[Hashable] = frozenset()
    """The identities of the arrays from which it takes all its values."""
    extra: bool = False
    """Whether it is saved beside a checkpoint's weights, as an optimizer's state is."""


class Sample(ABC):
    """One array in a file. It pickles, holds no open file, and fails with `BadFileError`."""

    __slots__ = ()

    name: str
    """What `Dataset.names` shows."""
    path: str
    nbytes: int
    """Its size on disk, which weighs it for scheduling and progress."""
    dtype: DType | None = None
    shape: tuple[int, ...] | None = None
    """Like `dtype`, None where only decoding tells."""
    rate: int | None = None
    """For audio, the frames in a second."""
    role: Role | None = None
    compressed: bool = False
    """Whether reading it again costs far more than keeping its values."""

    @abstractmethod
    def load(self) -> Slab:
        """Read the whole sample into memory that the caller then owns."""

    def parts(self, limit: int) -> Iterable[Part]:
        """Divide the sample, reading nothing, into slabs of about `limit` bytes at most.

        Formats that can only be decoded whole give one slab of any size.
        """
        return [Part(self.nbytes, lambda: iter([self.load()]))]
