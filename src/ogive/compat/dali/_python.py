"""The operators that call the user's code, at the same time and on the same thread as DALI does."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ogive import fn
from ogive.compat.dali._errors import Refused, as_dali
from ogive.core.samples import to_torch
from ogive.fn._arguments import switch
from ogive.fn._users_code import split
from ogive.graph.run import current


def external_source(source: Any = None, num_outputs: int | None = None, **arguments: Any) -> Any:
    if source is None:
        arguments = {"name": ""} | arguments | {"batch": True}
    elif arguments.get("cycle") in (None, False, "no"):
        source = source() if inspect.isgeneratorfunction(source) else source
        if isinstance(source, Iterable) and not isinstance(source, str | bytes | dict):
            iterator = iter(source)
            source = lambda: next(iterator)  # noqa: E731
    with as_dali():  # As in DALI, these errors are raised now and not deferred to `run`.
        nodes = fn.external_source(source, num_outputs, **arguments)
    feed = (nodes if num_outputs is None else nodes[0])._call.operator
    feed.on_caller = feed.seeds_differ = True
    return nodes


def python_function(*inputs: Any, function: Any = None, **arguments: Any) -> Any:
    count = arguments.get("num_outputs", 1)
    at_once = switch("batch_processing", arguments.pop("batch_processing", False))

    if count == 0:  # A native operator has an output, so it is given one that nothing reads.
        arguments["num_outputs"] = 1

    def of_batch(*batches: Sequence[Any]) -> Any:
        size = current().size
        calls = [batches] if at_once else ([x[i] for x in batches] for i in range(size))
        results = [_called(function, *given) for given in calls]
        if count == 0:
            if any(result is not None for result in results):
                raise Refused("the function returned something, but num_outputs is 0")
            return [0] * size
        if at_once:
            return results[0]
        rows = [split(result, count, "function") for result in results]
        return tuple(map(list, zip(*rows, strict=True)))

    wrapped = of_batch if callable(function) else function
    return fn.python_function(*inputs, function=wrapped, batch_processing=True, **arguments)


def dl_tensor_python_function(*inputs: Any, function: Any = None, **arguments: Any) -> Any:
    wrapped = _converting(function, lambda x: x.__dlpack__(), _from_capsule)
    return python_function(*inputs, function=wrapped, **arguments)


def torch_python_function(*inputs: Any, function: Any = None, **arguments: Any) -> Any:
    wrapped = _converting(function, to_torch, lambda x: x)  # Operators take tensors as they are.
    return python_function(*inputs, function=wrapped, **arguments)


def _converting(function: Any, before: Callable[[Any], Any], after: Callable[[Any], Any]) -> Any:
    """Wrap a function so that each sample is converted on its way in, and on its way out."""

    def each(convert: Callable[[Any], Any], value: Any) -> Any:
        if isinstance(value, list | tuple):
            converted = [each(convert, x) for x in value]
            return tuple(converted) if isinstance(value, tuple) else converted
        return convert(value)

    if not callable(function):
        return function  # `python_function` refuses it.
    return lambda *given: each(after, function(*each(before, given)))


def _from_capsule(value: Any) -> Any:
    """Return the array in a DLPack capsule, which NumPy takes only from an object's method."""
    if type(value).__name__ != "PyCapsule":
        return value
    holder = SimpleNamespace(__dlpack__=lambda **_: value, __dlpack_device__=lambda: (1, 0))
    return np.from_dlpack(holder)


def _called(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Refused(f"the function raised {type(error).__name__}: {error}") from error
