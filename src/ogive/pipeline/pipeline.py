"""`Pipeline`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ogive.core import checks, processes
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError, named
from ogive.core.locks import fork_safe_lock
from ogive.core.placement import place_of, take_over
from ogive.core.pool import default_threads
from ogive.fn._external import ExternalSource
from ogive.fn._file_reader import FileReader, share_samplers
from ogive.graph.executor import Graph
from ogive.graph.feed import Feed, Step
from ogive.graph.node import Node
from ogive.inputs.stream import Stream, once, replayed
from ogive.pipeline import state as states
from ogive.pipeline import workers
from ogive.pipeline.prefetch import Prefetcher
from ogive.pipeline.producer import Outcome, Producer
from ogive.sources.faults import note

_EMPTY_EPOCH = (
    "a whole epoch gave no batch; its files are all broken or too few for drop_last, "
    "or its sampler is used up"
)
_MOST_SAMPLES = 1 << 24


class Pipeline:
    """A graph of operators that gives batches, epoch after epoch. `pipeline_def` makes one.

    Iterating gives the rest of the epoch, a tuple of batches at a time, and `len` counts those of
    a whole one. No result depends on `threads`, `prefetch` or `batch_size`, but for operators
    that look at a whole batch. Outputs are the caller's, and are never overwritten.

    Args:
        outputs: Of operators.
        batch_size: The most samples in a batch.
        seed: Of all shuffles and draws. None takes one from the system.
        device: "cpu", or a GPU such as "cuda" or "cuda:1". Operators then run there, on the
            caller's current stream, and all outputs lie there.
        threads: By default, as many as the process has cores.
        drop_last: Leave out an epoch's last batch if it is short.
        on_error: "skip" leaves a broken file out of its batch and lists it in `skipped`.
        prefetch: How many batches are made ahead. With 0, each is made when it is asked for.
    """

    def __init__(
        self,
        outputs: Any,
        *,
        batch_size: int,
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
            self._step = Step(
                checks.seed(seed),
                checks.whole("batch_size", batch_size, 1, _MOST_SAMPLES),
                checks.flag("drop_last", drop_last),
                checks.whole("threads", threads, 1, checks.MOST_THREADS),
                gpu=place_of(device),
            )
            skip = checks.choice("on_error", on_error, ("raise", "skip")) == "skip"
            self._producer = Producer(Graph(_nodes(outputs)), skip)
            self._feeds = self._producer.feeds
            lengths = {x.batches(self._step._replace(size=1)) for x in self._feeds if x.replayable}
            if len(lengths := lengths - {None}) > 1:
                raise DataError(f"the readers must have as many samples, not {lengths}")
            depth = checks.whole("prefetch", prefetch, 0, 1024)
        share_samplers(self._feeds)
        if unseeded and any(isinstance(x, FileReader) and x.needs_common_seed for x in self._feeds):
            note(
                "with seed=None each rank shuffles differently, so their shards overlap; give all "
                "ranks one seed, or readers.file a seed of its own"
            )
        self._prefetcher = Prefetcher(self._producer, depth, self._step)
        self._skipped: dict[str, None] = {}
        self._abandoned, self._loops = False, 0
        self._passes: list[list[str]] = []
        self._turn = fork_safe_lock()
        self._placed_by = os.getpid()
        """The process that last moved it to a place."""
        self._begun_in: int | None = None
        """The process in which it last gave a batch."""

    def __del__(self) -> None:
        # A registered finaliser would keep alive a pipeline that its own source refers to.
        with suppress(Exception):  # It may be half built, or the interpreter shutting down.
            self._prefetcher.close()

    @property
    def batch_size(self) -> int:
        return self._step.size

    @property
    def epoch(self) -> int:
        """The number of the current epoch, from 0."""
        return self._step.epoch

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
        """Before its first batch in a process, suit the pipeline to that process."""
        if self._begun_in == os.getpid():
            return
        self._begun_in, step = os.getpid(), self._step
        # A reader gives the samples their draws, whatever other sources there are.
        draws = self._producer.graph.draws and not any(x.replayable for x in self._feeds)
        for doubt in {feed.doubt(draws) for feed in self._feeds} - {None}:
            note(str(doubt))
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

    def _note(self, outcome: Outcome) -> None:
        for error in outcome.skipped:
            if error.path not in self._skipped:
                self._skipped[error.path] = None
                note(f"skipped {error.path}: {error.reason}")

    def run(self) -> tuple[Batch, ...]:
        """Return the next batch of each output.

        A reader goes on into its next epoch. When an external source is exhausted, this raises
        StopIteration until `reset`. After another error, the next call goes on to the next batch.
        """
        self._abandoned = False
        with self._turn:
            for _ in range(2):
                result = self._next()
                if not isinstance(result, Feed):
                    if all(x.replayable for x in self._feeds) and self._at_end():
                        self.reset()
                    return result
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
        """Go on to the next epoch, unless this one has not begun."""
        step = self._step
        self._step = step.next_epoch() if step.position else step
        self._abandoned = False
        # A source that cannot start again would lose what was made ahead.
        if step.position or self._restartable or self._prefetcher.has_ended(step):
            self._prefetcher.move(self._step)

    def set_epoch(self, epoch: int) -> None:
        """Skip ahead to the start of an epoch, and pass the number on to the readers' samplers.

        It never goes back, so a pipeline that has been resumed within `epoch` keeps its place.
        """
        with named("set_epoch"):
            epoch = checks.whole("epoch", epoch, 0, 1 << 40)
        for feed in self._feeds:
            if isinstance(feed, FileReader) and hasattr(feed.sampler, "set_epoch"):
                feed.sampler.set_epoch(epoch)  # type: ignore[union-attr]
        if epoch > self.epoch and self._restartable:
            self._step = self._step._replace(epoch=epoch, position=0, iteration=0)
            self._abandoned = False
            self._prefetcher.move(self._step)

    def __iter__(self) -> Iterator[tuple[Batch, ...]]:
        """Yield the rest of the epoch; or the next, if it is over or a loop was left early."""
        if self._abandoned and self._restartable:
            self.reset()
        self._abandoned, self._loops = True, (loop := self._loops + 1)
        result = self._next()
        ended = isinstance(result, Feed) and not result.goes_on_elsewhere(self._step)
        if ended and self._step.position and self._restartable:
            self.reset()
            self._abandoned, result = True, self._next()
        while not isinstance(result, Feed):
            yield result
            del result  # The next batch can then have its memory.
            if loop != self._loops:
                raise ArgumentError(
                    "another loop over this pipeline began inside this one, which has lost its "
                    "place; give each loop a pipeline of its own"
                )
            self._abandoned = True
            result = self._next()
        self.reset()

    def feed_input(self, name: str, data: Any, layout: str = "") -> None:
        """Queue a batch for the `external_source` of this name."""
        with named("feed_input"):
            sources = {x.label: x for x in self._feeds if isinstance(x, ExternalSource) and x.label}
            if not sources:
                raise ArgumentError("the pipeline has no external_source with a name")
            sources[checks.choice("name", name, sources)].feed(data, layout)

    def explain(self) -> str:
        """Return the fused stages, a line for each pass over a batch.

        The stages of one pass hand each sample on while it is in the cache. Since they depend on
        the data, a pipeline that has not run makes its first batch, which is not lost.
        """
        if not self._passes:
            result = self._prefetcher.peek(self._step).result
            if isinstance(result, BaseException):
                raise result
            self._passes = result.passes if isinstance(result, Outcome) else []
        lines = [f"source: {feed.name}" for feed in self._feeds]
        lines += [f"pass {i}: " + " -> ".join(x) for i, x in enumerate(self._passes, 1)]
        return "\n".join(lines)

    def state_dict(self) -> dict[str, Any]:
        """Return where the pipeline is, as plain values.

        The next loop goes on from here, as it does in a pipeline that loads the state. After a
        loop's last batch, that is the start of the next epoch.
        """
        step = self._step
        if self._abandoned and self._restartable and self._at_end():
            step = step.next_epoch()  # The loop may still be running, and must find its end.
        else:
            self._abandoned = False
        return states.encode(step, self._feeds, self.skipped)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume with the samples and draws that followed `state`, whatever seed was given here.

        An iterable external source gets its own state back if it has a `state_dict`. Otherwise it
        is started again and wound forward.
        """
        with named("load_state_dict"):
            step, skipped, restorers = states.decode(state, self._step, self._feeds)
        self._prefetcher.move(step)
        self._step, self._placed_by, self._begun_in = step, os.getpid(), None
        for restore in restorers:
            restore()
        self._skipped, self._abandoned = dict.fromkeys(skipped), False

    def _stream(self) -> Stream:
        """Return the first output over the current epoch, to be measured."""
        if all(feed.endless for feed in self._feeds):
            raise ArgumentError("the pipeline has no end; measure some of its batches with a Meter")
        if not all(feed.replayable for feed in self._feeds):
            return replace(once(batches[0] for batches in self), skipped=lambda: self.skipped)
        step, skipped = self._step, dict[str, None]()

        def epoch() -> Iterator[Batch]:
            empty = True
            for outcome in self._producer.replay(step):
                self._note(outcome)
                empty = empty and not outcome.batches
                skipped.update(dict.fromkeys(error.path for error in outcome.skipped))
                yield from outcome.batches
                del outcome
            if empty:
                raise DataError(_EMPTY_EPOCH)

        return replace(replayed(epoch), skipped=lambda: tuple(sorted(skipped)))

    def __repr__(self) -> str:
        names = ", ".join(node._call.operator.name for node in self._producer.graph.outputs)
        return f"Pipeline({names}; batch_size={self.batch_size}, epoch {self.epoch})"

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("a Pipeline cannot be pickled or copied; save its state_dict()")


def _nodes(outputs: Any) -> Sequence[Node]:
    nodes = outputs if isinstance(outputs, list | tuple) else [outputs]
    for node in nodes or [None]:
        if not isinstance(node, Node):
            raise ArgumentTypeError(
                f"each output must be an operator's, not a {type(node).__name__}; return what "
                "comes from fn.readers.file, fn.external_source or fn.random"
            )
    return list(nodes)
