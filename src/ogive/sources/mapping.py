"""Read-only memory maps of local files."""

import ctypes
import mmap
import os
import weakref
from ctypes import c_int, c_int64, c_size_t, c_void_p
from functools import cache

import numpy as np

from ogive.core.dtypes import Array

_FAILED = c_void_p(-1).value


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.mmap.argtypes = c_void_p, c_size_t, c_int, c_int, c_int, c_int64
    libc.mmap.restype = c_void_p
    libc.munmap.argtypes = c_void_p, c_size_t
    return libc


class _Mapping:
    """The base object of every view of a map, which is removed once the last view is gone."""

    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, True),
        }
        # A prefetching thread may still be reading it when the interpreter exits.
        weakref.finalize(self, _libc().munmap, address, size).atexit = False


def mapped(descriptor: int, size: int) -> Array | None:
    """Return the bytes of an open file without reading them, or None if it cannot be mapped.

    The file may then be closed. Python's `mmap` would keep a descriptor for each map, and a batch
    can have more files than a process may hold open.
    """
    if os.name != "posix":
        return None
    address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    return None if address == _FAILED else np.asarray(_Mapping(address, size))
