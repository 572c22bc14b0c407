"""The decorators `pipeline_def` and `do_not_convert`."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar

from ogive.compat.dali._errors import RefusedData
from ogive.compat.dali.pipeline._declared import DECLARING
from ogive.compat.dali.pipeline._pipeline import IGNORED, UNSUPPORTED, Pipeline, listed
from ogive.core.errors import ArgumentError
from ogive.fn._control_flow import with_conditionals

F = TypeVar("F", bound=Callable[..., Any])
_NAMED = inspect.signature(Pipeline).parameters.keys() - {"options"}
_OPTIONS = {*_NAMED, *DECLARING, *IGNORED, *UNSUPPORTED}


def pipeline_def(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Turn a function that returns outputs into one that returns their `Pipeline`.

    The options are those of `Pipeline`, and `enable_conditionals`, which lets `if`, `and`, `or` and
    `not` take a `DataNode`. Each may also be given in the call, where the function gets it too if
    it has a parameter of that name.
    """
    if function is None:
        return partial(pipeline_def, **options)
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def define(*arguments: Any, **given: Any) -> Pipeline:
        own = {k: x for k, x in given.items() if k in parameters or k not in _OPTIONS}
        # A function's own `output_dtype`, for example, need not describe all of its outputs.
        shared = given.keys() & _OPTIONS - (own.keys() & {"debug", *DECLARING})
        chosen = options | {name: given[name] for name in shared}
        graph = _conditional(function) if chosen.pop("enable_conditionals", False) else function
        with Pipeline(**chosen) as pipeline:
            if (outputs := graph(*arguments, **own)) is not None:
                pipeline.set_outputs(*listed(outputs))
        return pipeline

    return define


def _conditional(function: Callable[..., Any]) -> Callable[..., Any]:
    rewritten = with_conditionals(function)

    def graph(*arguments: Any, **named: Any) -> Any:
        try:
            return rewritten(*arguments, **named)
        except ArgumentError as error:
            raise RefusedData(str(error)) from error

    return graph


def do_not_convert(function: F) -> F:
    """Mark a function that `enable_conditionals` must call as it is written.

    The callbacks of `external_source` and `python_function` need no mark.
    """
    marked: Any = getattr(function, "__func__", function)  # A bound method takes no attributes.
    marked._do_not_convert = True
    return function
