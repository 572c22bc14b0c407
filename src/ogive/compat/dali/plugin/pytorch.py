"""Iterators that give torch tensors."""

import sys
import warnings
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any, Self

from ogive.compat.dali._errors import Refused, as_dali, missing_from
from ogive.compat.dali.pipeline import Pipeline
from ogive.compat.dali.plugin.base_iterator import LastBatchPolicy, _by_reader, _by_size, _Epoch

__all__ = ["DALIClassificationIterator", "DALIGenericIterator", "LastBatchPolicy"]
__getattr__ = missing_from("plugin.pytorch")


class DALIGenericIterator:
    """Yields a list with a dict of tensors for each pipeline, for one epoch at a time.

    Args:
        pipelines: One or several, of one batch size.
        output_map: A key for each output.
        size: The samples in an epoch, over all pipelines. With neither this nor `reader_name`, an
            epoch lasts until a pipeline raises StopIteration.
        reader_name: The `name` of the reader whose shard is an epoch.
        auto_reset: Call `reset` at the end of each epoch. A new `for` loop does so in any case.
        fill_last_batch: The old spelling of FILL, or if False of PARTIAL.
        last_batch_padded: With `size`, whether the last batch is filled by padding, and not by
            samples of the next epoch.
        last_batch_policy: What becomes of a batch that reaches past the end of the epoch.

    `dynamic_shape` and `prepare_first_batch` have no effect.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool | None = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        self._pipes = [pipelines] if isinstance(pipelines, Pipeline) else list(pipelines)
        self.output_map, policy = list(output_map), last_batch_policy
        if fill_last_batch is not None:
            policy = LastBatchPolicy.FILL if fill_last_batch else LastBatchPolicy.PARTIAL
        for pipe in self._pipes:
            pipe.build()
        sizes = {pipe.max_batch_size or 0 for pipe in self._pipes}
        for wrong, reason in (
            (len(sizes) != 1, "give one or more pipelines, with one batch size"),
            (len(set(output_map)) < len(output_map), "the keys in output_map must differ"),
            (not isinstance(policy, LastBatchPolicy), "last_batch_policy is a LastBatchPolicy"),
            (auto_reset not in (True, False, None, "yes", "no"), "auto_reset is True or False"),
            (size == 0, "size must be positive, or -1 if it is not known"),
            (reader_name and size > 0, "give reader_name or size, not both"),
            (reader_name and last_batch_padded, "give reader_name or last_batch_padded, not both"),
        ):
            if wrong:
                raise Refused(f"{type(self).__name__}: {reason}")
        self.batch_size, self._auto_reset = sizes.pop(), auto_reset in (True, "yes")
        self._by_reader = bool(reader_name)
        self._epochs: Iterator[_Epoch] = repeat(_Epoch(sys.maxsize, 0, -1))
        if reader_name:
            metas = [pipe.reader_meta(reader_name) for pipe in self._pipes]
            if any(x | {"shard_id": 0} != metas[0] | {"shard_id": 0} for x in metas):
                raise Refused(f"the readers named {reader_name!r} may differ only in shard_id")
            self._epochs = _by_reader(metas, self.batch_size, policy)
        elif size > 0:
            pipes = len(self._pipes)
            self._epochs = _by_size(int(size), pipes, self.batch_size, policy, last_batch_padded)
        self._epoch, self._done, self._stopped = next(self._epochs), 0, False
        self._first_steps = self._epoch.steps
        if not self._epoch.steps:
            raise Refused("an epoch has less than one batch, so LastBatchPolicy.DROP leaves none")

    @property
    def size(self) -> int:
        """The samples in an epoch, as DALI counts them, or -1."""
        return self._epoch.size

    _size = size  # DALI's examples read this private name.

    def __len__(self) -> int:
        """Return the number of batches in an epoch, or 0 if it is not known."""
        if self.size < 0:
            return 0
        return self._epoch.steps if self._by_reader else self._first_steps

    def _ended(self) -> bool:
        return self._stopped or self._done == self._epoch.steps

    def __iter__(self) -> Self:
        if self._ended():
            self.reset()
        return self

    def __next__(self) -> list[dict[str, Any]]:
        if not self._ended() and (outputs := self._run()):
            limits = self._epoch.limits or [sys.maxsize] * len(outputs)
            kept = [max(0, limit - self._done * self.batch_size) for limit in limits]
            self._done += 1
            pairs = zip(outputs, kept, strict=True)
            return [self._tensors(x, count) for x, count in pairs if count or self._by_reader]
        if self._auto_reset:
            self.reset()
        raise StopIteration

    next = __next__

    def _run(self) -> list[Any]:
        try:
            return [self._next_of(pipe) for pipe in self._pipes]
        except StopIteration:
            self._stopped = True
            return []

    def _next_of(self, pipe: Pipeline) -> Any:
        try:
            return pipe.run()
        except StopIteration:
            if self._done or self.size < 0:
                raise
        # The previous epoch stopped at its size, so this was its end and not this epoch's.
        pipe.reset()
        return pipe.run()

    def _tensors(self, outputs: Sequence[Any], count: int) -> dict[str, Any]:
        if len(outputs) != len(self.output_map):
            raise Refused(f"output_map has {len(self.output_map)} keys for {len(outputs)} outputs")
        pairs = zip(self.output_map, outputs, strict=True)
        return {key: _as_tensor(x, count) for key, x in pairs}

    def reset(self) -> None:
        """Go on to the next epoch, if this one is over."""
        if not self._ended():
            if self._done:
                warnings.warn("reset has no effect before the end of an epoch", stacklevel=2)
            return
        for _ in range(0 if self._stopped else self._epoch.dropped):
            self._run()
        for pipe in self._pipes:
            pipe.reset()
        self._epoch, self._done, self._stopped = next(self._epochs), 0, False


def _as_tensor(output: Any, count: int) -> Any:
    with as_dali():
        return output._batch.torch()[:count]


class DALIClassificationIterator(DALIGenericIterator):
    """A `DALIGenericIterator` whose keys are "data" and "label"."""

    def __init__(
        self, pipelines: Pipeline | Sequence[Pipeline], *arguments: Any, **named: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **named)
