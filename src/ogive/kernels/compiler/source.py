"""The source of kernels: its syntax for the translator, and its digest for the cache."""

import ast
import hashlib
import linecache
from functools import cache
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[2]
FOLDERS = "core", "kernels", "kernels/compiler", "kernels/cpu"
"""A contract of import-linter keeps the kernels from importing anything outside these."""

# They are read as the kernels are imported. If they were read later, an upgrade under a running
# process would mix two versions, and the cache would keep the mixture.
_FILES = {
    str(path): path.read_bytes()
    for folder in FOLDERS
    for path in sorted((_PACKAGE / folder).glob("*.py"))
}


class CompileError(SyntaxError):
    """A kernel contains something that the compiler does not support."""

    def __init__(self, reason: str, function: Any, line: int) -> None:
        path = function.__code__.co_filename
        super().__init__(reason, (path, line, None, linecache.getline(path, line)))


@cache
def digest() -> bytes:
    """Return a digest of every file that one of ogive's own kernels can use."""
    return hashlib.sha256(b"\0".join(_FILES.values())).digest()


def in_digest(function: Any) -> bool:
    """Tell whether `digest` covers a function, so that its machine code may be cached."""
    return function.__globals__.get("__file__") in _FILES


@cache
def _definitions(text: str | bytes) -> dict[int, ast.FunctionDef]:
    """Return a module's functions by their first line, which is that of a decorator if any."""
    functions = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef))
    return {min([f.lineno, *(x.lineno for x in f.decorator_list)]): f for f in functions}


def syntax(function: Any) -> ast.FunctionDef:
    """Return the definition of a function."""
    code, scope = function.__code__, function.__globals__
    text = _FILES.get(scope.get("__file__")) or "".join(linecache.getlines(code.co_filename, scope))
    definition = _definitions(text).get(code.co_firstlineno)
    if definition is None or definition.name != code.co_name:
        reason = "a kernel's function needs a `def` at the top level of a source file"
        raise CompileError(reason, function, code.co_firstlineno)
    return definition
