"""Operators as functions, such as `fn.crop` and `fn.readers.file`."""

from ogive.compat.dali import _classes, _errors, _namespaces

__all__ = _namespaces.fill(__name__, _classes.function_of, lambda name, _: name)
__getattr__ = _errors.missing_from("fn")
