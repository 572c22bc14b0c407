"""Executing a graph for one batch."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import BOOL, Array
from ogive.graph import small
from ogive.graph.lazy import Lazy, repeated
from ogive.graph.node import Call, Choice, Node, Operator
from ogive.graph.run import Run, refuse, running
from ogive.graph.scopes import EVERY_SAMPLE, Schedule, Scope, schedule
from ogive.graph.stage import Stage, compute_together
from ogive.graph.subsets import Part, check_alike, merged, taken
from ogive.kernels.stages.terms import Read


class Graph:
    """The operator calls that `outputs` depend on, and the `sinks`, which need no consumer."""

    def __init__(self, outputs: Sequence[Node], sinks: Sequence[Call] = ()) -> None:
        self.outputs, self._sinks = outputs, sinks
        for_outputs = _with_inputs(node._call for node in outputs)
        self._ordered = sorted(for_outputs | _with_inputs(sinks), key=lambda call: call.serial)
        self.sources = [x for x in self._ordered if not isinstance(x.operator, Operator)]
        self._calls = [x for x in self._ordered if isinstance(x.operator, Operator)]
        drawing = [call for call in self._calls if call.operator.draws]
        drawing.sort(key=lambda call: call not in for_outputs)  # A sink changes no output's draws.
        self.streams = {call: stream for stream, call in enumerate(drawing)}
        self.data = {node._call for node in outputs}
        """The calls that run on the pipeline's GPU. The rest compute arguments on the host."""
        for call in reversed(self._calls):
            if call in self.data:
                inputs = call.inputs[: call.operator.data]
                self.data.update(x._call for x in inputs if isinstance(x, Node))
        self.constants: dict[Call, dict[int, list[Lazy]]] = {}
        """The calls that are the same for every batch, with their last results by batch size."""
        for call in self._calls:
            varies = call.operator.draws or call.operator.effects or call.paths
            if not varies and all(node._call in self.constants for node in call.nodes):
                self.constants[call] = {}
        self._schedules: dict[int | None, Schedule] = {}
        self._schedule(None)

    @property
    def draws(self) -> bool:
        return bool(self.streams)

    def uses(self, name: str) -> bool:
        return any(call.operator.name == name for call in self._calls)

    def _schedule(self, count: int | None) -> Schedule:
        if count not in self._schedules:
            sinks = self._sinks if count is None else ()
            self._schedules[count] = schedule(self.outputs[:count], sinks, self._ordered)
        return self._schedules[count]

    def run(
        self, run: Run, fed: Mapping[Call, Sequence[Lazy]], count: int | None = None
    ) -> list[Batch]:
        """Compute the first `count` outputs, or all of them. `fed` holds each source's outputs."""
        execution = _Execution(self, self._schedule(count), run, fed)
        with running(run):
            execution.apply_calls()
            return execution.batches(self.outputs[:count])


def _with_inputs(calls: Iterable[Call]) -> set[Call]:
    """Return `calls` and all that they depend on, including the conditions of their branches."""
    found: set[Call] = set()
    waiting = list(calls)
    while waiting:
        if (call := waiting.pop()) not in found:
            found.add(call)
            waiting += [node._call for node in call.nodes]
            waiting += [branch.choice.node._call for branch in call.branches]
    return found


def _is_small_batch(x: Lazy) -> bool:
    """Whether `x` is a small array in memory, which NumPy copies to the same bits as a kernel."""
    # NumPy allows any byte but 0 for True, and a kernel writes 1.
    return isinstance(x.origin, Batch) and x.dtype is not BOOL and small.values_of(x) is not None


class _Unmerged(NamedTuple):
    """The results of a call's branches. They are merged once their consumer is known."""

    parts: list[Part]
    """The rows of each are its places in the whole batch."""
    layout: str
    gpu: Any


class _Execution:
    """The state of one batch on its way through a graph."""

    def __init__(
        self, graph: Graph, schedule: Schedule, run: Run, fed: Mapping[Call, Sequence[Lazy]]
    ) -> None:
        self._graph, self._run = graph, run
        self._scopes, self._branches, self._uses = schedule
        self._results: dict[Call, list[Any]] = {call: list(x) for call, x in fed.items()}
        """Each call's outputs, as `Lazy` or `_Unmerged`, for the samples of its scope."""
        self._runs = {EVERY_SAMPLE: run}
        self._picks: dict[Choice, Array | None] = {}
        self._subsets: dict[tuple[int, Scope], Lazy] = {}
        self._shared: list[Stage] = []

    def apply_calls(self) -> None:
        for call, scope in self._scopes.items():
            if call in self._results or not (run := self._run_of(scope)).size:
                continue
            run.stream = self._graph.streams.get(call, 0)
            gpu = run.gpu if call in self._graph.data else None
            with running(run):
                if call.paths and self._picked(call.paths[0][0].choice) is not None:
                    self._results[call] = [self._chosen(call, run, gpu)]
                else:
                    self._results[call] = self._applied(call, scope, run, gpu)

    def _applied(self, call: Call, scope: Scope, run: Run, gpu: Any) -> list[Lazy]:
        """Apply a call, unless it is a small constant that an earlier batch has computed."""
        kept = None if scope or run.gpu else self._graph.constants.get(call)
        if kept and (results := kept.get(run.size)):
            return list(results)
        results = call.apply(run, partial(self._value, scope=scope), gpu)
        if kept is not None and all(map(_is_small_batch, results)):
            kept.clear()
            # Later batches read the same memory, so no output may take it over.
            results = kept[run.size] = [x._replace(own=False) for x in results]
        return list(results)

    def batches(self, outputs: Sequence[Node]) -> list[Batch]:
        run, values = self._run, [self._value(node, EVERY_SAMPLE) for node in outputs]
        if any(stage._memory is None for stage in self._shared):
            values = [x if isinstance(x.origin, Batch) else x.staged() for x in values]
            compute_together([x.origin for x in values if isinstance(x.origin, Stage)])
        batches: list[Batch] = []
        for node, x in zip(outputs, values, strict=True):
            run.operator = node._call.operator.name
            if not (x.own or run.gpu) and _is_small_batch(x):
                x = small.settled(x)  # Planning a pass would take longer than this copy.
            batch = x.output(gpu := None if node._call.on_host else run.gpu)
            # An output that is another in a new form, such as its reshape, starts at its address.
            if len(batch) and any(batch._offsets[0] == other._offsets[0] for other in batches):
                batch = Lazy.of(batch).output(gpu)
            batch._names = x.names
            batches.append(batch)
        return batches

    def _run_of(self, scope: Scope) -> Run:
        """Return the run over the samples of a scope."""
        if (run := self._runs.get(scope)) is None:
            inside = np.ones(self._run.size, bool)
            for choice, allowed in scope:
                if (picks := self._picked(choice)) is not None:
                    inside &= reduce(np.logical_or, [picks == k for k in allowed], False)
            run = self._runs[scope] = self._run.subset(inside.nonzero()[0])
        return run

    def _picked(self, choice: Choice) -> Array | None:
        """Return each sample's branch, or None if every sample needs all branches."""
        if choice not in self._picks:
            scope = self._scopes[choice.node._call]
            picks: Array | None = np.full(self._run.size, -1)
            if (run := self._run_of(scope)).size:
                with running(run):
                    x = self._value(choice.node, scope, now=True)
                    run.operator, run.names = choice.name, x.names
                    own = choice.read(x, choice.ways)
                if own is None or run.rows is None:
                    picks = own
                elif picks is not None:
                    picks[run.rows] = own
            self._picks[choice] = picks
        return self._picks[choice]

    def _chosen(self, call: Call, run: Run, gpu: Any) -> _Unmerged:
        """Collect the result of each branch of `call`, on the samples that take it."""
        parts, untaken = [], []
        for x, scope in zip(call.inputs, self._branches[call], strict=True):
            if not (own := self._run_of(scope)).size:
                if isinstance(x, Node) and isinstance(x._known, Lazy):
                    untaken.append(x._known)
                continue
            assert own.rows is not None
            own.operator = call.operator.name
            if not isinstance(x, Node):
                parts.append(Part(own.rows, repeated(x, own.size), own))
            elif self._is_nested(x, scope):
                parts += self._results[x._call][0].parts
            else:
                parts.append(Part(own.rows, self._value(x, scope), own))
        run.operator, run.names = call.operator.name, None
        if sum(len(part.rows) for part in parts) < run.size:
            left = np.ones(run.size, bool)
            for part in parts:
                left[run.places(part.rows)] = False
            refuse(left, lambda _: "it reaches no `return`; return a value on every path")
        if run.gpu and not gpu:
            gpu = next((part.values.gpu for part in parts if part.values.gpu), None)
        return _Unmerged(parts, check_alike(parts, untaken), None if call.on_host else gpu)

    def _is_nested(self, node: Node, scope: Scope) -> bool:
        """Whether a branch only chooses again, as `elif` does, so that one merge serves both."""
        unmerged = isinstance(self._results[node._call][node._index], _Unmerged)
        return unmerged and self._uses[id(node)] == 1 and self._scopes[node._call] == scope

    def _value(self, node: Node, scope: Scope, now: bool = False) -> Lazy:
        """Return the value of `node` for the samples of `scope`. If `now`, it is read at once."""
        results, own = self._results[node._call], self._scopes[node._call]
        run, wanted = self._runs[own], self._runs[scope]
        if isinstance(results[node._index], _Unmerged):
            results[node._index] = self._merged(node, results[node._index], run)
        x: Lazy = results[node._index]
        plain = isinstance(x.term, Read) and not isinstance(x.term.origin, Stage)
        # Even a branch that has all samples does not fuse, so that its kernel is always the same.
        if not plain and (self._uses[id(node)] > 1 or wanted is not run):
            x = results[node._index] = self._stored(x, run, now or wanted.size < run.size)
        if wanted.rows is None or wanted.size == run.size:
            return x
        if (key := (id(node), scope)) not in self._subsets:
            with running(run):
                self._subsets[key] = taken(x, run.places(wanted.rows))
        return self._subsets[key]

    def _stored(self, x: Lazy, run: Run, now: bool) -> Lazy:
        """End the expression of a value, which each of its consumers would otherwise recompute."""
        # Deferring a shared stage fuses it into the final pass, where each thread takes whole
        # samples. That keeps all threads busy only if there are enough samples.
        with running(run):
            if now:
                return small.settled(x).computed()
            if run.gpu is not None or run.size < run.cores:
                return x.computed()
            x = x.staged()
        x.origin.shared = True
        self._shared.append(x.origin)
        return x

    def _merged(self, node: Node, x: _Unmerged, run: Run) -> Lazy:
        parts = [Part(run.places(rows), values, own) for rows, values, own in x.parts]
        is_output = any(node is output for output in self._graph.outputs)
        with running(run):
            return merged(parts, x.layout, x.gpu, packed=is_output)
