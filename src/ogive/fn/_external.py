"""The `external_source` operator."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ogive.core import checks, processes
from ogive.core.batch import Batch, checked_layout
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, DTypeError, OgiveError
from ogive.core.placement import borrow, name_of
from ogive.core.samples import as_sample, copy_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._iteration import IterableAdapter
from ogive.fn._suppliers import FunctionAdapter, QueueAdapter, SourceAdapter, indexed
from ogive.fn._users_code import for_each_output, split
from ogive.graph.feed import Feed, Fetched, PipelineStep, count_batches
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN
from ogive.graph.node import source as declared
from ogive.graph.run import SAMPLES_IN_A_SHARD, Run
from ogive.sources.faults import note


@dataclass
class _Output:
    """The layout, dtype and rank of an output, as declared or as seen in its first batch."""

    layout: str
    dtype: DType | None
    ndim: int | None

    def checked(self, samples: Any, layout: str = "") -> Batch:
        if isinstance(samples, list | tuple) and set(map(type, samples)) != {np.ndarray}:
            samples = [_sample(x) for x in samples]
        batch = Batch(samples, layout or self.layout)
        self.dtype = self.dtype or batch._dtype
        self.ndim = batch.ndim if self.ndim is None else self.ndim
        if batch._dtype is not self.dtype:
            raise DTypeError(
                f"the data is {batch.dtype}, not {self.dtype}; convert it in the source"
            )
        if batch.ndim != self.ndim:
            raise DataError(f"the samples have {batch.ndim} axes, not {self.ndim}")
        return batch


def _sample(data: Any) -> Any:
    return np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data


@dataclass(eq=False)
class ExternalSource(Feed):
    adapter: SourceAdapter
    outputs: list[_Output]
    split: bool
    """Whether each item is a sequence that has one entry per output."""
    gives_batches: bool
    copies: bool
    label: str | None
    shard: int

    name = "external_source"
    seeds_differ = False
    """Whether each rank is known to have a seed of its own, as in DALI."""

    def known(self) -> list[Any]:
        return [
            UNKNOWN
            if x.dtype is None or x.ndim is None or not x.layout
            else Lazy.of(Batch(np.empty((0,) * (1 + x.ndim), x.dtype.numpy), x.layout))
            for x in self.outputs
        ]

    def batches(self, step: PipelineStep) -> int | None:
        if self.endless or self.adapter.length is None:
            return None
        return (
            self.adapter.length if self.gives_batches else count_batches(self.adapter.length, step)
        )

    def is_over(self, step: PipelineStep) -> bool:
        if self.endless or self.adapter.length is None:
            return False
        if self.gives_batches:
            return step.iteration >= self.adapter.length
        return count_batches(self.adapter.length - step.position, step) <= 0

    def warning(self, draws: bool) -> str | None:
        if not draws or self.shard or self.seeds_differ or not (rank := processes.rank()):
            return None
        return (
            f"external_source has shard_id=0 on rank {rank}, so ranks that have one seed make the "
            f"same draws; pass shard_id={rank}"
        )

    def forget_before(self, step: PipelineStep) -> None:
        self.adapter.forget_before(step)

    def ready(self) -> bool:
        return not isinstance(self.adapter, QueueAdapter) or bool(self.adapter.waiting)

    def starved(self) -> bool:
        return not self.ready() and getattr(self.adapter, "last", None) is None

    def feed(self, data: Any, layout: str) -> None:
        if not isinstance(self.adapter, QueueAdapter):
            raise ArgumentError(f"{self.label!r} has a source, so it cannot also be fed")
        self.adapter.waiting.append(self._kept(self.outputs[0].checked(data, layout)))

    def _kept(self, batch: Batch) -> Batch:
        return batch._copied() if self.copies else batch

    def _single(self, data: Any) -> Any:
        sample = as_sample(_sample(data), "a sample")
        return copy_of(sample) if self.copies else sample

    def _parts(self, item: Any) -> Sequence[Any]:
        if isinstance(item, Mapping):
            raise DataError("the source gave a dict; give a tuple, with an entry for each output")
        if self.split and not isinstance(item, tuple | list):
            several = hasattr(item, "__len__") and getattr(item, "ndim", None) != 0
            item = list(item) if several and len(self.outputs) > 1 else [item]
        return split(tuple(item), len(self.outputs), "the source") if self.split else [item]

    def fetch(self, step: PipelineStep) -> Fetched | None:
        try:
            items = map(self._parts, self.adapter.items(step))
            if self.gives_batches:
                columns = next(iter(list(items)), None)
            else:  # Copy each sample now, since the source may reuse its memory for the next one.
                rows = [[self._single(x) for x in row] for row in items]
                enough = len(rows) >= (step.size if step.drop_last else 1)
                columns = list(zip(*rows, strict=True)) if enough else None
        except Exception as error:
            if not isinstance(error, OgiveError):
                error.add_note(f"in external_source, batch {step.iteration} of epoch {step.epoch}")
            raise
        if columns is None:
            return None
        batches = [x.checked(column) for x, column in zip(self.outputs, columns, strict=True)]
        for batch in batches:
            if batch._gpu not in (None, step.gpu):
                raise DataError(
                    f"the data is on {batch.device}, but the pipeline is on {name_of(step.gpu)}; "
                    f'move the data, or give the pipeline device="{batch.device}"'
                )
            borrow(batch._tensors)
        if self.on_caller and self.gives_batches and not isinstance(self.adapter, QueueAdapter):
            # They are used later, when the source may have reused their memory.
            batches = [self._kept(batch) for batch in batches]
        sizes = sorted({len(batch) for batch in batches})
        if len(sizes) > 1 or not sizes[0]:
            raise DataError(
                f"the outputs need as many samples, and at least one; they have {sizes}"
            )

        def load(_: Run, kept: Sequence[int]) -> list[Lazy]:
            return [Lazy.of(x if len(kept) == len(x) else x._taken(kept)) for x in batches]

        first = step.position + self.shard * SAMPLES_IN_A_SHARD
        fetched = Fetched(sizes[0], load, first + np.arange(sizes[0]) if self.shard else None)
        if isinstance(self.adapter, QueueAdapter):
            return fetched._replace(give_back=partial(self.adapter.waiting.appendleft, *batches))
        return fetched

    def _owner(self) -> dict[str, int]:
        return {"shard_id": self.shard, "rank": processes.rank()}

    def state(self, step: PipelineStep) -> dict[str, Any]:
        state = self.adapter.state(step)
        return state and state | {"owner": self._owner()}

    def restorer(self, step: PipelineStep, state: dict[str, Any]) -> Callable[[], None]:
        own = state.get("owner", self._owner()) == self._owner()
        return self.adapter.restorer(step, state, own)


def _adapter_for(
    source: Any, quiet: bool, batches: bool, info: bool, parallel: bool
) -> SourceAdapter:
    iterable = inspect.isgeneratorfunction(source) or isinstance(source, Iterable)
    if iterable and (isinstance(source, str | bytes | dict) or getattr(source, "ndim", 1) == 0):
        raise ArgumentTypeError(f"source must give arrays, not be one {type(source).__name__}")
    if callable(source) and not iterable:
        return FunctionAdapter(source, batches, info, parallel)
    # Only indexing can run on several threads, so `parallel` prefers it to iterating.
    if _is_dataset(source) and (not iterable or (parallel and not batches)):
        return indexed(source, quiet, batches, parallel)
    if iterable or (hasattr(source, "__getitem__") and not hasattr(source, "__iter__")):
        return IterableAdapter(source, quiet, batches)
    raise ArgumentTypeError(
        f"source is a function, an iterable or a generator function, not a {type(source).__name__}"
    )


def _is_dataset(source: Any) -> bool:
    """Whether it is a map-style dataset. torch's `IterableDataset` only appears to be one."""
    streams = getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ())
    indexable = hasattr(source, "__getitem__") and not isinstance(source, (Mapping, streams))
    return indexable and hasattr(source, "__len__")


@declared("external_source")
def external_source(
    source: Callable[..., Any] | Iterable[Any] | None = None,
    num_outputs: int | None = None,
    *,
    batch: bool = True,
    cycle: str | bool | None = None,
    name: str | None = None,
    layout: str | Sequence[str] | None = None,
    dtype: DTypeLike | Sequence[DTypeLike] = None,
    ndim: int | Sequence[int] | None = None,
    parallel: bool = False,
    no_copy: bool = False,
    batch_info: bool = False,
    repeat_last: bool = False,
    shard_id: int = 0,
) -> Data:
    """Feed a pipeline with samples from Python code.

    Args:
        source: An iterable, a dataset or a generator function, which is restarted for each epoch,
            or a function, which ends an epoch by raising `StopIteration`. It is called on the
            prefetch thread. Without a source, pass each batch to `Pipeline.feed_input`.
        num_outputs: If given, each item of the source is a sequence with this many entries.
        batch: Whether an item is a whole batch, as a list or an array, or a single sample. A
            function that gives batches is passed the batch's number. One that gives samples is
            passed an object with `idx_in_epoch`, `idx_in_batch`, `iteration` and `epoch_idx`.
        cycle: "quiet" restarts an exhausted iterable without ending the epoch.
        name: The name under which `Pipeline.feed_input` supplies the data.
        layout: The layout of the samples, for all outputs or for each.
        dtype: The expected dtype. The data is checked against it, and is not converted. With
            `layout`, it lets the graph be checked while it is built.
        ndim: The expected number of axes of a sample.
        parallel: Whether to fetch single samples on all threads. It needs a dataset, or a function
            that takes the sample's position.
        no_copy: Promises that single samples and fed batches do not change while they are in use,
            so that they need not be copied.
        batch_info: Whether a function that gives batches is passed an object with `iteration` and
            `epoch_idx`, instead of the batch's number.
        repeat_last: Whether to reuse the last batch that was fed when no other is queued.
        shard_id: Which rank's part of the data this is, so that each rank gets different random
            draws. The source itself must give only that part.

    Returns:
        The source's output, or a tuple of outputs if `num_outputs` is given.
    """
    count = 1 if num_outputs is None else checks.whole("num_outputs", num_outputs, 1, 256)
    cycles = (
        "quiet" if cycle is True else read.choice("cycle", cycle or "no", ("no", "quiet", "raise"))
    )
    outputs = []
    for letters, kind, rank in zip(
        *(
            for_each_output(*x, count)
            for x in {"layout": layout, "dtype": dtype, "ndim": ndim}.items()
        ),
        strict=True,
    ):
        rank = None if rank is None else checks.whole("ndim", rank, 0, 32)
        letters = checked_layout(letters, rank)
        outputs.append(_Output(letters, read.dtype_of(kind), len(letters) or rank))
    batch, info = read.switch("batch", batch), read.switch("batch_info", batch_info)
    if source is not None:
        parallel = read.switch("parallel", parallel)
        adapter = _adapter_for(source, cycles == "quiet", batch, info, parallel)
        if parallel and not adapter.parallel:
            note(
                "external_source reads this source on one thread; parallel=True needs batch=False, "
                "and a dataset with a length or a function of the sample's place"
            )
    elif name is None or num_outputs is not None or not batch:
        raise ArgumentError("give a source; or a name to feed batches by, for one output")
    else:
        adapter = QueueAdapter(read.switch("repeat_last", repeat_last))
    copies = not read.switch("no_copy", no_copy)
    shard = checks.whole("shard_id", shard_id, 0, (1 << 63) // SAMPLES_IN_A_SHARD - 1)
    feed = ExternalSource(adapter, outputs, num_outputs is not None, batch, copies, name, shard)
    feed.restartable, feed.endless = adapter.restartable, cycles == "quiet"
    feed.on_caller, feed.listed = source is None, num_outputs is not None
    return feed
