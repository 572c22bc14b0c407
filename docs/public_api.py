"""A Griffe extension that prepares ogive's docstrings for the API reference.

Griffe reads the source without running it. That keeps signatures as they were written, but misses
the public names that are created on import, such as `fn.math.sqrt` and `compat.dali.ops.Crop`.
"""

import inspect
import re
from contextlib import suppress
from importlib import import_module
from types import ModuleType
from typing import Any

import griffe

# A doctest runs from a prompt to the next blank line.
DOCTEST = re.compile(r"^( *)>>> .*(?:\n *\S.*)*", re.MULTILINE)


class PublicApi(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Put each doctest in a code block, since Markdown reads `>>>` as a quotation."""
        if obj.docstring:
            obj.docstring.value = DOCTEST.sub(r"\1```pycon\n\g<0>\n\1```", obj.docstring.value)

    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Leave out special methods, such as `__repr__`, that have no docstring."""
        if (new := cls.members.get("__new__")) and "__init__" not in cls.members:
            # Griffe looks for a class's arguments only in `__init__`.
            cls.set_member("__init__", griffe.Function("__init__", parameters=new.parameters))
        for name, member in list(cls.members.items()):
            if member.is_special and name != "__init__" and not member.docstring:
                cls.del_member(name)

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_: Any) -> None:
        """Leave out a value that is computed with private names."""
        if re.search(r"(?<!\w)_[A-Za-z]", str(attr.value)):
            attr.value = None

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """Keep the names of constants, and the underscores of private types, out of signatures."""
        for parameter in func.parameters:
            default = parameter.default
            if isinstance(default, griffe.ExprName) and default.name.isupper():
                with suppress(KeyError):  # The constant belongs to another package.
                    value = func.modules_collection[default.canonical_path].value
                    parameter.default = value if isinstance(value, str) else "..."
        for annotation in func.returns, *(parameter.annotation for parameter in func.parameters):
            for part in annotation.iterate() if isinstance(annotation, griffe.Expr) else ():
                if isinstance(part, griffe.ExprName):
                    part.name = part.name.lstrip("_")

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        if pkg.name == "ogive":
            add_declared_fields(pkg["stats.result.Stats"])
            add_runtime_names(pkg["fn"])
            add_runtime_names(pkg["compat.dali"])


def add_declared_fields(stats: griffe.Class) -> None:
    """Add the fields that `Stats` gets from the declarations of statistics."""
    for field in import_module("ogive.stats.statistics").FIELDS:
        if field.name not in stats.members:
            attribute = griffe.Attribute(field.name, docstring=griffe.Docstring(field.doc))
            stats.set_member(field.name, attribute)


def add_runtime_names(module: griffe.Module) -> None:
    """Add the names in the imported module's `__all__` that its source does not define."""
    imported = import_module(module.path)
    module.exports = list(imported.__all__)
    for name in imported.__all__:
        value, known = getattr(imported, name), module.members.get(name)
        if known is None or (not known.is_alias and known.is_attribute and callable(value)):
            module.set_member(name, describe(name, value))
        if isinstance(value, ModuleType):
            add_runtime_names(module.members[name])


def describe(name: str, value: object) -> griffe.Object:
    if isinstance(value, ModuleType):
        return griffe.Module(name)
    if not callable(value):
        return griffe.Attribute(name, value=str(value))
    docstring = griffe.Docstring(inspect.getdoc(value) or "")
    if isinstance(value, type):
        return griffe.Class(name, docstring=docstring)
    parameters = [
        griffe.Parameter(x.name, kind=griffe.ParameterKind[x.kind.name.lower()])
        for x in inspect.signature(value).parameters.values()
    ]
    return griffe.Function(name, parameters=griffe.Parameters(*parameters), docstring=docstring)
