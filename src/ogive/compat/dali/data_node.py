"""`DataNode`, and building a graph so that errors are raised when DALI would raise them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from ogive.compat.dali import _values
from ogive.compat.dali._errors import Refused, missing_from
from ogive.core.batch import checked_layout
from ogive.core.dtypes import Array
from ogive.core.errors import OgiveError
from ogive.fn._arithmetic import OPERATORS
from ogive.fn._branch_values import NodeWrapper
from ogive.fn._indexing import subscript
from ogive.fn._operands import operand
from ogive.fn._properties import get_property
from ogive.fn._shapes import shapes
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, Call, Node, Operator, defining

__all__ = ["DataNode"]

_MISSING = frozenset({"dtype", "index", "layout", "name", "ndim", "source"})


class DataNode(NodeWrapper):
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

    def __getitem__(self, index: Any) -> "DataNode":
        """Index or slice each sample. Any number in the index may be a `DataNode`."""
        nodes: list[DataNode] = []

        def native(item: Any) -> Any:
            if isinstance(item, slice):
                return slice(native(item.start), native(item.stop), native(item.step))
            if isinstance(item, DataNode):
                nodes.append(item)
            return _bare(_values.native(item))

        # DALI reads None as a whole axis, where NumPy adds one.
        given = index if isinstance(index, tuple) else [index]
        items = tuple(slice(None) if item is None else native(item) for item in given)
        inputs = [self, *nodes]
        return _added("subscript", lambda x, *_: subscript(x, items), inputs, {}, self.device)[0]

    def __iter__(self) -> NoReturn:
        self._node.__iter__()

    def shape(self, *, dtype: Any = None, device: str = "cpu") -> "DataNode":
        """Return the shape of each sample, as int64 unless `dtype` says otherwise."""
        if device not in ("cpu", "gpu"):
            raise Refused(f"shape: device is cpu or gpu, not {device!r}")
        dtype = _values.native(dtype) or "int64"
        return _added("shapes", shapes, [self], {"dtype": dtype}, device)[0]

    def property(self, key: str, *, device: str = "cpu") -> "DataNode":
        """Return each sample's "source_info" or "layout", as the bytes of a string."""
        if device not in ("cpu", "gpu"):
            raise Refused(f"property: device is cpu or gpu, not {device!r}")
        return _added("get_property", get_property, [self], {"key": key}, device)[0]

    def source_info(self, *, device: str = "cpu") -> "DataNode":
        """Return the name of the file that each sample came from, as bytes."""
        return self.property("source_info", device=device)

    def __getattr__(self, name: str) -> Any:
        if name in _MISSING:
            return missing_from("DataNode")(name)
        return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        return f"DataNode({self._node._call.operator.name}, device={self.device!r})"

    def _operated(self, name: str, operands: tuple[Any, ...]) -> Any:
        return _computed(name, OPERATORS[name], operands)

    def _applied(self, name: str, function: Callable[..., Node], inputs: Sequence[Any]) -> Any:
        kept = DataNode, bool, int, float
        inputs = [int(x) if isinstance(x, _values.DALIInterpType) else x for x in inputs]
        inputs = [x if isinstance(x, kept) else _values.as_array(x) for x in inputs]
        return _added(name, function, inputs, {})[0]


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
