"""What an executor reads: data that can be cut into pieces, as often as a plan needs."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box, shape_of
from ogive.core.dtypes import DType
from ogive.core.errors import DataError
from ogive.core.messages import alternatives, argument

if TYPE_CHECKING:
    from ogive.inputs.labelled.names import Names


class Piece(NamedTuple):
    """Work for one thread. Only in an `exact` pass may its bounds depend on the threads."""

    nbytes: int
    blocks: Iterable[Block]
    """They are read lazily, and each is valid until the next is asked for."""


class Chunking(NamedTuple):
    """How a pass wants its data cut: the most values in a block, and in a piece."""

    block: int
    piece: int
    whole: bool
    """Whether every slice must lie whole in one block."""
    parts: int = 1
    """The least number of pieces for a long batch of a stream, so that threads can share it."""
    exact: bool = False
    """Whether no result depends on the bounds of pieces and blocks, so a source may move them."""

    def on_host(self) -> "Chunking":
        """Adapt a GPU's chunking, whose blocks are huge, to the part of the data on the host."""
        block = min(self.block, 1 << 20)
        return self._replace(block=block, piece=block)


class Restart(Exception):
    """What was read so far is void, as when a later file needs a wider dtype or breaks midway."""


class Source(ABC):
    """Values to be measured. A slice is all the values that share an index of the kept axes."""

    dtype: DType
    """The dtype of every block."""
    shape: tuple[int, ...]
    """The shape of the kept axes, which numbers the slices in C order."""
    order: tuple[int, ...] = ()
    """If the kept axes were reordered to suit memory, the transposition that restores them."""
    keepdims_shape: tuple[int, ...]
    size: int
    """About how many values it has."""
    arrays: int
    """Over how many arrays or samples each slice is spread."""
    nbytes: int
    """The sum over its pieces, or 0 if that is unknown."""
    in_memory: bool
    on_device: bool = False
    """Whether any of it lies on a GPU. Its passes then keep to the caller's thread and stream."""
    home: Any = None
    """The first of those GPUs. Results that are tensors are placed on it."""
    device: Any = None
    """The GPU on which all of it lies, if it is in memory and there is one."""
    decodes: bool = False
    """Whether reading costs much more than the kernels do, so that passes are worth saving."""
    tensors: bool = False
    """Whether a stream has given torch tensors, so that its quantiles should be one too."""
    names: "Names | None" = None
    """What a frame or an xarray object calls its axes and their entries."""
    weighted: bool = False
    grouped: bool = False
    """Whether its blocks have weights, and whether they have labels."""
    equal_samples: bool = False
    """Whether each sample is to weigh the same. Its blocks then have the sample's number."""
    group_names: tuple[str, ...] = ()
    """What the data calls the labels, such as ("month",) or ("city", "year"), if anything."""
    groups: Any = None
    """The `Groups` of its labels, once the driver has found them."""
    together: bool = False
    """Whether each block holds every slice."""
    thread_bytes: int = 0
    """What a thread may hold in order to read it that way."""
    unit: bool = False
    scale: int = 1
    """Results are divided by this."""

    @property
    def labels(self) -> tuple[Any, ...] | None:
        """The names of the slices, if one axis is kept and the data names its entries."""
        return None if self.names is None else self.names.labels

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order) or self.shape

    def crop(self, box: Box) -> Self:
        """Return the source of a box of the kept axes. A subclass adds how to read only that."""
        other = copy.copy(self)
        other.shape = shape_of(box)
        other.size = self.size * math.prod(other.shape) // math.prod(self.shape)
        return other

    def rejoined(self) -> Self:
        """Return the source of the same values, in blocks that each hold every slice."""
        other = copy.copy(self)
        other.together = True
        return other

    def labels_only(self) -> "Source":
        """Return a source with the same labels, whose values do not matter. It may be cheaper."""
        return self

    def tiles(self) -> Sequence[Box]:
        """Return boxes that cover the kept axes, if each can be loaded without reading the rest."""
        return ()

    def load(self, tile: Box) -> "Source":
        """Return one of the `tiles` as a source in memory."""
        raise NotImplementedError

    @abstractmethod
    def pieces(self, chunking: Chunking) -> Iterator[Piece]: ...

    def as_block(self) -> Block | None:
        """Return all of it as one block on the host, if that needs no copy."""
        return None

    def rounds(self, chunking: Chunking) -> Generator[Iterable[Piece], None, None]:
        """Yield the pieces in rounds, each of which must be done before the next is asked for.

        A stream has a round for each batch, which is a list. Any other source has one round.
        """
        yield self.pieces(chunking)

    def passed(self) -> None:  # noqa: B027
        """Called after each pass; may raise `Restart`."""

    def restarted(self) -> None:  # noqa: B027
        """Called after a `Restart`, when no thread reads it any more."""

    @property
    def skipped(self) -> tuple[str, ...]:
        return ()


def slice_range(box: Box, shape: tuple[int, ...]) -> slice:
    """Return the numbers of the slices in a box, which is one run in C order."""
    first = int(np.ravel_multi_index([part.start for part in box], shape))
    return slice(first, first + math.prod(shape_of(box)))


def kept_shape(shape: tuple[int, ...], kept: tuple[bool, ...]) -> tuple[int, ...]:
    return tuple(compress(shape, kept))


def with_ones(shape: tuple[int, ...], kept: tuple[bool, ...]) -> tuple[int, ...]:
    return tuple(size if keep else 1 for size, keep in zip(shape, kept, strict=True))


def unlike_shapes(
    name: str, shape: tuple[int, ...], first: str, wanted: tuple[int, ...]
) -> DataError:
    return DataError(
        f"the kept axes of {name} have shape {shape}, but those of {first} have {wanted}; "
        + argument("per")
        + " needs them alike, so "
        + alternatives("measure the two apart or pool all the values", "use --each or --per none")
    )
