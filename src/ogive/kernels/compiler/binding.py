"""Wrapping a compiled kernel as a built-in Python function, with the table that `entry` reads."""

import builtins
import ctypes
import reprlib
from collections.abc import Callable
from itertools import count
from typing import Any, NoReturn

import numpy as np

from ogive.core.dtypes import BOOL, UINT8
from ogive.kernels.compiler import entry
from ogive.kernels.compiler.arguments import ArrayType, Callee, fingerprint
from ogive.kernels.compiler.entry import Header, Row
from ogive.kernels.compiler.machine import Library
from ogive.kernels.compiler.trees import leaves

_SIMPLE = {
    int: (entry.IS_INT, "an integer that fits 64 bits"),
    float: (entry.IS_FLOAT, "a float"),
    bool: (entry.IS_BOOL, "a bool"),
    Callee: (entry.IS_CALLEE, "a kernel"),
}


class _MethodDef(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_VARARGS = 1
_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.POINTER(_MethodDef), ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def bound(name: str, library: Library, types: dict[str, Any], results: Any) -> Callable[..., Any]:
    """Return the kernel of a library as a function of parameters of these `types`.

    `results` is None, `int` or a tuple of `int`.
    """
    rows, needs = _rows(types, ctypes.string_at(library.address("written")))

    def fail(message: int, row: int = 0, given: Any = None) -> NoReturn:
        if not message:
            raise TypeError(f"kernel {name} needs {needs[row]}, not {_described(given)}")
        error, _, text = ctypes.string_at(message).decode().partition(": ")
        raise getattr(builtins, error)(text)

    number = 0 if results is None else len(list(leaves(results)))
    result_format = b"(%s)" % (b"L" * number) if isinstance(results, tuple) else b"L" * number
    parts = list(leaves(tuple(types.values())))
    strided = [kind.dtype for kind in parts if isinstance(kind, ArrayType) and kind.strided]
    header = Header(
        kernel=library.address("kernel"),
        fingerprint=fingerprint(tuple(parts), number, [x.itemsize if x else 0 for x in strided]),
        entry=entry.library().address("entry"),
        rows=len(rows),
        result_format=int.from_bytes(result_format, "little"),
        ndarray=id(np.ndarray),
        python_bool=id(bool),
        numpy_bool=id(np.bool_),
        fail=id(fail),
    )
    table = np.array([*header, *leaves(tuple(rows))], np.int64)
    method = _MethodDef(name.encode(), header.entry, _METH_VARARGS, None)
    # The entry point finds the table first in this tuple. The rest is there to be kept alive.
    function: Callable[..., Any] = _new_function(method, (table, method, fail, library), None)
    return function


def _rows(types: dict[str, Any], written: bytes) -> tuple[list[Row], list[str]]:
    """Return the rows of a kernel's table, and for error messages what each row requires."""
    rows, needs = [Row(entry.IS_TUPLE, 0, 0, len(types))], [f"{len(types)} arguments"]
    positions = count()

    def add(name: str, kind: Any, parent: int, index: int) -> None:
        if isinstance(kind, tuple):
            rows.append(Row(entry.IS_TUPLE, parent, index, len(kind)))
            needs.append(f"a tuple of {len(kind)} as {name}")
            own = len(rows) - 1
            for i, field in enumerate(type(kind)._fields):  # type: ignore[attr-defined]
                add(f"{name}.{field}", kind[i], own, i)
            return
        writes = written[next(positions)] == ord("1")
        if isinstance(kind, ArrayType):
            row, need = _array_row(kind, writes)
            rows.append(row._replace(parent=parent, index_in_parent=index))
        else:
            what, need = _SIMPLE[kind]
            rows.append(Row(what, parent, index))
        needs.append(f"{need} as {name}")

    for index, (name, kind) in enumerate(types.items()):
        add(name, kind, 0, index)
    assert len(rows) <= entry.MOST_ROWS
    return rows, needs


def _array_row(kind: ArrayType, writes: bool) -> tuple[Row, str]:
    stored = kind.dtype and (UINT8 if kind.dtype is BOOL else kind.dtype).storage
    row = Row(
        entry.IS_STRIDED if kind.strided else entry.IS_DENSE,
        parent=0,
        index_in_parent=0,
        size=kind.ndim,
        element=0 if stored is None else stored.itemsize << 8 | ord(stored.kind),
        flags=entry.CONTIGUOUS * (not kind.strided) | entry.WRITEABLE * writes,
    )
    adjectives = "writable " * writes + "contiguous " * (not kind.strided)
    dtype = kind.dtype.storage if kind.dtype else "any dtype in native byte order"
    return row, f"a {adjectives}{kind.ndim}-D array of {dtype}"


def _described(given: Any) -> str:
    if isinstance(given, tuple):
        return f"a tuple of {len(given)}"
    if not isinstance(given, np.ndarray):
        return reprlib.repr(given)
    adjectives = "read-only " * (not given.flags.writeable)
    adjectives += "strided " * (not given.flags.c_contiguous)
    return f"a {adjectives}{given.ndim}-D array of {given.dtype}"
