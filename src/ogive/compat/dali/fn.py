"""Operators as functions, such as `fn.crop` and `fn.readers.file`."""

from collections.abc import Callable as _Callable
from typing import Any as _Any

from ogive.compat.dali import _catalog, _errors, _namespaces


def _function(entry: _catalog.Entry) -> _Callable[..., _Any]:
    return lambda *inputs, **arguments: entry(inputs, arguments)


__all__ = _namespaces.fill(__name__, _function, lambda name, _: name)
__getattr__ = _errors.missing_from("fn")
