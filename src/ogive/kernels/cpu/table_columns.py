"""Copying Arrow's columns one after another into a single array.

A call of NumPy for each column would hand the GIL to another thread each time, which costs more
than copying a column of some thousand values.
"""

from typing import Any

import numpy as np

from ogive.core.dtypes import UINT8
from ogive.kernels.compiler import memory
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arithmetic import as_int
from ogive.kernels.compiler.arrays import Dense, load, put, store
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline, primitive
from ogive.kernels.cpu.annotations import Bytes, IntTable

VALUES, VALIDITY, OFFSET, CONVERTED = range(4)
"""The fields of a column: the addresses of its buffers, the row at which it starts in them, and
whether it holds int64 that must become float64. The bitmap's address is 0 if it has no nulls."""
PADDING = _VECTOR = 32
"""How many bytes may be overwritten after the last flag."""
_REACH = 1 << 51
_ZERO = 0x4338000000000000
"""The bits of 2^52 + 2^51. An integer within `_REACH` that is added to them is added to that float
too. AVX2 has no instruction that converts 64-bit integers."""


@primitive
def _bytes_at(address: int, count: int) -> Any:
    return Dense(memory.pointer(as_int(address)), (as_int(count),), UINT8, -1)


@inline
def _copy(source: Bytes, out: Bytes) -> None:
    whole = len(source) & -_VECTOR
    for i in range(0, whole, _VECTOR):
        store(out, i, load(source, i, _VECTOR))
    for i in range(whole, len(source)):
        put(out, i, source[i])


@inline
def _convert_vector(source: Bytes, out: Bytes, at: int, nbytes: int) -> v.Vec:
    """Return lanes that are zero if their integers are within reach."""
    x = v.reinterpret(load(source, at, nbytes), np.int64)
    store(out, at, v.reinterpret(v.as_float(x + _ZERO) - 3.0 * _REACH, np.uint8))
    return (x + _REACH) & -2 * _REACH


@inline
def _convert(source: Bytes, out: Bytes) -> int:
    """Write int64 as float64, and return 0 if all are within reach."""
    whole, beyond = len(source) & -_VECTOR, v.splat(0, np.int64, _VECTOR // 8)
    for i in range(0, whole, _VECTOR):
        beyond |= _convert_vector(source, out, i, _VECTOR)
    found = v.bitmask(beyond != 0)
    for i in range(whole, len(source), 8):
        found |= v.lane(_convert_vector(source, out, i, 8), 0)
    return int(found)


@inline
def _flag_nulls(address: int, offset: int, rows: int, flags: Bytes) -> None:
    if address == 0:
        for i in range(0, rows, _VECTOR):
            store(flags, i, v.splat(0, np.uint8, _VECTOR))
        return
    bitmap, ones = _bytes_at(address, offset + rows + 7 >> 3), v.splat(1, np.uint8, 8)
    for i in range(0, rows, 8):
        at = offset + i >> 3
        valid = (bitmap[at] | bitmap[min(at + 1, len(bitmap) - 1)] << 8) >> (offset & 7)
        store(flags, i, v.where(v.from_bitmask(~valid & 0xFF, ones), ones, 0))


@compiled_with(Passes.UNROLL)
def join(columns: IntTable, rows: int, itemsize: int, out: Bytes, nulls: Bytes) -> int:
    """Fill `out`, and `nulls` unless it is empty. Return 0 if an integer is too large for that."""
    size = rows * itemsize
    for i in range(columns.shape[0]):
        source = _bytes_at(columns[i, VALUES] + columns[i, OFFSET] * itemsize, size)
        if columns[i, CONVERTED] == 0:
            _copy(source, out[i * size :])
        elif _convert(source, out[i * size :]) != 0:
            return 0
        if len(nulls):
            _flag_nulls(columns[i, VALIDITY], columns[i, OFFSET], rows, nulls[i * rows :])
    return 1
