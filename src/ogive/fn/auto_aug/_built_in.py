"""`BuiltIn`, the function of an augmentation that belongs to one of the families."""

import inspect
from collections.abc import Callable, Mapping
from functools import update_wrapper
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data
from ogive.fn.auto_aug import _calls
from ogive.fn.auto_aug._families import Effect, Effects, apply_chosen
from ogive.graph.node import operator
from ogive.graph.run import current

_LARGEST = np.float64(1e15)
"""Below this, no product of a parameter overflows float32."""
_DATA = inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class BuiltIn:
    """A function of the data and a parameter, made from a function that describes its `Effect`.

    A policy asks for the effects of all magnitudes in advance, and does not call it.
    """

    def __init__(self, describe: Callable[..., Effect], size: int) -> None:
        update_wrapper(self, describe)
        self._describe, self._size = describe, size
        self.__signature__ = inspect.Signature(
            [_DATA, *inspect.signature(describe).parameters.values()]
        )

    def __call__(self, *inputs: Any, **arguments: Any) -> Data:
        given = self.__signature__.bind(*inputs, **arguments).arguments
        (_, data), (_, parameter), *rest = given.items()
        shape = _calls.joined_shape(data, given.get("shape"))
        named = {"op": self, "options": constants(dict(rest)), "shape": shape}
        return _calls.call(data, _applied, [data], named | {"parameter": parameter})

    def effect(self, parameters: Array, options: Mapping[str, Any]) -> Effect:
        """Return the effect of each of `parameters`."""
        if self._size and np.prod(parameters.shape[1:]) != self._size:
            raise ArgumentError(
                f"the parameter of {self._describe.__name__.strip('_')} must be {self._size} "
                f"number{'s' * (self._size > 1)}, not of shape {parameters.shape[1:]}"
            )
        if (wrong := parameters[~(np.abs(parameters) < _LARGEST)]).size:
            raise ArgumentError(f"the parameter must be finite and below 1e15, not {wrong[0]}")
        rows = parameters.astype(np.float32).reshape(len(parameters), max(self._size, 1))
        return self._describe(rows, **options)


def constants(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that an effect depends on. The shape is only read when it is applied."""
    return {k: None if k == "shape" else _calls.plain(value) for k, value in options.items()}


@operator("auto_aug", data=1)
def _applied(data: Data, /, *, op: BuiltIn, parameter: Any, options: Any, shape: Any) -> Data:
    size = op._size
    rows = read.rows("the parameter", parameter, [size]) if size else np.zeros(1)
    effects = Effects([op.effect(rows, options)])
    return apply_chosen(data, effects, np.arange(current().size) % max(len(rows), 1), shape)
