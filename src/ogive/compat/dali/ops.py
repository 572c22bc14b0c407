"""Operators as classes, such as `ops.Crop` and `ops.readers.File`. They can be subclassed."""

from ogive.compat.dali import _catalog, _classes, _errors, _namespaces
from ogive.compat.dali._classes import Compose


def _class_name(name: str, entry: _catalog.Entry) -> str:
    """Spell a function's name as a class's. An old name keeps the capitals of the current one."""
    spelled, own = (x.title().replace("_", "") for x in (name, entry.name.split(".")[-1]))
    return spelled.replace(own, entry.difference.class_name or own)


__all__ = ["Compose"]
__all__ += _namespaces.fill(__name__, _classes.class_of, _class_name)
__getattr__ = _errors.missing_from("ops")
