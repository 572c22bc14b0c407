"""Operators as classes, such as `ops.Crop` and `ops.readers.File`. They can be subclassed."""

from ogive.compat.dali import _catalog, _classes, _errors, _namespaces
from ogive.compat.dali._classes import Compose


def _class_name(name: str, entry: _catalog.Entry) -> str:
    return entry.difference.class_name or name.title().replace("_", "")


__all__ = ["Compose"]
__all__ += _namespaces.fill(__name__, _classes.class_of, _class_name)
__getattr__ = _errors.missing_from("ops")
