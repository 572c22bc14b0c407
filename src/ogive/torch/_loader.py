"""`Loader`."""

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from ogive.core.batch import Batch, to_torch
from ogive.core.errors import ArgumentTypeError
from ogive.pipeline.pipeline import Pipeline


class Loader:
    """Stands in for a `DataLoader`: each loop gives an epoch of a pipeline, as tuples of tensors.

    The tensors share the batches' memory. An output whose samples differ in shape is a list of
    tensors. The labels of `fn.readers.file` have shape (batch, 1) and are int32, as in DALI, so a
    loss needs `labels.squeeze(1).long()`.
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
        return self.pipeline.batch_size

    def set_epoch(self, epoch: int) -> None:
        """See `Pipeline.set_epoch`."""
        self.pipeline.set_epoch(epoch)

    @property
    def sampler(self) -> Any:
        """An object with `set_epoch`, since Lightning and most training loops call it here."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def __len__(self) -> int:
        return len(self.pipeline)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return map(lambda batches: tuple(map(_tensors, batches)), self.pipeline)  # noqa: C417

    def state_dict(self) -> dict[str, Any]:
        return self.pipeline.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.pipeline.load_state_dict(state)


def _tensors(batch: Batch) -> Any:
    return batch.torch() if len(set(batch.shapes)) == 1 else list(map(to_torch, batch))
