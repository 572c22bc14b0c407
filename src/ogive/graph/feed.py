"""`Feed`, the interface between a pipeline and the sources of its graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ogive.core.dtypes import Array
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run


class PipelineStep(NamedTuple):
    """A pipeline's position in its data, with the settings for the batch that starts there."""

    seed: int
    size: int
    """The batch size."""
    drop_last: bool
    threads: int
    epoch: int = 0
    position: int = 0
    """The number of samples that came earlier in this epoch."""
    iteration: int = 0
    """The number of batches that came earlier in this epoch."""
    gpu: Any = None
    """The pipeline's device, if it has one."""
    salt: int = 0
    """Added to the epoch for random draws, so that each copy in a `DataLoader` worker differs."""

    def next_epoch(self) -> "PipelineStep":
        return self._replace(epoch=self.epoch + 1, position=0, iteration=0)


class Fetched(NamedTuple):
    """The samples that a source has chosen for one batch. They may not have been read yet."""

    size: int
    load: Callable[[Run, Sequence[int]], list[Lazy]]
    """Returns the source's outputs for the samples at the given indices."""
    ids: Array | None = None
    """The id that seeds each sample's random draws. The default is its position in the epoch."""
    names: Sequence[str] | None = None
    give_back: Callable[[], None] | None = None
    """Returns the samples to the source, if the batch is dropped without being used."""


class Feed(ABC):
    """A source of samples. Only one thread fetches at a time, but steps may come in any order."""

    name: str
    replayable = False
    """Whether fetching has no side effects, and the same step always gives the same samples."""
    restartable = True
    """Whether a new epoch starts from the beginning."""
    endless = False
    sets_size = False
    """Whether it decides the size of each batch, which may then exceed the step's."""
    on_caller = False
    """Whether it must be fetched on the thread that runs the pipeline, not on a prefetch thread."""

    listed = False
    """Whether even a single output is given as a tuple."""

    @abstractmethod
    def known(self) -> list[Any]:
        """Describe each output by an empty `Lazy`, or by `UNKNOWN` if only the data can tell."""

    @abstractmethod
    def fetch(self, step: PipelineStep) -> Fetched | None:
        """Return at most `step.size` samples, or None at the end of the epoch."""

    def batches(self, step: PipelineStep) -> int | None:
        """Return the number of batches in the step's epoch, or None if it is unknown."""
        return None

    def is_over(self, step: PipelineStep) -> bool:
        """Whether it can tell, without fetching, that the epoch has no batch left at `step`."""
        return False

    def goes_on_elsewhere(self, step: PipelineStep) -> bool:
        """Whether another shard still has a batch at `step`, where this one has none."""
        return False

    def warning(self, draws: bool) -> str | None:
        """Return a warning if this process may repeat samples or random draws, and otherwise None.

        `draws` tells whether the graph has random operators that take their ids from this source.
        """
        return None

    def forget_before(self, step: PipelineStep) -> None:
        """Discard what is kept for the steps before `step`, which the caller has reached."""
        return None

    def ready(self) -> bool:
        """Whether it can be prefetched from. It cannot while it waits for `feed_input`."""
        return True

    def starved(self) -> bool:
        """Whether `fetch` would fail because `feed_input` has not been called."""
        return not self.ready()

    def state(self, step: PipelineStep) -> dict[str, Any]:
        """Return what it needs to resume at `step`, as plain values."""
        return {}

    def restorer(self, step: PipelineStep, state: dict[str, Any]) -> Callable[[], None]:
        """Validate a saved `state`, and return a function that restores it."""
        return lambda: None


def count_batches(samples: int, step: PipelineStep) -> int:
    return samples // step.size if step.drop_last else -(-samples // step.size)
