"""Elementwise functions: all those of `ogive.fn.math`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from ogive.compat.dali import _errors
from ogive.compat.dali.data_node import _computed
from ogive.fn import math as _native


def _function(name: str) -> _Callable[..., _Any]:
    native = getattr(_native, name)

    def function(*operands: _Any) -> _Any:
        return _computed(f"math.{name}", native, operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = native.__doc__
    return function


__all__ = list(_native.__all__)
globals().update({name: _function(name) for name in __all__})
__getattr__ = _errors.missing_from("math")
