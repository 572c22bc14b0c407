"""The `pipeline_def` decorator."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, overload

from ogive.core import checks
from ogive.core.errors import ArgumentTypeError, named
from ogive.fn._control_flow import with_conditionals
from ogive.graph.node import defining
from ogive.pipeline.pipeline import Pipeline

_OPTIONS = frozenset(inspect.signature(Pipeline).parameters) - {"outputs"} | {"enable_conditionals"}


@overload
def pipeline_def(function: Callable[..., Any], /, **options: Any) -> Callable[..., Pipeline]: ...
@overload
def pipeline_def(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Pipeline]]: ...
def pipeline_def(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turn a function that defines a graph of operators into a factory for its `Pipeline`.

    Use it as a decorator, with or without options. Each option can also be given when the factory
    is called. The decorated function then receives it too, if it has a parameter of that name.

    Args:
        function: Calls operators of `ogive.fn`, and returns one of their outputs or a tuple or
            dict of them.
        **options: The keyword arguments of `Pipeline`. `batch_size` is required, here or in the
            call, unless a reader has a `batch_sampler`. With `enable_conditionals=True`, `if`,
            `and`, `or` and `not` take an operator's output and decide for each sample, in
            `function` and in the functions that it calls.

    Returns:
        A function that takes the arguments of `function` and returns a `Pipeline`.

    Examples:
        >>> from ogive import fn
        >>> @pipeline_def(batch_size=2)
        ... def doubled(numbers):
        ...     return fn.external_source(numbers, batch=False) * 2
        >>> [batch.numpy().tolist() for (batch,) in doubled([1, 2, 3])]
        [[2, 4], [6]]
    """
    for unknown in options.keys() - _OPTIONS:
        raise ArgumentTypeError(
            f"pipeline_def: there is no option {unknown!r}; it takes {', '.join(sorted(_OPTIONS))}"
        )
    if function is None:
        return partial(pipeline_def, **options)
    if not callable(function):
        raise ArgumentTypeError("pipeline_def: options go by name, as in batch_size=64")
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def build(*arguments: Any, **given: Any) -> Pipeline:
        chosen = options | {name: given[name] for name in given.keys() & _OPTIONS}
        own = {k: value for k, value in given.items() if k in parameters or k not in _OPTIONS}
        with named("pipeline_def"):
            rewrite = checks.flag("enable_conditionals", chosen.pop("enable_conditionals", False))
            define = with_conditionals(function) if rewrite else function
        with defining():
            outputs = define(*arguments, **own)
        return Pipeline(outputs, **chosen)

    return build
