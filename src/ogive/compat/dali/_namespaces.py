"""Filling `fn` and `ops`, and the modules inside them, from the catalog."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ogive.compat.dali._catalog import CATALOG, Entry
from ogive.compat.dali._errors import missing_from


def fill(name: str, make: Callable[[Entry], Any], spell: Callable[[str, Entry], str]) -> list[str]:
    """Put each operator in the module `name`, under its old names too. Return the names added."""
    root = sys.modules[name]
    vars(root)["__all__"] = []
    for entry in CATALOG:
        made = make(entry)
        for path in (*entry.difference.old_names.split(), entry.name):
            *groups, last = path.split(".")
            owner = root
            for group in groups:
                owner = submodule(owner, group)
            made.__name__ = made.__qualname__ = spell(last, entry)
            made.__module__ = owner.__name__
            made.__doc__ = f"See `ogive.fn`. The arguments are {', '.join(entry.arguments)}."
            _export(owner, made.__name__, made)
    return list(root.__all__)


def submodule(parent: ModuleType, name: str) -> ModuleType:
    """Return a module inside `parent`, creating it if need be."""
    path = f"{parent.__name__}.{name}"
    if name not in parent.__all__:
        module = sys.modules[path] = ModuleType(path)
        vars(module).update(__all__=[], __getattr__=missing_from(path.partition(".dali.")[2]))
        _export(parent, name, module)
    return sys.modules[path]


def _export(module: ModuleType, name: str, value: Any) -> None:
    module.__all__.append(name)
    setattr(module, name, value)
