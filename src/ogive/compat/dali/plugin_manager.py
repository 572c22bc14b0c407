"""Operators that were compiled for DALI cannot be loaded. These names import, and refuse a call."""

from typing import Any, NoReturn

from ogive.compat.dali import _errors

__all__ = ["load_directory", "load_library"]
__getattr__ = _errors.missing_from("plugin_manager")


def load_library(*arguments: Any, **named: Any) -> NoReturn:
    """Raise `NotImplementedError`."""
    raise _errors.unsupported("plugin_manager.load_library")


def load_directory(*arguments: Any, **named: Any) -> NoReturn:
    """Raise `NotImplementedError`."""
    raise _errors.unsupported("plugin_manager.load_directory")
