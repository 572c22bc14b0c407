"""The operators that call the user's code, at the same time and on the same thread as DALI does."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ogive import fn
from ogive.compat.dali._errors import Refused, as_dali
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


def _called(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Refused(f"the function raised {type(error).__name__}: {error}") from error
