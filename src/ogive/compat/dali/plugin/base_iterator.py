"""What the iterators of all frameworks share: how long an epoch is, and how it ends."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, NoReturn, Self

import numpy as np

from ogive.compat.dali._errors import Refused, missing_from
from ogive.compat.dali.pipeline import Pipeline
from ogive.core.dtypes import Array

__all__ = ["LastBatchPolicy"]
__getattr__ = missing_from("plugin.base_iterator")

_PROGRESS = "_counter", "_size", "_counter_per_gpu", "_shard_sizes_per_gpu", "_shards_id"
"""The attributes that change as an iterator advances, which a checkpoint holds."""


class LastBatchPolicy(Enum):
    """What becomes of a batch that reaches past the end of an epoch."""

    FILL = 0
    """It is returned whole."""
    DROP = 1
    """It is left out."""
    PARTIAL = 2
    """It is cut at the end of the epoch."""


def _alike(saved: Any, own: Any) -> bool:
    """Tell whether both are numbers, or lists of as many numbers."""
    if isinstance(own, list):
        return isinstance(saved, list) and len(saved) == len(own) and all(map(_alike, saved, own))
    return isinstance(saved, int | float)


class _DaliBaseIterator:
    """Runs pipelines for one epoch at a time. A subclass turns their outputs into tensors.

    Programs subclass this, and read, set and override its private names. So those are DALI's, and
    the position in the data is kept in them alone. `DALIGenericIterator` describes the arguments.

    Attributes:
        _size: The samples in this epoch: of one shard with `reader_name`, and otherwise of all
            pipelines together. It is -1 if it is not known.
        _counter: How many of them have been read.
        _size_no_pad: The reader's samples, over all shards.
        _shards_id: The shard that each pipeline is reading.
        _shard_sizes_per_gpu: For every rank, the samples in its shard.
        _counter_per_gpu: For every rank, how many of those filled the previous epoch's last batch.
        _first_batch: A step that a subclass has read ahead and not yet returned.
    """

    _first_batch: Any = None

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        self._pipes = [pipelines] if isinstance(pipelines, Pipeline) else list(pipelines)
        policy = last_batch_policy
        if fill_last_batch is not None:
            policy = LastBatchPolicy.FILL if fill_last_batch else LastBatchPolicy.PARTIAL
        for pipe in self._pipes:
            pipe.build()
        sizes = {pipe.max_batch_size or 0 for pipe in self._pipes}
        for wrong, reason in (
            (len(sizes) != 1, "give one or more pipelines, with one batch size"),
            (not isinstance(policy, LastBatchPolicy), "last_batch_policy is a LastBatchPolicy"),
            (auto_reset not in (True, False, None, "yes", "no"), "auto_reset is True or False"),
            (size == 0, "size must be positive, or -1 if it is not known"),
            (reader_name and size > 0, "give reader_name or size, not both"),
            (reader_name and last_batch_padded, "give reader_name or last_batch_padded, not both"),
        ):
            if wrong:
                raise Refused(f"{type(self).__name__}: {reason}")
        self.batch_size, self._num_gpus = sizes.pop(), len(self._pipes)
        self._auto_reset = "yes" if auto_reset in (True, "yes") else "no"
        self._last_batch_policy, self._last_batch_padded = policy, last_batch_padded
        self._reader_name, self._prepare_first_batch = reader_name, prepare_first_batch
        self._size, self._counter = int(size) if size > 0 else -1, 0
        self._ever_consumed = self.__stopped = False
        self.__stride = self.batch_size * (1 if reader_name else self._num_gpus)
        """How much each step adds to `_counter`."""
        if reader_name:
            self.__measure_shards(reader_name)
        if self.__overruns(self.__stride):
            raise Refused("an epoch has less than one batch, so LastBatchPolicy.DROP leaves none")
        if (saved := self._pipes[0]._iterator_state) is not None:
            self.__resume(saved)
        self.__at_start: list[bytes] = []
        with suppress(Refused):  # Then checkpoints are not enabled.
            self.__at_start = self.checkpoints()

    def __measure_shards(self, name: str) -> None:
        """Size the first epoch. Every shard gets as many steps, so that no rank waits."""
        metas = [pipe.reader_meta(name) for pipe in self._pipes]
        meta = metas[0]
        if any(x | {"shard_id": 0} != meta | {"shard_id": 0} for x in metas):
            raise Refused(f"the readers named {name!r} may differ only in shard_id")
        self._size_no_pad, self._shards_num = meta["epoch_size"], meta["number_of_shards"]
        self._last_batch_padded = bool(meta["pad_last_batch"])
        self._is_stick_to_shard = bool(meta["stick_to_shard"])
        self._shards_id = np.array([x["shard_id"] for x in metas])
        sizes = np.diff(np.arange(self._shards_num + 1) * self._size_no_pad // self._shards_num)
        self._shard_sizes_per_gpu_initial, self._shard_sizes_per_gpu = sizes, sizes.copy()
        self._counter_per_gpu = np.zeros_like(sizes)
        if self._last_batch_policy is LastBatchPolicy.DROP:
            self._size = int(sizes.min())
        elif self._last_batch_padded:
            self._size = int(sizes.max())
        else:
            self._size = self.__whole_steps(sizes.max())

    def __progress(self) -> dict[str, Any]:
        """Return the position in the data, as numbers and lists of them."""
        return {x: np.asarray(getattr(self, x)).tolist() for x in _PROGRESS if hasattr(self, x)}

    def __resume(self, saved: Any) -> None:
        """Take over the position that an iterator of the same kind has saved."""
        own = self.__progress()
        same_names = isinstance(saved, dict) and saved.keys() == own.keys()
        if not same_names or not all(_alike(saved[name], own[name]) for name in own):
            raise Refused(
                f"{type(self).__name__}: the checkpoint is damaged, or is of another iterator; "
                "give the same reader_name or size, and as many pipelines, as when it was saved"
            )
        for name, value in saved.items():
            setattr(self, name, np.array(value) if isinstance(value, list) else value)

    @property
    def size(self) -> int:
        """The samples in an epoch, as DALI counts them, or -1."""
        return self._size

    def __len__(self) -> int:
        """Return the number of batches in an epoch, or 0 if it is not known."""
        drops = self._last_batch_policy is LastBatchPolicy.DROP
        return max(0, (self._size if drops else self.__whole_steps(self._size)) // self.__stride)

    def __iter__(self) -> Self:
        if self._first_batch is None and self.__ended():
            self.reset()
        return self

    def __next__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __next__")

    def next(self) -> Any:
        """Return the next step."""
        return self.__next__()

    def checkpoints(self) -> list[bytes]:
        """Return a checkpoint of each pipeline, which also holds this iterator's position."""
        if self._first_batch is not None and self.__at_start:
            return self.__at_start
        return [pipe._checkpoint(iterator=self.__progress()) for pipe in self._pipes]

    def reset(self) -> None:
        """Go on to the next epoch, if this one is over."""
        if not self.__ended():
            if self._counter >= self.__stride:
                warnings.warn("reset has no effect before the end of an epoch", stacklevel=2)
            return
        if self._last_batch_policy is LastBatchPolicy.DROP:
            self.__read_to_the_end()
        for pipe in self._pipes:
            pipe.reset()
        read, self._counter, self.__stopped = self._counter, 0, False
        if self._reader_name and not self._is_stick_to_shard:
            self._shards_id = (self._shards_id + 1) % self._shards_num
        # The samples that filled the last batch came from the next epoch, which is that much
        # shorter.
        if self._last_batch_policy is LastBatchPolicy.FILL and not self._last_batch_padded:
            if self._reader_name:
                self.__shorten_shards(read - self._counter_per_gpu.min())
            elif self._size > 0:
                self._counter = read % self._size

    def __read_to_the_end(self) -> None:
        """Throw away what is left of an epoch after its last whole batch, and its padding."""
        padded = self._reader_name and self._last_batch_padded
        end = self._shard_sizes_per_gpu.max() if padded else self._size
        with suppress(StopIteration):
            for _ in range(self._counter, end, self.__stride):
                for pipe in self._pipes:
                    pipe.run()

    def __shorten_shards(self, read: int) -> None:
        """Size the next epoch, given how many samples each rank has read in this one."""
        ahead = self._counter_per_gpu + read - self._shard_sizes_per_gpu
        sizes = np.roll(self._shard_sizes_per_gpu, 0 if self._is_stick_to_shard else 1)
        if (ahead >= sizes).all():  # The filling was a whole epoch, which is then skipped.
            ahead, sizes = np.zeros_like(ahead), np.roll(sizes, 1)
        self._counter_per_gpu, self._shard_sizes_per_gpu = ahead, sizes
        self._counter, self._size = int(ahead.min()), self.__whole_steps((sizes - ahead).max())

    def __whole_steps(self, samples: int) -> int:
        """Round a number of samples up to whole steps."""
        return -(-int(samples) // self.__stride) * self.__stride

    def __overruns(self, counter: int) -> bool:
        """Tell whether the step that brings `_counter` to `counter` is dropped."""
        return self._last_batch_policy is LastBatchPolicy.DROP and 0 <= self._size < counter

    def __ended(self) -> bool:
        if self._size < 0:
            return self.__stopped
        return self._counter >= self._size or self.__overruns(self._counter + self.__stride)

    def _end_iteration(self) -> NoReturn:
        if self._auto_reset == "yes":
            self.reset()
        raise StopIteration

    def _get_outputs(self) -> list[Any]:
        """Return the next outputs of each pipeline, or end the epoch."""
        if not (self.__stopped if self._size < 0 else self._counter >= self._size):
            with suppress(StopIteration):
                return [self.__run(pipe) for pipe in self._pipes]
            self.__stopped = True
            self._counter += self.__whole_steps(max(0, self._size - self._counter))
        self._end_iteration()

    def __run(self, pipe: Pipeline) -> Any:
        try:
            return pipe.run()
        except StopIteration:
            if self._counter >= self.__stride or self._size < 0:
                raise
        # The previous epoch stopped at its size, so this was its end and not this epoch's.
        pipe.reset()
        return pipe.run()

    def _schedule_runs(self, release_outputs: bool = True) -> None:
        """Do nothing, since pipelines prefetch by themselves and never overwrite an output."""

    def _advance_and_check_drop_last(
        self, dry_run: bool = False, end_iteration: bool = True
    ) -> bool:
        """Count a step, and tell whether it is dropped, which by default ends the epoch."""
        dropped = self.__overruns(self._counter + self.__stride)
        if not dry_run:
            self._counter += self.__stride
            if dropped and end_iteration:
                self._end_iteration()
        return dropped

    def _remove_padded(self) -> tuple[Array, Array]:
        """Return for each pipeline whether the batch just counted is cut, and what is left."""
        left = np.full(len(self._pipes), self.batch_size)
        if self._last_batch_policy is LastBatchPolicy.PARTIAL and self._size > 0:
            if self._reader_name:
                ends = self._shard_sizes_per_gpu_initial[self._shards_id]
            else:
                ends = self._size - self.batch_size * np.arange(len(left))
            left = np.clip(ends - (self._counter - self.__stride), 0, left)
        return left < self.batch_size, left

    def _next_dicts(
        self, keys: Sequence[str], convert: Callable[[int, Any, int], Any]
    ) -> list[dict[str, Any]]:
        """Take a step, and return for each pipeline a dict of its converted outputs.

        `convert` gets an output's position, the output, and how many of its samples to keep.
        """
        self._ever_consumed = True
        if self._first_batch is not None:
            step: list[dict[str, Any]] = self._first_batch
            self._first_batch = None
            return step
        outputs = self._get_outputs()
        self._advance_and_check_drop_last()
        if (count := next((len(x) for x in outputs if len(x) != len(keys)), None)) is not None:
            raise Refused(f"output_map has {len(keys)} keys for {count} outputs")
        return [
            {key: convert(i, own[i], kept) for i, key in enumerate(keys)}
            for own, kept in zip(outputs, self._remove_padded()[1].tolist(), strict=True)
            if kept or self._reader_name
        ]

    def _distinct(self, keys: Sequence[str]) -> list[str]:
        if len(set(keys := list(keys))) < len(keys):
            raise Refused(f"{type(self).__name__}: the keys in output_map must differ")
        return keys
