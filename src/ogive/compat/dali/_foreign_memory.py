"""Copying to memory that the caller gives by its address."""

import ctypes
import os
import sys
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np

from ogive.compat.dali._errors import Refused
from ogive.core.dtypes import Array
from ogive.core.samples import Sample


def copy_to(pointer: Any, values: Sample) -> None:
    """Copy contiguous `values` to an address on their own device, and wait for the copy."""
    address = (pointer.value or 0) if isinstance(pointer, ctypes.c_void_p) else pointer
    if isinstance(address, bool) or not isinstance(address, Integral):
        raise Refused(
            f"copy_to_external: ptr is a {type(pointer).__name__}; give an address, "
            "as in ctypes.c_void_p(tensor.data_ptr())"
        )
    if not values.nbytes:  # An empty tensor's address may be null.
        return
    if not 0 < int(address) < sys.maxsize - values.nbytes:
        raise Refused(f"copy_to_external: ptr is {address}, which is not an address")
    if getattr(values, "is_cuda", False):
        _copy_on_gpu(int(address), values)
    else:
        _copy_on_host(int(address), np.asarray(values).reshape(-1).view(np.uint8))


def _copy_on_host(address: int, data: Array) -> None:
    for offset in (data.size - 1, 0):
        if not _stored(address + offset, data[offset].tobytes()):
            raise Refused(
                f"copy_to_external: the {data.size} bytes at {address:#x} are not writable host "
                "memory; the data is on the CPU, so give a CPU buffer of its size"
            )
    ctypes.memmove(address, data.ctypes.data, data.size)


def _stored(address: int, byte: bytes) -> bool:
    """Have the operating system store a byte. At a bad address it fails, where we would crash."""
    reading, writing = os.pipe()
    with open(reading, "rb", 0) as source, open(writing, "wb", 0) as sink:
        sink.write(byte)
        try:
            return source.readinto((ctypes.c_char * 1).from_address(address)) == 1
        except OSError:
            return False


def _copy_on_gpu(address: int, values: Any) -> None:
    torch = sys.modules["torch"]
    described = {"shape": (values.nbytes,), "typestr": "|u1", "data": (address, False)}
    memory = SimpleNamespace(__cuda_array_interface__=described | {"version": 2})
    try:
        target = torch.as_tensor(memory)
    except RuntimeError as error:
        raise Refused(
            f"copy_to_external: {address:#x} is not GPU memory; call as_cpu first, "
            f"or give a buffer on {values.device}"
        ) from error
    # Waiting on both sides orders the copy with the work on any stream that the caller uses.
    torch.cuda.synchronize(target.device)
    target.copy_(values.reshape(-1).view(torch.uint8))
    torch.cuda.synchronize(target.device)
