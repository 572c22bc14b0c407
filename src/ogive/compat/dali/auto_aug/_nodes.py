"""Teaching `ogive.fn.auto_aug` to work with DALI's nodes and constants."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ogive.compat.dali import _values
from ogive.compat.dali.data_node import DataNode, _added
from ogive.fn.auto_aug import _calls


@_calls.call.register(DataNode)
def _call(
    like: DataNode,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    on_host: bool = False,
) -> Any:
    named = {name: _values.native(value) for name, value in arguments.items()}
    device = "cpu" if on_host else like.device
    nodes = _added("auto_aug", function, inputs, named, device, named.get("rounds", 1))
    return nodes if len(nodes) > 1 else nodes[0]


for _kind in (_values.DALIInterpType, _values.ScalarConstant):
    _calls.plain.register(_kind, _values.native)
