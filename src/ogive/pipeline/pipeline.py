"""`Pipeline`, which runs a graph of operators over the epochs of its sources."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

from ogive.core import checks, processes
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, named
from ogive.core.locks import fork_safe_lock
from ogive.core.placement import place_of, take_over
from ogive.core.pool import default_threads
from ogive.fn import _samplers
from ogive.fn._external import ExternalSource
from ogive.fn._pairing import pair_readers
from ogive.fn._reader import Reader
from ogive.graph.executor import Graph
from ogive.graph.feed import Feed, PipelineStep
from ogive.graph.node import Node
from ogive.inputs.stream import Stream, once, replayed
from ogive.pipeline import state as states
from ogive.pipeline import workers
from ogive.pipeline.prefetch import Prefetcher
from ogive.pipeline.producer import Producer, StepOutput
from ogive.sources.faults import note

_EMPTY_EPOCH = (
    "a whole epoch gave no batch; its files are all broken or too few for drop_last, "
    "or its sampler is used up"
)
_MOST_SAMPLES = 1 << 24
Outputs: TypeAlias = tuple[Batch, ...] | Any
"""One batch for each output, in a tuple or, if the outputs were given as one, in a dict."""


class Pipeline:
    """A graph of operators that produces batches, epoch after epoch. Create one with
    `pipeline_def`.

    Iterating yields the rest of the current epoch, as tuples with one `Batch` per output. `len` is
    the number of batches in a whole epoch. Results do not depend on `threads`, `prefetch` or
    `batch_size`, except with operators that look at a whole batch. The outputs belong to the caller
    and are never overwritten.

    Args:
        outputs: An operator's output, or a list, tuple or dict of them. With a dict, each
            item is a dict with those keys in place of a tuple.
        batch_size: The number of samples in a full batch. A reader's `batch_sampler` replaces it.
        seed: The seed of all shuffling and random draws. None takes one from the operating system.
        device: "cpu", or a GPU such as "cuda" or "cuda:1". Operators run there, on the caller's
            current stream, and all outputs are placed there.
        threads: The number of threads. The default is the number of cores that the process may use.
            More than that help only with work that may wait, such as reading and decoding files.
        drop_last: Whether to leave out an epoch's last batch if it is not full.
        on_error: "raise", or "skip" to leave a broken file out of its batch and list it in
            `skipped`.
        prefetch: How many batches are computed ahead. With 0, each is computed when it is
            requested.
    """

    def __init__(
        self,
        outputs: Any,
        *,
        batch_size: int | None = None,
        seed: int | None = 0,
        device: Any = "cpu",
        threads: int | None = None,
        drop_last: bool = False,
        on_error: str = "raise",
        prefetch: int = 2,
    ) -> None:
        with named("Pipeline"):
            unseeded = seed is None
            seed = int.from_bytes(os.urandom(7)) if seed is None else seed
            threads = default_threads() if threads is None else threads
            self._step = PipelineStep(
                checks.seed(seed),
                checks.whole(
                    "batch_size", 1 if batch_size is None else batch_size, 1, _MOST_SAMPLES
                ),
                checks.flag("drop_last", drop_last),
                checks.whole("threads", threads, 1, checks.MOST_THREADS),
                gpu=place_of(device),
            )
            skip = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
            self._keys = list(outputs) if isinstance(outputs, Mapping) else None
            graph = outputs if isinstance(outputs, Graph) else Graph(_nodes(outputs))
            self._producer = Producer(graph, skip)
            self._feeds = self._producer.feeds
            self._replayable = all(feed.replayable for feed in self._feeds)
            self._sampled = any(feed.sets_size for feed in self._feeds)
            if batch_size is None and not self._sampled:
                raise ArgumentTypeError("give batch_size, to pipeline_def or in the call")
            if len({x.sets_size for x in self._feeds if x.replayable}) > 1:
                raise ArgumentError("one reader has a batch_sampler; give it to all the readers")
            lengths = {x.batches(self._step._replace(size=1)) for x in self._feeds if x.replayable}
            if len(lengths := lengths - {None}) > 1:
                raise DataError(f"the readers must have as many samples, not {lengths}")
            depth = checks.whole("prefetch", prefetch, 0, 1024)
        pair_readers(self._feeds)
        if unseeded and any(isinstance(x, Reader) and x.needs_common_seed for x in self._feeds):
            note(
                "with seed=None each rank shuffles differently, so their shards overlap; give all "
                "ranks one seed, or the reader a seed of its own"
            )
        self._prefetcher = Prefetcher(self._producer, depth, self._step)
        self._skipped: dict[str, None] = {}
        self._abandoned, self._loops = False, 0
        self._passes: list[list[str]] = []
        self._turn = fork_safe_lock()
        self._placed_by = os.getpid()
        """The id of the process that created the pipeline or last loaded a state into it."""
        self._begun_in: int | None = None
        """The id of the process in which it last produced a batch."""

    def __del__(self) -> None:
        # `weakref.finalize` would keep alive a pipeline that its own source refers to.
        with suppress(Exception):  # It may be half built, or the interpreter shutting down.
            self._prefetcher.close()

    @property
    def batch_size(self) -> int | Any:
        """The number of samples in a full batch, or None if a `batch_sampler` decides it."""
        return None if self._sampled else self._step.size

    @property
    def epoch(self) -> int:
        """The number of the current epoch, from 0."""
        return self._step.epoch

    @property
    def _texts(self) -> list[bool]:
        """Whether each output is text, which is so if it comes straight from such a field."""
        return [
            isinstance(feed := node._call.operator, Reader) and node._index in feed.records.texts
            for node in self._producer.graph.outputs
        ]

    @property
    def skipped(self) -> tuple[str, ...]:
        """The files that `on_error="skip"` has left out so far."""
        return tuple(self._skipped)

    def _length(self) -> int | None:
        lengths = [feed.batches(self._step) for feed in self._feeds]
        return min((length for length in lengths if length is not None), default=None)

    def __len__(self) -> int:
        if (length := self._length()) is None:
            raise ArgumentTypeError("len: none of the pipeline's sources tells its length")
        return length

    def __bool__(self) -> bool:
        return True

    def _next(self) -> tuple[Batch, ...] | Feed:
        """Return the epoch's next batch, or the source that has ended it."""
        while True:
            with self._turn:
                self._begin()
                self._prefetcher.pop(made := self._prefetcher.peek(self._step))
                self._step, result = made
                del made
                for feed in self._feeds:
                    feed.forget_before(self._step)
            if isinstance(result, BaseException):
                try:
                    raise result
                finally:
                    del result  # A cycle through this frame would keep the pipeline alive.
            if isinstance(result, Feed):
                return result
            self._note(result)
            self._passes = result.passes or self._passes
            if result.batches:
                tensors = (x for batch in result.batches for x in batch._tensors)
                take_over(tensors, result.stream, self._step.gpu)
                return result.batches

    def _begin(self) -> None:
        """Warn about this process's setup and reseed in a `DataLoader` worker, once per process."""
        if self._begun_in == os.getpid():
            return
        self._begun_in, step = os.getpid(), self._step
        # If there is a reader, its sample ids seed the draws, whatever the other sources are.
        draws = self._producer.graph.draws and not any(x.replayable for x in self._feeds)
        for warning in {feed.warning(draws) for feed in self._feeds} - {None}:
            note(str(warning))
        if not (worker := processes.loader_worker()):
            return
        if not step.position:
            self._step = step._replace(salt=workers.salt_for(self, step.seed, worker.seed))
            self._prefetcher.move(self._step)
        elif self._placed_by != os.getpid() and not worker.id:
            note(
                f"the pipeline was at batch {step.iteration} of an epoch when this DataLoader's "
                "worker copied it, and each new worker starts there; use ogive.torch.Loader in "
                "place of the DataLoader, or persistent_workers=True"
            )

    def _note(self, output: StepOutput) -> None:
        for error in output.skipped:
            if error.path not in self._skipped:
                self._skipped[error.path] = None
                note(f"skipped {error.path}: {error.reason}")

    def _keyed(self, batches: tuple[Batch, ...]) -> Outputs:
        return batches if self._keys is None else dict(zip(self._keys, batches, strict=True))

    def run(self) -> Outputs:
        """Return the next batch of each output.

        At the end of an epoch, a reader continues with the next one. When an external source is
        exhausted, this raises `StopIteration` until `reset` is called. After any other error, the
        next call continues with the next batch.
        """
        self._abandoned = False
        with self._turn:
            for _ in range(2):
                result = self._next()
                if not isinstance(result, Feed):
                    if self._replayable and self._at_end():
                        self.reset()
                    return self._keyed(result)
                if not result.replayable:
                    raise StopIteration
                self.reset()
        raise DataError(f"run: {_EMPTY_EPOCH}")

    def _at_end(self) -> bool:
        """Whether the epoch has begun, and is known to have no batch left."""
        return bool(self._step.position) and any(x.is_over(self._step) for x in self._feeds)

    @property
    def _restartable(self) -> bool:
        return all(feed.restartable for feed in self._feeds)

    def reset(self) -> None:
        """Move to the start of the next epoch, unless the current one has not begun."""
        step = self._step
        self._step = step.next_epoch() if step.position else step
        self._abandoned = False
        # Moving drops the prefetched batches, which a source that cannot restart would lose.
        if step.position or self._restartable or self._prefetcher.has_ended(step):
            self._prefetcher.move(self._step)

    def set_epoch(self, epoch: int) -> None:
        """Skip ahead to the start of `epoch`, and pass the number on to the readers' samplers.

        The pipeline never moves back, so one that was resumed in the middle of `epoch` keeps its
        position.
        """
        with named("set_epoch"):
            epoch = checks.whole("epoch", epoch, 0, 1 << 40)
        for feed in self._feeds:
            if isinstance(feed, Reader):
                _samplers.set_epoch(feed.sampler, epoch)
        if epoch > self.epoch and self._restartable:
            self._step = self._step._replace(epoch=epoch, position=0, iteration=0)
            self._abandoned = False
            self._prefetcher.move(self._step)

    def __iter__(self) -> Iterator[Outputs]:
        """Yield the rest of the epoch, or the next epoch if this one is over or a loop was left
        early.
        """
        if self._abandoned and self._restartable:
            self.reset()
        self._abandoned, self._loops = True, (loop := self._loops + 1)
        result = self._next()
        ended = isinstance(result, Feed) and not result.goes_on_elsewhere(self._step)
        if ended and self._step.position and self._restartable:
            self.reset()
            self._abandoned, result = True, self._next()
        while not isinstance(result, Feed):
            yield self._keyed(result)
            del result  # Let the next batch reuse its memory.
            if loop != self._loops:
                raise ArgumentError(
                    "another loop over this pipeline began inside this one, which has lost its "
                    "place; give each loop a pipeline of its own"
                )
            self._abandoned = True
            result = self._next()
        self.reset()

    def feed_input(self, name: str, data: Any, layout: str = "") -> None:
        """Queue a batch for an `external_source` that has no source of its own.

        Args:
            name: The `name` that was given to `external_source`.
            data: The samples, as a list of arrays or as one array whose first axis indexes them.
            layout: One letter for each axis of a sample. The default is the source's layout.
        """
        with named("feed_input"):
            sources = {x.label: x for x in self._feeds if isinstance(x, ExternalSource) and x.label}
            if not sources:
                raise ArgumentError("the pipeline has no external_source with a name")
            sources[checks.choice("name", name, sources)].feed(data, layout)

    def explain(self) -> str:
        """Describe how the operators are fused, with one line for each pass over a batch.

        The stages of one pass hand each sample on while it is in cache. Fusion depends on the data,
        so a pipeline that has not run yet computes its first batch, which `run` then returns as
        usual.
        """
        if not self._passes:
            result = self._prefetcher.peek(self._step).result
            if isinstance(result, BaseException):
                raise result
            self._passes = result.passes if isinstance(result, StepOutput) else []
        lines = [f"source: {feed.name}" for feed in self._feeds]
        lines += [f"pass {i}: " + " -> ".join(x) for i, x in enumerate(self._passes, 1)]
        return "\n".join(lines)

    def state_dict(self) -> dict[str, Any]:
        """Return the pipeline's position as plain values, for `load_state_dict`.

        The next loop continues from this position, both here and in a pipeline that loads the
        state. After a loop's last batch, the position is the start of the next epoch.
        """
        step = self._step
        if self._abandoned and self._restartable and self._at_end():
            # The loop may still be running, so `self._step` must stay at the epoch's end.
            step = step.next_epoch()
        else:
            self._abandoned = False
        return states.encode(step, self._feeds, self.skipped)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from a `state_dict`, with the samples and random draws that would have followed
        it.

        The seed in the state replaces this pipeline's seed. An iterable external source gets its
        own state back if it has a `state_dict`. Otherwise it is restarted and advanced to the saved
        position.
        """
        with named("load_state_dict"):
            step, skipped, restorers = states.decode(state, self._step, self._feeds)
        self._prefetcher.move(step)
        self._step, self._placed_by, self._begun_in = step, os.getpid(), None
        for restore in restorers:
            restore()
        self._skipped, self._abandoned = dict.fromkeys(skipped), False

    def _stream(self) -> Stream:
        """Return the first output over the current epoch, as the stream that `summarize` reads."""
        if all(feed.endless for feed in self._feeds):
            raise ArgumentError("the pipeline has no end; measure some of its batches with a Meter")
        if not self._replayable:
            first = self._keys[0] if self._keys else 0
            return replace(once(batches[first] for batches in self), skipped=lambda: self.skipped)
        step, skipped = self._step, dict[str, None]()

        def epoch() -> Iterator[Batch]:
            empty = True
            for output in self._producer.replay(step):
                self._note(output)
                empty = empty and not output.batches
                skipped.update(dict.fromkeys(error.path for error in output.skipped))
                yield from output.batches
                del output
            if empty:
                raise DataError(_EMPTY_EPOCH)

        return replace(replayed(epoch), skipped=lambda: tuple(sorted(skipped)))

    def __repr__(self) -> str:
        names = ", ".join(node._call.operator.name for node in self._producer.graph.outputs)
        return f"Pipeline({names}; batch_size={self.batch_size}, epoch {self.epoch})"

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a Pipeline cannot be pickled or copied; save its state_dict()")


def _nodes(outputs: Any) -> Sequence[Node]:
    outputs = list(outputs.values()) if isinstance(outputs, Mapping) else outputs
    nodes = outputs if isinstance(outputs, list | tuple) else [outputs]
    for node in nodes or [None]:
        if isinstance(node, Mapping | list | tuple):
            raise ArgumentTypeError(
                f"an output is itself a {type(node).__name__}; return its entries side by side, "
                "in one tuple or dict"
            )
        if not isinstance(node, Node):
            raise ArgumentTypeError(
                f"each output must be an operator's, not a {type(node).__name__}; return what "
                "comes from fn.readers.file, fn.external_source or fn.random"
            )
    return list(nodes)
