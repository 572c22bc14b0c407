"""The supported operators, which are those of `ogive.fn`, as DALI programs call them."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ogive import fn
from ogive.compat.dali import _conversions, _reader, _values
from ogive.compat.dali._boxes import ssd_random_crop
from ogive.compat.dali._decoders import CROPPING
from ogive.compat.dali._differences import DIFFERENCES, Difference
from ogive.compat.dali._errors import Refused, unsupported
from ogive.compat.dali._video import RESIZING
from ogive.compat.dali.data_node import DataNode, _added, _as_node
from ogive.compat.dali.pipeline import Pipeline

HINTS = ("bytes_per_sample_hint", "name", "preserve", "seed")
"""Every operator accepts these, and ignores those that it has no use for."""
_NOT_OFFERED = ("auto_aug", "math", "newaxis", "readers.dataset", "readers.parquet")
"""The names in `ogive.fn` that DALI keeps outside its `fn`, and ogive's own readers."""
_SAMPLERS = ("sampler", "batch_sampler")
"""The arguments of ogive's readers that need epochs, which DALI's endless readers lack."""


class Entry:
    """One operator, as DALI programs call it."""

    def __init__(self, name: str, native: Callable[..., Any]) -> None:
        self.name, self.native = name, native
        self.difference = difference = DIFFERENCES.get(name, Difference())
        self.ignored = difference.ignored.split()
        self.arguments = {
            x.name: _conversions.conversion(name, x)
            for x in inspect.signature(native).parameters.values()
            if x.kind in (x.KEYWORD_ONLY, x.POSITIONAL_OR_KEYWORD)
            and x.name not in (*self.ignored, *difference.hidden.split(), *_SAMPLERS)
        }
        """The function that converts a constant for each argument, as DALI does."""
        self.renamed = dict(difference.renamed)
        if "dtype" in self.arguments:
            self.renamed["output_dtype"] = "dtype"

    def checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return `device` and the arguments that have an effect, with deprecated names replaced."""
        kept: dict[str, Any] = {}
        for spelling, value in given.items():
            name = self.renamed.get(spelling, spelling)
            if value is None:
                continue
            if name in kept:
                raise Refused(f"{self.name}: give {name} or its deprecated name, not both")
            if name in (*self.arguments, "device", "preserve"):
                kept[name] = value
            elif name not in (*self.ignored, *HINTS):
                raise unsupported(f"the argument {name!r} of {self.name}")
        if kept.get("device", "cpu") not in ("cpu", "gpu", "mixed"):
            raise Refused(f"{self.name}: device is cpu, gpu or mixed, not {kept['device']!r}")
        return kept

    def by_name(self, leading: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Return all arguments by name, including those that were given by position."""
        names = self.difference.leading or ("device",)
        if len(leading) > len(names) or given.keys() & names[: len(leading)]:
            raise Refused(f"{self.name}: give each argument once, and by name")
        return {**dict(zip(names, leading, strict=False)), **given}

    def _outputs(self, arguments: Mapping[str, Any]) -> tuple[list[str] | None, int]:
        """Return the keys of the outputs, if they have any, and their number."""
        declared = self.difference.outputs
        found = declared(arguments) if callable(declared) else declared
        return (found, len(found)) if isinstance(found, list) else (None, found)

    def __call__(self, inputs: Sequence[Any], given: Mapping[str, Any]) -> Any:
        if self.name == "external_source":  # It has no inputs.
            inputs, given = (), self.by_name(inputs, given)
        if sizes := {len(x) for x in inputs if _is_set(x)}:
            if len(sizes) > 1:
                raise Refused(f"{self.name}: lists of inputs must be equally long")
            return [
                self([x[i] if _is_set(x) else x for x in inputs], given) for i in range(max(sizes))
            ]
        arguments = dict(self.difference.defaults)
        for name, value in self.checked(given).items():
            if name not in ("source", "device", "preserve"):
                value = self.arguments[name](_values.native(value))
            if value is not None and not (name == "seed" and isinstance(value, int) and value < 0):
                arguments[name] = value
        device, count = arguments.pop("device", None), arguments.get("num_outputs")
        # A user's function may have effects, so DALI always calls it.
        calls_user = self.native is fn.python_function
        preserve = arguments.pop("preserve", False) or calls_user
        keys, outputs = self._outputs(arguments)
        function = self.difference.function or self.native
        if "readers." in self.name:
            function = partial(_reader.endless, self.name, function, outputs)
        function = self.difference.wrapper(function)
        nodes = _added(
            self.name,
            function,
            [_as_node(x) for x in inputs],
            arguments,
            device,
            count if isinstance(count, int) and count > 0 else max(outputs, 1),
        )
        if preserve and (pipeline := Pipeline.current()):
            pipeline.add_sink(nodes[0])
        if keys is not None:
            return dict(zip(keys, nodes, strict=True))
        if calls_user and count == 0:
            return []
        listed = len(nodes) > 1 or (self.name == "external_source" and count is not None)
        return nodes if listed else nodes[0]


def _is_set(value: Any) -> bool:
    """Whether an input is a list of nodes, to each of which the operator is applied."""
    return isinstance(value, list | tuple) and any(isinstance(x, DataNode) for x in value)


def _native(module: ModuleType, prefix: str = "") -> Iterator[tuple[str, Callable[..., Any]]]:
    for name in module.__all__:
        if prefix + name in _NOT_OFFERED:
            continue
        if isinstance(found := getattr(module, name), ModuleType):
            yield from _native(found, f"{prefix}{name}.")
        else:
            yield prefix + name, found


_ONLY_IN_DALI: dict[str, Callable[..., Any]] = {
    "dl_tensor_python_function": fn.python_function,
    "ssd_random_crop": ssd_random_crop,
}
_OPERATORS = dict(_native(fn)) | CROPPING | RESIZING | _ONLY_IN_DALI
CATALOG = [Entry(*pair) for pair in sorted(_OPERATORS.items())]
