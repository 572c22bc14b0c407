"""A source that Dask's tasks read, one partition to a task."""

import pickle
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ogive.core.boxes import Box
from ogive.inputs.depth import Depth
from ogive.inputs.source import Source


class Partition(NamedTuple):
    """What one task reads. Its bounds never depend on the cluster."""

    nbytes: int
    open: Callable[..., Source]
    """Called by the task, with the values of `keys`."""
    keys: tuple[Any, ...] = ()


class DaskSource(Source):
    in_memory = False
    client: Any
    """A `distributed.Client`, or None for `get`."""
    get: Any = None
    """One of Dask's local schedulers."""

    def graph(self) -> Mapping[Any, Any]:
        """Return the tasks behind the partitions' keys."""
        return {}

    @abstractmethod
    def slice_ranges(self, most: int) -> Iterator[Box]:
        """Cover the slices with boxes of up to `most`."""

    @abstractmethod
    def partitions(self, box: Box) -> Sequence[Partition]:
        """Return the partitions of one of the `slice_ranges`, for the next pass."""

    def widen(self, depth: Depth) -> None:
        """Record that a worker met a sample which needs a wider dtype or scale."""

    def record_skipped(self, failed: Mapping[str, str]) -> None:
        """Record, after a pass, which files the workers skipped, and why."""


def compressed(value: object) -> bytes:
    """Pickle what is sent with the tasks: plans, which are mostly zeros, and lists of files."""
    return zlib.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), 1)


def decompressed(data: bytes) -> Any:
    return pickle.loads(zlib.decompress(data))
