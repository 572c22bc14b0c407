"""Loops that inspect and read many files through Linux's C library, without the GIL.

Only `sources/filesystem.py` calls them. A loop says only what failed, and not why. Its caller then
takes the files one by one in Python, which finds the fault and words the error. Several threads may
run a loop that has a `counter`, from which each claims its next file.
"""

import stat
from typing import Any, NamedTuple

from llvmlite import ir

from ogive.core.dtypes import INT64, UINT16, UINT32, DType
from ogive.kernels.compiler import memory
from ogive.kernels.compiler.arithmetic import as_int, lift
from ogive.kernels.compiler.arrays import claim
from ogive.kernels.compiler.function import current
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline, primitive
from ogive.kernels.compiler.values import llvm_type
from ogive.kernels.cpu.annotations import Bytes, Ints

# Linux's `struct statx`, unlike `struct stat`, has the same layout on every processor.
_STATX_BYTES = 256
_MASK, _MODE, _SIZE = 0, 28, 40
_WANTED = 0x1 | 0x200
"""The mask that asks for a file's type and size."""
_WORKING_FOLDER, _TYPE_BITS = -100, 0o170000


class Library(NamedTuple):
    """The addresses of the C library's functions of these names."""

    statx: int
    open: int
    pread: int
    close: int


class Paths(NamedTuple):
    text: Bytes
    """The paths back to back, each ending in a zero byte."""
    starts: Ints


@primitive
def _call(address: int, *arguments: int) -> Any:
    """Call a C function of integers and pointers. Only the low half of a C `int` is defined."""
    builder, word = current().code.builder, llvm_type(INT64)
    # `open` is variadic. On Linux, any function of integers can be called as if it were too.
    kind = ir.FunctionType(word, [word], var_arg=True)
    function = builder.inttoptr(as_int(address).raw, kind.as_pointer())
    return lift(0).new(builder.call(function, [as_int(x).raw for x in arguments]))


@primitive
def _address(array: Any, at: int, written: int = 0) -> Any:
    """Return the address of an element, from which `written` elements will be written."""
    if not isinstance(written, int):
        current().written.add(array.origin)
    return memory.integer(array.address(at, written))


@primitive
def _on_stack(nbytes: int) -> Any:
    return current().code.buffer(nbytes)


@primitive
def _field(address: int, dtype: DType) -> Any:
    return memory.load(as_int(address), dtype).to(INT64)


@compiled_with(Passes.CLEAN_UP)
def find_sizes(c: Library, paths: Paths, sizes: Ints, counter: Ints, most: int) -> int:
    """Store the sizes of up to `most` files, and return whether all are regular files."""
    status = _on_stack(_STATX_BYTES)
    for _ in range(most):
        i = claim(counter)
        if i >= len(sizes):
            break
        path = _address(paths.text, paths.starts[i])
        if _call(c.statx, _WORKING_FOLDER, path, 0, _WANTED, status) & 0xFFFFFFFF:
            return False
        if _field(status + _MASK, UINT32) & _WANTED != _WANTED:
            return False
        if _field(status + _MODE, UINT16) & _TYPE_BITS != stat.S_IFREG:
            return False
        sizes[i] = _field(status + _SIZE, INT64)
    return True


@inline
def _read(c: Library, paths: Paths, i: int, flags: int, out: Bytes, start: int, stop: int) -> int:
    """Read file `i` into `out[start:stop]` until either ends. Return where it stopped, or -1."""
    descriptor = _call(c.open, _address(paths.text, paths.starts[i]), flags) & 0xFFFFFFFF
    if descriptor >= 1 << 31:  # It is negative.
        return -1
    at, count = start, 1
    while count > 0 and at < stop:
        count = _call(c.pread, descriptor, _address(out, at, stop - at), stop - at, at - start)
        at += count
    _call(c.close, descriptor)
    return at if count >= 0 else -1


@compiled_with(Passes.CLEAN_UP)
def read_files(
    c: Library, paths: Paths, flags: int, bounds: Ints, out: Bytes, counter: Ints, most: int
) -> int:
    """Fill `out[bounds[i]:bounds[i + 1]]` from the start of file `i`, for up to `most` files.

    Return whether all could be opened with `flags`, and were long enough.
    """
    for _ in range(most):
        i = claim(counter)
        if i >= len(paths.starts):
            break
        if _read(c, paths, i, flags, out, bounds[i], bounds[i + 1]) < bounds[i + 1]:
            return False
    return True


@compiled_with(Passes.CLEAN_UP)
def read_whole_files(c: Library, paths: Paths, flags: int, out: Bytes, ends: Ints) -> None:
    """Read files of unknown sizes back to back into `out`, and store where each one ends.

    A file gets no bytes if reading fails, or if it leaves `out` full and so may be longer.
    """
    at = 0
    for i in range(len(ends)):
        end = _read(c, paths, i, flags, out, at, len(out))
        if 0 <= end < len(out):
            at = end
        ends[i] = at
