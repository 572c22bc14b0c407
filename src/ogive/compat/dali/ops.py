"""Operators as classes, such as `ops.Crop` and `ops.readers.File`."""

from typing import Any as _Any

from ogive.compat.dali import _catalog, _errors, _namespaces


class _Operator:
    """An operator with stored arguments.

    Each call adds it to the graph, with inputs and more arguments.
    """

    _entry: _catalog.Entry

    def __init__(self, *leading: _Any, **arguments: _Any) -> None:
        self._arguments = self._entry.checked(self._entry.by_name(leading, arguments))

    @property
    def device(self) -> str:
        return str(self._arguments.get("device", "cpu"))

    def __call__(self, *inputs: _Any, **arguments: _Any) -> _Any:
        return self._entry(inputs, self._arguments | self._entry.checked(arguments))


def _class(entry: _catalog.Entry) -> type:
    return type(entry.name, (_Operator,), {"_entry": entry})


def _class_name(name: str, entry: _catalog.Entry) -> str:
    return entry.difference.class_name or name.title().replace("_", "")


__all__ = _namespaces.fill(__name__, _class, _class_name)
__getattr__ = _errors.missing_from("ops")
