"""A source that only Dask's tasks read, a share each."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ogive.core.boxes import Box
from ogive.inputs.depth import Depth
from ogive.inputs.source import Source


class Partition(NamedTuple):
    """What one task reads. Where shares end never depends on the cluster."""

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
        """Return the tasks behind the shares' keys."""
        return {}

    @abstractmethod
    def groups(self, most: int) -> Iterator[Box]:
        """Cover the slices with boxes of up to `most`."""

    @abstractmethod
    def shares(self, box: Box) -> Sequence[Partition]:
        """Return the shares of one of the `groups`, for the next pass."""

    def whole_slices(self) -> list[tuple[Box, Partition]]:
        """If no slice is divided among shares in memory, return each share with its slices."""
        return []

    def deepened(self, depth: Depth) -> None:
        """Learn of a sample that the present depth does not hold."""

    def learned(self, failed: Mapping[str, str]) -> None:
        """Learn, after a pass, which files were skipped, and why."""
