"""The C function through which Python calls every fixed kernel. It is itself written as a kernel.

It checks each argument against the kernel's table of parameters, which `binding` builds, and copies
it into an array of 64-bit words. It then runs the kernel without the GIL.
"""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir

from ogive.core.dtypes import FLOAT64, INT32, INT64, UINT8, Array, DType
from ogive.kernels.compiler import cache as disk
from ogive.kernels.compiler import machine, memory
from ogive.kernels.compiler.arithmetic import as_int, lift
from ogive.kernels.compiler.arrays import Dense
from ogive.kernels.compiler.function import Unit, current, writing
from ogive.kernels.compiler.roles import inline, primitive
from ogive.kernels.compiler.translator import translate_call
from ogive.kernels.compiler.values import llvm_type
from ogive.kernels.compiler.vectors import reinterpret

MOST_WORDS, MOST_ROWS, MOST_RESULTS = 128, 256, 4

# The offsets of fields in Python's and NumPy's C structures. They are part of NumPy 2's ABI.
_HEAD = object.__basicsize__
_TYPE = _HEAD - 8
_DATA, _NDIM, _SHAPE, _STRIDES, _DESCR, _FLAGS = (_HEAD + 8 * i for i in (0, 1, 2, 3, 5, 6))
_KIND, _BYTE_ORDER, _ITEMSIZE = _HEAD + 8, _HEAD + 10, _HEAD + 24
CONTIGUOUS, WRITEABLE = 0x1, 0x400
_BOOLEAN, _UNSIGNED, _BIG_ENDIAN = b"bu>"


class Header(NamedTuple):
    """The words with which a kernel's table begins."""

    kernel: int
    fingerprint: int
    entry: int
    rows: int
    result_format: int
    """The bytes of a format for `Py_BuildValue`."""
    ndarray: int
    python_bool: int
    numpy_bool: int
    """These three are the addresses of classes."""
    fail: int
    """The address of a Python function that raises the error."""


class Row(NamedTuple):
    """The words that follow the header for each tuple and each leaf of the arguments, in order."""

    what: int
    parent: int
    index_in_parent: int
    size: int = 0
    """A tuple's length, or an array's number of axes."""
    element: int = 0
    """An array's `itemsize << 8 | ord(dtype.kind)`, or 0 for any dtype."""
    flags: int = 0
    """The NumPy flags that an array must have."""


_HEADER_BYTES, _ROW_BYTES = 8 * len(Header._fields), 8 * len(Row._fields)
_RESULT_FORMAT = 8 * Header._fields.index("result_format")
IS_TUPLE, IS_INT, IS_FLOAT, IS_BOOL, IS_DENSE, IS_STRIDED, IS_CALLEE = range(7)

# What each function of Python's C API returns, and for variadic ones their fixed parameters.
_API: dict[str, tuple[DType, int | None]] = {
    "PyCFunction_GetFunction": (INT64, None),
    "PyCFunction_GetSelf": (INT64, None),
    "PyErr_Clear": (INT64, None),
    "PyErr_Occurred": (INT64, None),
    "PyEval_RestoreThread": (INT64, None),
    "PyEval_SaveThread": (INT64, None),
    "PyFloat_AsDouble": (FLOAT64, None),
    "PyLong_AsLongLong": (INT64, None),
    "PyObject_CallFunction": (INT64, 2),
    "PyObject_IsTrue": (INT32, None),
    "PyTuple_GetItem": (INT64, None),
    "PyTuple_Size": (INT64, None),
    "PyType_IsSubtype": (INT32, None),
    "Py_BuildValue": (INT64, 1),
}


@primitive
def _python(name: str, *arguments: int) -> Any:
    """Call a function of the C API. Objects are passed as their addresses."""
    (dtype, fixed), builder = _API[name], current().code.builder
    kind = ir.FunctionType(
        llvm_type(dtype), [llvm_type(INT64)] * (fixed or len(arguments)), bool(fixed)
    )
    function = builder.module.globals.get(name) or ir.Function(builder.module, kind, name)
    result = lift(0).new(builder.call(function, [as_int(x).raw for x in arguments]), dtype)
    return result.to(INT64) if dtype is INT32 else result


@primitive
def _run(address: int, words: Any) -> Any:
    """Call the kernel at an address."""
    builder, kind = current().code.builder, ir.FunctionType(llvm_type(INT64), [llvm_type(INT64)])
    kernel = builder.inttoptr(as_int(address).raw, kind.as_pointer())
    return lift(0).new(builder.call(kernel, [memory.integer(words.data).raw]))


@primitive
def _peek(address: int, dtype: DType = INT64) -> Any:
    return memory.load(as_int(address), dtype).to(INT64)


@primitive
def _record(kind: Any, address: int) -> Any:
    return kind(*(_peek(address + 8 * i) for i in range(len(kind._fields))))


@primitive
def _stack(words: int) -> Any:
    """Return an array of int64 on the stack."""
    return Dense(memory.pointer(current().code.buffer(8 * words)), (lift(words),), INT64, 0)


@primitive
def _text(text: str) -> Any:
    return memory.integer(memory.read_only(current().code.builder, text.encode() + b"\0"))


@inline
def _table_address(owner: int) -> int:
    return int(_peek(_python("PyTuple_GetItem", owner, 0) + _DATA))


@inline
def _read_array(array: int, table: Header, row: Row, words: Array, end: int) -> int:
    """Append an array's words, and return their end; or return -1 if it does not suit its row."""
    if not _python("PyType_IsSubtype", _peek(array + _TYPE), table.ndarray):
        return -1
    ndim, descr = _peek(array + _NDIM, INT32), _peek(array + _DESCR)
    kind, itemsize = _peek(descr + _KIND, UINT8), _peek(descr + _ITEMSIZE)
    element = itemsize << 8 | (_UNSIGNED if kind == _BOOLEAN else kind)
    if (
        (ndim != row.size)
        | (row.element not in (0, element))
        | (_peek(descr + _BYTE_ORDER, UINT8) == _BIG_ENDIAN)
        | (~_peek(array + _FLAGS, INT32) & row.flags != 0)
    ):
        return -1
    words[end] = _peek(array + _DATA)
    # A contiguous array needs no strides, so the next argument overwrites them.
    for axis in range(ndim):
        words[end + 1 + axis] = _peek(_peek(array + _SHAPE) + 8 * axis)
        words[end + 1 + ndim + axis] = _peek(_peek(array + _STRIDES) + 8 * axis)
    words[end + 1 + 2 * ndim] = itemsize
    return int(end + 2 + 2 * ndim if row.what == IS_STRIDED else end + 1 + ndim)


@inline
def _read(item: int, table: Header, row: Row, words: Array, end: int) -> int:
    """Append an object's words, and return their end; or return -1 if it does not suit its row."""
    what = row.what
    if what == IS_TUPLE:
        return end if _python("PyTuple_Size", item) == row.size else -1
    if what == IS_INT:
        words[end] = _python("PyLong_AsLongLong", item)
        return -1 if words[end] == -1 and _python("PyErr_Occurred") else end + 1
    if what == IS_FLOAT:
        words[end] = reinterpret(_python("PyFloat_AsDouble", item), np.int64)
        return -1 if _python("PyErr_Occurred") else end + 1
    if what == IS_BOOL:
        if _peek(item + _TYPE) not in (table.python_bool, table.numpy_bool):
            return -1
        words[end] = _python("PyObject_IsTrue", item)
        return end + 1
    if what == IS_CALLEE:
        if _python("PyCFunction_GetFunction", item) != table.entry:
            return -1
        other = _record(Header, _table_address(_python("PyCFunction_GetSelf", item)))
        words[end], words[end + 1] = other.kernel, other.fingerprint
        return end + 2
    return _read_array(item, table, row, words, end)


@inline
def _enter(owner: int, arguments: int) -> int:
    """The C function behind every kernel. It returns a new object, or 0 with an error set."""
    address = _table_address(owner)
    table, words, items = _record(Header, address), _stack(MOST_WORDS + 8), _stack(MOST_ROWS)
    end = 0
    for i in range(table.rows):
        row, item = _record(Row, address + _HEADER_BYTES + i * _ROW_BYTES), arguments
        if i > 0:
            item = _python("PyTuple_GetItem", items[row.parent], row.index_in_parent)
        items[i], end = item, _read(item, table, row, words, end)
        if end < 0:
            _python("PyErr_Clear")
            return int(_python("PyObject_CallFunction", table.fail, _text("LLO"), 0, i, item))
    thread = _python("PyEval_SaveThread")
    message = _run(table.kernel, words)
    _python("PyEval_RestoreThread", thread)
    if message:
        return int(_python("PyObject_CallFunction", table.fail, _text("L"), message))
    results = words[0], words[1], words[2], words[3]
    return int(_python("Py_BuildValue", address + _RESULT_FORMAT, *results))


def object_code() -> bytes:
    """Compile the entry point for the current target."""
    unit = Unit("entry", checked=False)
    with writing(unit, "entry", arguments=2) as function:
        function.code.builder.ret(translate_call(_enter, function.code.arguments).raw)
    return machine.object_code(unit.module, machine.Passes.CLEAN_UP)


@cache
def library() -> machine.Library:
    for name in _API:  # LLVM would not find them in every way that Python can be linked.
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    return machine.Library(disk.cached("entry", object_code))
