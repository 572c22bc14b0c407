"""The `operator` and `source` decorators, and the nodes of a graph.

One decorated function serves both eager calls and graphs.
"""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from difflib import get_close_matches
from functools import wraps
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeAlias

import numpy as np

from ogive.core.arithmetic import Arithmetic
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentTypeError
from ogive.core.samples import on_host
from ogive.graph.eager import _at_once, gpu_among
from ogive.graph.lazy import Lazy
from ogive.graph.run import NotYetKnown, Run, running

P = ParamSpec("P")
UNKNOWN = type("Unknown", (), {})()
"""A placeholder, used while a graph is built, for a value whose dtype or rank depends on the data.
"""
_serials = itertools.count()
_defining: ContextVar[bool] = ContextVar("defining", default=False)
_on_host: ContextVar[bool] = ContextVar("on_host", default=False)
_branches: ContextVar["Path"] = ContextVar("branches", default=())


class Operator(NamedTuple):
    name: str
    lower: Callable[..., Any]
    """The operator's body.

    It takes `Lazy` values and constants, and returns one `Lazy` or a list.
    """
    draws: bool = False
    data: int | None = None
    """How many leading inputs are data, or None for all.

    The others are arguments, read on the host.
    """
    whole_batch: Callable[[Mapping[str, Any]], Any] = lambda _: False
    """Whether, given its arguments, a sample's result depends on the other samples."""
    effects: bool = False
    """Whether it runs the user's code."""
    unread: int | None = None
    """The position of an input of which it needs only the shape and dtype."""

    def apply(self, run: Run, inputs: Sequence[Any], arguments: Mapping[str, Any]) -> list[Lazy]:
        run.operator, run.names = self.name, None
        for x in inputs:
            if isinstance(x, Lazy) and x.names:
                run.names = x.names
                break
        results = self.lower(*inputs, **arguments)
        if isinstance(results, Lazy):
            return [self._labelled(results, run.names)]
        return [self._labelled(x, run.names) for x in results]

    def _labelled(self, x: Lazy, names: Sequence[str] | None) -> Lazy:
        """Give a result its samples' files, and this operator's name if it is still to compute."""
        if x.origin is None:
            return x._replace(names=names, operators=(*x.operators, self.name)).bounded()
        return x if x.names is names else x._replace(names=names)


class Choice(NamedTuple):
    """A node that picks one of several branches for each sample."""

    node: "Node"
    ways: int
    read: Callable[[Lazy, int], Array | None]
    """Turns the node's value into each sample's branch, or None if each needs every branch."""
    name: str
    written: bool = False
    """Whether it is one of Python's conditionals, whose branches are blocks of the source."""


class Branch(NamedTuple):
    choice: Choice
    number: int


Path: TypeAlias = tuple[Branch, ...]
"""Branches that lie inside each other, outermost first."""


class Call:
    """One use of an operator in a graph, or a source of data."""

    def __init__(
        self, operator: Any, inputs: Sequence[Any] = (), arguments: Mapping[str, Any] = {}
    ) -> None:
        self.operator, self.serial = operator, next(_serials)
        self.on_host = _on_host.get()
        """Whether the call runs on the host even if the pipeline has a GPU."""
        self.branches = _branches.get()
        """The branches of Python's conditionals in which it is written."""
        self.paths: Sequence[Path] = ()
        """If it gives each sample one of its inputs, the branches that lead to each input."""
        self.inputs = [x.copy() if isinstance(x, np.ndarray) else x for x in inputs]
        self.arguments = {name: _frozen(value) for name, value in arguments.items()}

    @property
    def nodes(self) -> list["Node"]:
        return [x for x in (*self.inputs, *self.arguments.values()) if isinstance(x, Node)]

    @property
    def read(self) -> list["Node"]:
        """The nodes whose values it reads."""
        inputs = [x for i, x in enumerate(self.inputs) if i != self.operator.unread]
        return [x for x in (*inputs, *self.arguments.values()) if isinstance(x, Node)]

    def apply(self, run: Run, value: Callable[["Node"], Any], gpu: Any = None) -> list[Lazy]:
        """Apply the operator on `gpu`, or if that is None on the device of its inputs."""
        inputs = [value(x) if isinstance(x, Node) else x for x in self.inputs]
        arguments = {k: value(x) if isinstance(x, Node) else x for k, x in self.arguments.items()}
        run.place = (
            None if self.on_host else gpu or (run.gpu and gpu_among(inputs[: self.operator.data]))
        )
        results: list[Lazy] = self.operator.apply(run, inputs, arguments)
        return results

    def output(self) -> "Node":
        """Check the call on an empty batch, and return the node of its only output."""
        node: Node = _built(self, lambda _: 1)
        return node


def _frozen(value: Any) -> Any:
    """Copy an argument, since it is read again for every batch and the caller might change it."""
    value = on_host(value)
    if isinstance(value, list | np.ndarray):
        with suppress(ValueError, TypeError):
            if (array := np.array(value)).dtype.kind in "biuf":
                return array
    return value


class Node(Arithmetic):
    """An operator's output in a graph. It holds no data: pass it to an operator, or return it."""

    __slots__ = ("_call", "_index", "_known")

    def __init__(self, call: Call, index: int, known: Any) -> None:
        self._call, self._index = call, index
        self._known = known
        """An empty `Lazy` that gives the dtype, rank and layout, or `UNKNOWN`."""

    def __bool__(self) -> bool:
        raise ArgumentTypeError(
            f"{self!r} has a value for each sample, so Python cannot branch on it; use fn.where, "
            "or an `if` in a pipeline_def with enable_conditionals=True"
        )

    def __getitem__(self, index: Any) -> "Node":
        """Index or slice each sample, as in NumPy. Any number in the index may be a node."""
        node: Node = self._operated("subscript", (self, index))
        return node

    def __iter__(self) -> NoReturn:
        # Python would otherwise index it with 0, 1, 2, ... for ever.
        raise ArgumentTypeError(
            f"{self!r} is a single output, which cannot be unpacked or looped over; "
            "take each sample's elements by index, as in x[0] and x[1]"
        )

    def shape(self) -> "Node":
        """Return the shape of each sample, as int64."""
        node: Node = self._operated("shapes", (self,))
        return node

    def __repr__(self) -> str:
        return f"<output of {self._call.operator.name}>"


def nodes_of(call: Call, known: Sequence[Any]) -> Any:
    """Return the node for a call's only output, or a tuple of nodes for several."""
    nodes = tuple(Node(call, index, each) for index, each in enumerate(known))
    return nodes[0] if len(nodes) == 1 else nodes


@contextmanager
def defining(on_host: bool = False) -> Iterator[None]:
    """Within this block, operators without a node as input, such as random ones, add to a graph."""
    token, place = _defining.set(True), _on_host.set(on_host)
    try:
        yield
    finally:
        _defining.reset(token)
        _on_host.reset(place)


@contextmanager
def inside(branch: Branch) -> Iterator[None]:
    """Within this block, calls are written in one branch of a conditional."""
    token = _branches.set((*_branches.get(), branch))
    try:
        yield
    finally:
        _branches.reset(token)


def operator(
    name: str = "",
    outputs: Callable[[Mapping[str, Any]], int] = lambda _: 1,
    data: int | None = None,
    whole_batch: Callable[[Mapping[str, Any]], Any] = lambda _: False,
    effects: bool = False,
    unread: int | None = None,
    generates: bool = False,
) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Turn a function of `Lazy` inputs, which are its positional parameters, into an operator.

    While a graph is built, the function runs on an empty batch so that errors are raised early. It
    should validate its constant arguments before it looks at an input, which may be `UNKNOWN`.

    Args:
        name: The name in error messages. The default is the function's name.
        outputs: Returns the number of outputs, given the keyword arguments.
        data: How many leading inputs decide the device on which it runs. The default is all.
        whole_batch: Tells from the keyword arguments whether a sample's result depends on the other
            samples. The operator then gets them all, even if only some of its results are used.
        effects: Whether it runs the user's code, which can tell on which samples it is called.
        unread: The position of an input of which it needs only the shape and dtype.
        generates: Whether it adds to a graph that is being defined even if no input is a node.
    """

    def declare(lower: Callable[P, Any]) -> Callable[P, Any]:
        signature = inspect.signature(lower)
        draws = "seed" in signature.parameters
        declared = Operator(
            name or lower.__name__, lower, draws, data, whole_batch, effects, unread
        )
        sound: set[tuple[Any, ...]] = set()
        """The call signatures already validated.

        Validating takes longer than planning some calls.
        """

        @wraps(lower)
        def call(*inputs: Any, **arguments: Any) -> Any:
            if (form := (len(inputs), *arguments)) not in sound:
                check_call(declared.name, signature, inputs, arguments)
                sound.add(form)
            if Node in map(type, (*inputs, *arguments.values())) or (
                _defining.get() and (declared.draws or generates or not inputs)
            ):
                return _built(Call(declared, inputs, arguments), outputs)
            return _at_once(declared, inputs, arguments)

        return call

    return declare


def source(name: str) -> Callable[[Callable[P, Any]], Callable[P, Any]]:
    """Turn a function that returns a `Feed` into one that returns the feed's nodes in a graph."""

    def declare(make: Callable[P, Any]) -> Callable[P, Any]:
        signature = inspect.signature(make)

        @wraps(make)
        def call(*inputs: Any, **arguments: Any) -> Any:
            check_call(name, signature, inputs, arguments)
            with running(Run(np.zeros(0, np.int64), operator=name)):
                feed = make(*inputs, **arguments)
            nodes = nodes_of(Call(feed), feed.known())
            return (nodes,) if feed.listed and isinstance(nodes, Node) else nodes

        return call

    return declare


def check_call(
    name: str, signature: inspect.Signature, inputs: Sequence[Any], arguments: Mapping[str, Any]
) -> None:
    for unknown in arguments.keys() - signature.parameters.keys():
        near = get_close_matches(unknown, signature.parameters, 1)
        hint = f"did you mean {near[0]!r}?" if near else f"see help(fn.{name})"
        raise ArgumentTypeError(f"{name}: there is no argument {unknown!r}; {hint}")
    try:
        signature.bind(*inputs, **arguments)
    except TypeError as error:
        raise ArgumentTypeError(
            f"{name}: {error}; inputs go by position and arguments by name"
        ) from None


def _built(call: Call, outputs: Callable[[Mapping[str, Any]], int]) -> Any:
    """Add a call to the graph, after checking it on an empty batch, and return its nodes."""
    run = Run(np.zeros(0, np.int64), operator=call.operator.name)
    with running(run):
        if any(isinstance(x, Batch) for x in (*call.inputs, *call.arguments.values())):
            raise ArgumentTypeError("a Batch cannot enter a graph; feed it by fn.external_source")
        count = outputs(call.arguments)
        try:
            return nodes_of(call, call.apply(run, lambda node: node._known))
        except NotYetKnown:
            return nodes_of(call, [UNKNOWN] * count)
