"""Executing a graph for one batch."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ogive.core.batch import Batch
from ogive.graph.lazy import Lazy
from ogive.graph.node import Call, Node, Operator
from ogive.graph.run import Run, running
from ogive.graph.stage import Stage, compute_together
from ogive.kernels.stages.terms import Read


class Graph:
    """The operator calls that `outputs` depend on, in the order in which they were created."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = outputs
        found: set[Call] = set()
        waiting = [node._call for node in outputs]
        while waiting:
            if (call := waiting.pop()) not in found:
                found.add(call)
                waiting += [node._call for node in call.nodes]
        ordered = sorted(found, key=lambda call: call.serial)
        self.sources = [call for call in ordered if not isinstance(call.operator, Operator)]
        self._calls = [call for call in ordered if isinstance(call.operator, Operator)]
        drawing = [call for call in self._calls if call.operator.draws]
        self._streams = {call: stream for stream, call in enumerate(drawing)}
        self._data = {node._call for node in outputs}
        """The calls that run on the pipeline's GPU. The rest compute arguments on the host."""
        for call in reversed(self._calls):
            if call in self._data:
                inputs = call.inputs[: call.operator.data]
                self._data.update(x._call for x in inputs if isinstance(x, Node))

    @property
    def draws(self) -> bool:
        return bool(self._streams)

    def uses(self, name: str) -> bool:
        return any(call.operator.name == name for call in self._calls)

    def run(
        self, run: Run, fed: Mapping[Call, Sequence[Lazy]], count: int | None = None
    ) -> list[Batch]:
        """Compute the first `count` outputs, or all of them. `fed` holds each source's outputs."""
        outputs = self.outputs[:count]
        uses = Counter(map(id, outputs))
        needed = {node._call for node in outputs}
        for call in reversed(self._calls):
            if call in needed:
                needed.update(node._call for node in call.nodes)
                uses.update(set(map(id, call.nodes)))
        results = {call: list(values) for call, values in fed.items()}
        shared: list[Stage] = []
        # Deferring a shared stage fuses it into the final pass, where each thread takes whole
        # samples. That keeps all threads busy only if there are enough samples.
        may_wait = run.gpu is None and run.size >= run.threads

        def value(node: Node) -> Lazy:
            x = results[node._call][node._index]
            plain = isinstance(x.term, Read) and not isinstance(x.term.origin, Stage)
            if uses[id(node)] > 1 and not plain:  # Otherwise each consumer would recompute it.
                x = results[node._call][node._index] = x.staged() if may_wait else x.computed()
                if may_wait:
                    shared.append(x.origin)
                    x.origin.shared = True
            return x

        with running(run):
            for call in self._calls:
                if call in needed:
                    run.stream = self._streams.get(call, 0)
                    results[call] = call.apply(run, value, run.gpu if call in self._data else None)
            values = list(map(value, outputs))
            if any(stage._memory is None for stage in shared):
                values = [x if isinstance(x.origin, Batch) else x.staged() for x in values]
                compute_together([x.origin for x in values if isinstance(x.origin, Stage)])
            batches = []
            for node, x in zip(outputs, values, strict=True):
                run.operator = node._call.operator.name
                batches.append(x.output(None if node._call.on_host else run.gpu))
        return batches
