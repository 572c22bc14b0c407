"""What a pipeline asks of the sources of its graph."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ogive.core.dtypes import Array
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run


class Step(NamedTuple):
    """A place in a pipeline's life, and what is wanted there."""

    seed: int
    size: int
    """How many samples."""
    drop_last: bool
    threads: int
    epoch: int = 0
    position: int = 0
    """How many samples of the epoch came before."""
    iteration: int = 0
    """The same for batches."""
    gpu: Any = None
    """The pipeline's device, if it has one."""
    salt: int = 0
    """In a `DataLoader`'s worker, what sets this copy's draws apart from those of earlier ones."""

    def next_epoch(self) -> "Step":
        return self._replace(epoch=self.epoch + 1, position=0, iteration=0)


class Fetched(NamedTuple):
    size: int
    load: Callable[[Run, Sequence[int]], list[Lazy]]
    """Gives the source's outputs for some of these samples."""
    ids: Array | None = None
    """What each sample's draws follow, if not its position."""
    names: Sequence[str] | None = None
    give_back: Callable[[], None] | None = None
    """Makes the source give these samples again, since they were never used."""


class Feed(ABC):
    """A source. Only one thread fetches at a time, but it may be asked for any step."""

    name: str
    replayable = False
    """Whether a step gives the same samples again, and asking for it changes nothing."""
    restartable = True
    """Whether a new epoch starts from the beginning."""
    endless = False
    on_caller = False
    """Whether it must be asked on the thread that runs the pipeline."""

    listed = False
    """Whether even a single output is given as a tuple."""

    @abstractmethod
    def known(self) -> list[Any]:
        """Return for each output a `Lazy` of no samples, or `UNKNOWN`."""

    @abstractmethod
    def fetch(self, step: Step) -> Fetched | None:
        """Return at most `step.size` samples, or None at the end of the epoch."""

    def batches(self, step: Step) -> int | None:
        """Return how many the step's epoch has, if that is known."""
        return None

    def is_over(self, step: Step) -> bool:
        """Whether it can tell, without fetching, that the epoch has no batch left at `step`."""
        return False

    def goes_on_elsewhere(self, step: Step) -> bool:
        """Whether another shard still has a batch at `step`, where this one has none."""
        return False

    def doubt(self, draws: bool) -> str | None:
        """Return why, in this process, it may not give each sample once with draws of its own."""
        return None

    def forget_before(self, step: Step) -> None:
        """Forget what it keeps for the places before `step`, where the caller now is."""
        return None

    def ready(self) -> bool:
        """Whether it can be asked ahead of time, and need not be fed first."""
        return True

    def starved(self) -> bool:
        """Whether `fetch` would fail for want of being fed."""
        return not self.ready()

    def state(self, step: Step) -> dict[str, Any]:
        """Return what it needs to resume at `step`, as plain values."""
        return {}

    def restorer(self, step: Step, state: dict[str, Any]) -> Callable[[], None]:
        """Check a `state`, and return what puts it in force."""
        return lambda: None


def count_batches(samples: int, step: Step) -> int:
    return samples // step.size if step.drop_last else -(-samples // step.size)
