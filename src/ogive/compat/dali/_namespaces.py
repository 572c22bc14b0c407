"""Filling `fn` and `ops`, and the modules inside them, from the catalog."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ogive.compat.dali._catalog import CATALOG, Entry
from ogive.compat.dali._errors import missing_from


def fill(name: str, make: Callable[[Entry], Any], spell: Callable[[str, Entry], str]) -> list[str]:
    """Put each operator in the module `name`, under its old name too. Return the names added."""
    root, title = sys.modules[name], name.rpartition(".")[2]
    exported: dict[str, list[str]] = {"": []}
    for entry in CATALOG:
        made = make(entry)
        for path in filter(None, (entry.difference.old_name, entry.name)):
            group, _, last = path.rpartition(".")
            if group not in exported:
                module = sys.modules[f"{name}.{group}"] = ModuleType(f"{name}.{group}")
                exported[group] = vars(module)["__all__"] = []
                vars(module)["__getattr__"] = missing_from(f"{title}.{group}")
                exported[""].append(group)
                setattr(root, group, module)
            owner = getattr(root, group) if group else root
            made.__name__ = made.__qualname__ = spell(last, entry)
            made.__module__ = owner.__name__
            made.__doc__ = f"See `ogive.fn`. The arguments are {', '.join(entry.arguments)}."
            exported[group].append(made.__name__)
            setattr(owner, made.__name__, made)
    return exported[""]
