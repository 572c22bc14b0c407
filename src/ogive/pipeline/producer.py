"""Producing one batch: fetch from the sources, run the graph, and leave out broken samples."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch
from ogive.core.errors import BadFileError, DataError
from ogive.core.placement import stream_of
from ogive.core.recycling import Recycler
from ogive.graph.executor import Graph
from ogive.graph.feed import Feed, Fetched, PipelineStep
from ogive.graph.run import Run, SamplesSkipped, UnusableSample, running

_SPARE_BYTES = 4 << 30
_NO_IDS = np.zeros(0, np.int64)


class StepOutput(NamedTuple):
    """The outputs of one step, with the files that were skipped and the passes that ran."""

    batches: tuple[Batch, ...]
    """One batch per output, or an empty tuple if every sample was skipped."""
    skipped: list[BadFileError]
    passes: list[list[str]]
    stream: Any = None
    """The CUDA stream on which the batches are being computed."""


class Producer:
    def __init__(self, graph: Graph, skip: bool) -> None:
        self.graph, self._skip = graph, skip
        self.feeds: list[Feed] = [call.operator for call in graph.sources]
        # Readers are fetched first: their last batch is short, and other sources must match it.
        self._in_turn = sorted(self.feeds, key=lambda feed: not feed.replayable)
        self._memory = Recycler(_SPARE_BYTES)
        self._broken: dict[str, BadFileError] = {}
        """The files that have failed.

        They are not tried again, since each failure reruns a batch.
        """

    def fetch(self, step: PipelineStep) -> tuple[int, list[Fetched]] | Feed:
        """Return the size of the step's batch and each source's part, or a source that ended."""
        parts: dict[Feed, Fetched] = {}
        size = step.size
        for feed in self._in_turn:
            with running(Run(_NO_IDS, threads=step.threads, operator=feed.name)):
                whole = feed.replayable or size == step.size
                part = feed.fetch(step if whole else step._replace(size=size))
                if part is None:
                    return feed
                if feed.sets_size and not parts:
                    step = step._replace(size=(size := part.size))
                if part.size > step.size and not self._in_turn[0].sets_size:
                    raise DataError(
                        f"a batch has {part.size} samples, but batch_size is {step.size}; "
                        "if that is one sample, pass batch=False"
                    )
                cut = not feed.replayable and self._in_turn[0].replayable
                if parts and part.size != size and not (cut and part.size > size):
                    raise DataError(f"it gave {part.size} samples where another source gave {size}")
            parts[feed], size = part, min(size, part.size)
        return size, [parts[feed] for feed in self.feeds]

    def compute(
        self, step: PipelineStep, size: int, parts: list[Fetched], count: int | None = None
    ) -> StepOutput:
        """Run the graph on the fetched `parts`, for the first `count` outputs or for all."""
        given = [part.ids for part in parts if part.ids is not None]
        ids = given[0][:size] if given else np.arange(step.position, step.position + size)
        epoch = step.epoch + step.salt
        skipped = {
            i: self._broken[name]
            for part in (parts if self._broken else ())
            for i, name in enumerate(part.names or ())
            if name in self._broken
        }
        while kept := [i for i in range(size) if i not in skipped] if skipped else [*range(size)]:
            run = Run(ids, step.seed, epoch, step.threads, self._memory, gpu=step.gpu)
            run.broken = {} if self._skip else None
            if skipped:
                run.ids, run.positions = ids[kept], kept
            try:
                fed = {}
                with running(run):
                    for call, part in zip(self.graph.sources, parts, strict=True):
                        run.operator = call.operator.name
                        fed[call] = part.load(run, kept)
                batches = self.graph.run(run, fed, count)
                left_out = [skipped[i] for i in sorted(skipped)]
                return StepOutput(tuple(batches), left_out, run.passes, stream_of(step.gpu))
            except SamplesSkipped:
                for i, error in (run.broken or {}).items():
                    # A new error has no traceback, which would keep the batch's memory alive.
                    skipped[kept[i]] = BadFileError(error.path, error.reason)
                    if not isinstance(error, UnusableSample):
                        self._broken[error.path] = skipped[kept[i]]
        return StepOutput((), [skipped[i] for i in sorted(skipped)], [])

    def replay(self, step: PipelineStep) -> Iterator[StepOutput]:
        """Yield the first output over the whole of a step's epoch, from replayable sources."""
        step = step._replace(position=0, iteration=0)
        while not isinstance(fetched := self.fetch(step), Feed):
            # When skipping, compute all outputs: a failure in any of them leaves the sample out.
            output = self.compute(step, *fetched, count=None if self._skip else 1)
            yield output._replace(batches=output.batches[:1])
            del output
            step = after(step, fetched[0])


def after(step: PipelineStep, size: int) -> PipelineStep:
    return step._replace(position=step.position + size, iteration=step.iteration + 1)
