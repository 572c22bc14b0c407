"""What a runner reads: data that can be cut into pieces, as often as a plan needs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ogive.core.block import Block
from ogive.core.boxes import Box
from ogive.core.device_array import DeviceArray
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import alternatives, argument


class Piece(NamedTuple):
    """Work for one thread. Where pieces and their blocks end never depends on the threads."""

    nbytes: int
    blocks: Iterable[Block]
    """Lazy; each is valid until the next is asked for."""


class Chunking(NamedTuple):
    """How a pass wants its data cut, in values."""

    block: int
    piece: int
    whole: bool
    """Whether every slice must lie whole in one block."""
    parts: int = 1
    """Into how many pieces at least to cut a long batch, which must be done before the next."""

    def on_host(self) -> "Chunking":
        """Return how to cut what lies on the host, beside data on a GPU for which this is meant."""
        block = min(self.block, 1 << 20)
        return self._replace(block=block, piece=block)


class Restart(Exception):
    """The source has learned something that voids what was read so far."""


class Source(ABC):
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
    """The first of those GPUs, where results go that are tensors."""
    device: Any = None
    """The GPU on which all of it lies, if it is in memory and there is one."""
    decodes: bool = False
    """Whether a pass costs much more than the kernels do."""
    unit: bool = False
    scale: int = 1
    """Results are divided by this."""

    @property
    def result_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.order) or self.shape

    @abstractmethod
    def crop(self, box: Box) -> "Source":
        """Return the source of a box of the slices."""

    @abstractmethod
    def pieces(self, chunking: Chunking) -> Iterator[Piece]: ...

    def rounds(self, chunking: Chunking) -> Generator[Iterable[Piece], None, None]:
        """Yield the pieces in rounds, each of which must be done before the next is asked for.

        Where there are several, each is a list.
        """
        yield self.pieces(chunking)

    def passed(self) -> None:  # noqa: B027
        """Called after each pass; may raise `Restart`."""

    def restarted(self) -> None:  # noqa: B027
        """Called after a `Restart`, when no thread reads it any more."""

    @property
    def skipped(self) -> tuple[str, ...]:
        return ()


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


def broadcast_mask(mask: Any, shape: tuple[int, ...], name: str) -> Any:
    if mask.shape == shape:
        return mask
    try:
        if isinstance(mask, DeviceArray):
            return mask.broadcast_to(shape)
        return np.broadcast_to(mask, shape)
    except ValueError:
        raise ArgumentError(
            f"where has shape {mask.shape}, which does not broadcast to {shape}, that of {name}"
        ) from None
