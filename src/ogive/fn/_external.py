"""`external_source`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.batch import Batch, as_sample, checked_layout, copy_of
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError, DataError, DTypeError, OgiveError
from ogive.core.placement import borrow, name_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._suppliers import Queue, Supplier, supplier_of
from ogive.fn._users_code import for_each_output, split
from ogive.graph.feed import Feed, Fetched, Step, count_batches
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN
from ogive.graph.node import source as declared
from ogive.graph.run import Run


@dataclass
class _Output:
    """What is known of an output: what was declared, and then what its first batch showed."""

    layout: str
    dtype: DType | None
    ndim: int | None

    def checked(self, samples: Any, layout: str = "") -> Batch:
        if isinstance(samples, list | tuple):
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
    supplier: Supplier
    outputs: list[_Output]
    split: bool
    """Whether an item is a sequence, with an entry for each output."""
    gives_batches: bool
    copies: bool
    label: str | None

    name = "external_source"

    def known(self) -> list[Any]:
        return [
            UNKNOWN
            if x.dtype is None or x.ndim is None or not x.layout
            else Lazy.of(Batch(np.empty((0,) * (1 + x.ndim), x.dtype.numpy), x.layout))
            for x in self.outputs
        ]

    def batches(self, step: Step) -> int | None:
        if self.endless or self.supplier.length is None:
            return None
        return (
            self.supplier.length
            if self.gives_batches
            else count_batches(self.supplier.length, step)
        )

    def ready(self) -> bool:
        return not isinstance(self.supplier, Queue) or bool(self.supplier.waiting)

    def starved(self) -> bool:
        return not self.ready() and getattr(self.supplier, "last", None) is None

    def feed(self, data: Any, layout: str) -> None:
        if not isinstance(self.supplier, Queue):
            raise ArgumentError(f"{self.label!r} has a source, so it cannot also be fed")
        self.supplier.waiting.append(self._kept(self.outputs[0].checked(data, layout)))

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

    def fetch(self, step: Step) -> Fetched | None:
        try:
            items = map(self._parts, self.supplier.items(step, self.gives_batches))
            if self.gives_batches:
                columns = next(items, None)
            else:  # The source may fill the same memory for its next sample.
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
        if self.on_caller and self.gives_batches and not isinstance(self.supplier, Queue):
            batches = [self._kept(batch) for batch in batches]  # They are used later.
        sizes = sorted({len(batch) for batch in batches})
        if len(sizes) > 1 or not sizes[0]:
            raise DataError(
                f"the outputs need as many samples, and at least one; they have {sizes}"
            )

        def load(_: Run, kept: Sequence[int]) -> list[Lazy]:
            return [Lazy.of(x if len(kept) == len(x) else x._taken(kept)) for x in batches]

        if isinstance(self.supplier, Queue):
            return Fetched(
                sizes[0], load, give_back=partial(self.supplier.waiting.appendleft, *batches)
            )
        return Fetched(sizes[0], load)

    def restorer(self, step: Step, state: dict[str, Any]) -> Callable[[], None]:
        if self.supplier.spent:
            raise ArgumentError(
                "an iterator that has been read cannot be wound back; load the state into a new "
                "pipeline, or give external_source a list or a generator function"
            )
        return super().restorer(step, state)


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
) -> Data:
    """Take samples from Python.

    Args:
        source: An iterable, a dataset or a generator function, which is started again for each
            epoch; or a function, which ends an epoch with StopIteration. It is used on the prefetch
            thread. Without it, give each batch to `Pipeline.feed_input` under `name`.
        num_outputs: If given, each item is a sequence of that many, and so is the result.
        batch: Whether an item is a batch, as a list or an array, or else one sample. A function's
            argument is the batch's number, or with `batch_info` has `iteration` and `epoch_idx`.
            For a sample it has those, `idx_in_epoch` and `idx_in_batch`.
        cycle: "quiet" starts an iterable again without ending the epoch.
        layout: Given to the data. With it, `dtype` and `ndim` let the graph be checked as it is
            built. They are checked against the data, and convert nothing.
        parallel: Take single samples from a dataset, or from a function of their place, on all
            threads.
        no_copy: Do not copy single samples or fed batches: they will not change while in use.
        repeat_last: Use the last batch that was fed again when there is no other.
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
        supplier = supplier_of(source, cycles == "quiet", info, read.switch("parallel", parallel))
    elif name is None or num_outputs is not None or not batch:
        raise ArgumentError("give a source; or a name to feed batches by, for one output")
    else:
        supplier = Queue(read.switch("repeat_last", repeat_last))
    copies = not read.switch("no_copy", no_copy)
    feed = ExternalSource(supplier, outputs, num_outputs is not None, batch, copies, name)
    feed.restartable, feed.endless = supplier.restartable, cycles == "quiet"
    feed.on_caller, feed.listed = source is None, num_outputs is not None
    return feed
