"""`DataNode`, and building a graph so that errors are raised when DALI would raise them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ogive.compat.dali import _values
from ogive.compat.dali._errors import Refused, unsupported
from ogive.core.arithmetic import Arithmetic
from ogive.core.batch import checked_layout
from ogive.core.dtypes import Array
from ogive.core.errors import OgiveError
from ogive.fn._arithmetic import OPERATORS
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, Call, Node, Operator, defining

__all__ = ["DataNode"]


class DataNode(Arithmetic):
    """An operator's output in a graph. `device` is where the program asked for it to be."""

    def __init__(self, node: Node, device: str = "cpu", wants_gpu: bool = False) -> None:
        self._node, self.device = node, device
        self._wants_gpu = wants_gpu or device == "gpu"
        """Whether it, or anything that it comes from, was asked to be on a GPU."""

    def gpu(self) -> "DataNode":
        return DataNode(self._node, "gpu")

    def cpu(self) -> "DataNode":
        return DataNode(self._node, "cpu", self._wants_gpu)

    def __bool__(self) -> bool:
        return bool(self._node)

    def __getitem__(self, index: Any) -> Any:
        raise unsupported("indexing or unpacking a DataNode")

    def __repr__(self) -> str:
        return f"DataNode({self._node._call.operator.name}, device={self.device!r})"

    def _operated(self, name: str, operands: tuple[Any, ...]) -> Any:
        return _computed(name, OPERATORS[name], operands)


def _constant(array: Array, layout: str = "") -> DataNode:
    def lower() -> Lazy:
        return operand(array)._replace(layout=checked_layout(layout, array.ndim))

    with defining(on_host=True):
        return DataNode(Node(Call(Operator("constant", lower)), 0, UNKNOWN))


def _as_output(node: DataNode) -> Node:
    """Return a native node whose result is placed on the device that `node` asks for."""
    with defining(on_host=node.device == "cpu"):
        return Node(Call(Operator("output", operand), [node._node]), 0, UNKNOWN)


def _as_node(value: Any) -> DataNode:
    return value if isinstance(value, DataNode) else _constant(_values.as_array(value))


def _computed(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Return the node of an arithmetic operation. Python numbers stay scalars, which is faster."""
    beside_node = any(isinstance(x, DataNode) for x in operands)
    inputs = [x if beside_node and type(x) in (int, float) else _as_node(x) for x in operands]
    return _added(name, function, inputs, {})[0]


def _added(
    name: str,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    device: str | None = None,
    outputs: int = 1,
) -> list[DataNode]:
    """Call a native operator, and return its nodes.

    If it raises an error, return `outputs` nodes that raise it when the pipeline runs, as in DALI.
    """
    nodes = [x for x in (*inputs, *arguments.values()) if isinstance(x, DataNode)]
    on_gpu = device != "cpu" if device else any(x.device == "gpu" for x in nodes)
    try:
        with defining(on_host=not on_gpu):
            made = function(*map(_bare, inputs), **{k: _bare(x) for k, x in arguments.items()})
    except Refused:
        raise
    except OgiveError as error:
        call = Call(Operator(name, _raising(error)), [x._node for x in nodes])
        made = tuple(Node(call, index, UNKNOWN) for index in range(outputs))
    wants_gpu = any(x._wants_gpu for x in nodes)
    return [
        DataNode(x, "gpu" if on_gpu else "cpu", wants_gpu)
        for x in (made if isinstance(made, tuple) else [made])
    ]


def _bare(value: Any) -> Any:
    return value._node if isinstance(value, DataNode) else value


def _raising(error: OgiveError) -> Callable[..., Any]:
    def lower(*_: Any) -> Any:
        raise error.with_traceback(None)

    return lower
