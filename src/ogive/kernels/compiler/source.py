"""The source of kernels: its syntax for the translator, and its digest for the cache."""

import ast
import hashlib
import linecache
from functools import cache
from pathlib import Path
from typing import Any

from ogive import core

PACKAGES = "ogive.core", "ogive.kernels", "ogive.kernels.compiler", "ogive.kernels.cpu"
"""A contract of import-linter keeps the kernels from importing anything outside these."""


class CompileError(SyntaxError):
    """A kernel contains something that the compiler does not support."""

    def __init__(self, reason: str, function: Any, line: int) -> None:
        path = function.__code__.co_filename
        super().__init__(reason, (path, line, None, linecache.getline(path, line)))


@cache
def files() -> list[Path]:
    """Return every file that one of ogive's own kernels can use. A zipped install has none."""
    root = Path(__file__).parents[3]
    return [
        path for name in PACKAGES for path in sorted(root.joinpath(*name.split(".")).glob("*.py"))
    ]


@cache
def digest() -> bytes:
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in files())).digest()


def is_current() -> bool:
    """Tell whether `digest` describes the running code: no file has changed since the import."""
    try:
        digest()
        return bool(files()) and all(path.stat().st_ctime < core.IMPORTED for path in files())
    except OSError:
        return False


def in_digest(function: Any) -> bool:
    """Tell whether `digest` covers a function, so that its machine code may be cached."""
    return function.__module__.rpartition(".")[0] in PACKAGES


def keep(function: Any) -> None:
    """Save the source of a function's file now, since the file may change before it is compiled."""
    linecache.checkcache(path := function.__code__.co_filename)
    vars(function)["kernel_source"] = linecache.getlines(path, function.__globals__)


@cache
def _definitions(text: str) -> dict[int, ast.FunctionDef]:
    """Return a module's functions by their first line, which is that of a decorator if any."""
    functions = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return {min([f.lineno, *(x.lineno for x in f.decorator_list)]): f for f in functions}


def syntax(function: Any) -> ast.FunctionDef:
    """Return the definition of a function whose source was kept."""
    code = function.__code__
    definition = _definitions("".join(function.kernel_source)).get(code.co_firstlineno)
    if definition is None or definition.name != code.co_name:
        reason = "a kernel's function needs a `def` at the top level of a source file"
        raise CompileError(reason, function, code.co_firstlineno)
    return definition
