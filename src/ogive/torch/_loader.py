"""`Loader`, which lets a pipeline replace a torch `DataLoader`."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from ogive.core.batch import Batch, to_torch
from ogive.core.errors import ArgumentTypeError
from ogive.pipeline.pipeline import Pipeline


class Loader:
    """A replacement for `DataLoader` that yields one epoch of a pipeline per loop.

    Each item is a tuple with one tensor per output, which shares the memory of the pipeline's
    batch. An output whose samples differ in shape is a list of tensors instead. As in DALI, the
    labels of `fn.readers.file` are int32 with shape (batch, 1), so a loss needs
    `labels.squeeze(1).long()`.

    Args:
        pipeline: The pipeline to iterate over.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        if not isinstance(pipeline, Pipeline):
            raise ArgumentTypeError(
                f"Loader takes a Pipeline, not a {type(pipeline).__name__}; "
                "a function under pipeline_def returns one when it is called"
            )
        self.pipeline = pipeline

    @property
    def batch_size(self) -> int:
        """The number of samples in a full batch."""
        return self.pipeline.batch_size

    def set_epoch(self, epoch: int) -> None:
        """Skip ahead to the start of `epoch`, as `Pipeline.set_epoch` does."""
        self.pipeline.set_epoch(epoch)

    @property
    def sampler(self) -> Any:
        """An object with a `set_epoch` method, which Lightning and most training loops look for
        here.
        """
        return SimpleNamespace(set_epoch=self.set_epoch)

    def __len__(self) -> int:
        return len(self.pipeline)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(lambda batches: tuple(map(_tensors, batches)), self.pipeline)  # noqa: C417

    def state_dict(self) -> dict[str, Any]:
        """Return the pipeline's position, as `Pipeline.state_dict` does."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from a saved position, as `Pipeline.load_state_dict` does."""
        self.pipeline.load_state_dict(state)


def _tensors(batch: Batch) -> Any:
    return batch.torch() if len(set(batch.shapes)) == 1 else list(map(to_torch, batch))
