"""Compiling a Triton kernel once for each set of constants, and launching it.

Triton's own launcher recompiles for every integer that is 1, a multiple of 16 or wider than 32
bits, and takes longer than a small kernel runs. Here an integer is always an int64 and a float a
float32. A tensor argument must be ogive's own allocation, which is aligned to 16 bytes; the user's
memory is passed by address.
"""

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from triton.compiler import ASTSource

from ogive.core.devices import upload
from ogive.core.dtypes import Array

_POINTERS = {
    torch.uint8: "*u8",
    torch.int16: "*i16",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.float32: "*fp32",
    torch.float64: "*fp64",
}
_MOST_CACHED_BYTES = 1 << 14
_NUMBERS = {int: "i64", float: "fp32"}


class Version(NamedTuple):
    """All that the compiled code of a kernel depends on."""

    types: tuple[str, ...]
    constants: tuple[tuple[str, Any], ...]
    warps: int


class Kernel:
    """A decorator for a kernel whose `tl.constexpr` parameters come after its other parameters."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = triton.jit(function)
        self.module, self.name = function.__module__, function.__name__
        self._loaded: dict[tuple[Version, int], Any] = {}

    def __call__(
        self, device: Any, programs: int, *arguments: Any, warps: int = 4, **constants: Any
    ) -> None:
        """Queue a grid of `programs` programs on the device's current stream."""
        if programs:
            types = tuple([_NUMBERS.get(type(x)) or _POINTERS[x.dtype] for x in arguments])
            self.run(Version(types, tuple(constants.items()), warps), device, programs, arguments)

    def run(self, version: Version, device: Any, programs: int, arguments: tuple[Any, ...]) -> None:
        if device.type == "cpu":
            self.function[(programs,)](*arguments, **dict(version.constants))
        elif device.index != torch.cuda.current_device():
            with torch.cuda.device(device):
                self.run(version, device, programs, arguments)
        else:
            if (loaded := self._loaded.get((version, device.index))) is None:
                loaded = self._loaded[version, device.index] = self.compiled(version)
            loaded[programs, 1, 1](*arguments, *[None] * len(version.constants))

    def compiled(self, version: Version, target: Any = None) -> Any:
        """Return the code for `target`, or for the current device."""
        names = self.function.arg_names
        kinds = *version.types, *["constexpr"] * len(version.constants)
        aligned = {(i,): [["tt.divisibility", 16]] for i, x in enumerate(kinds) if x[0] == "*"}
        constants = {name: _for_compiler(value) for name, value in version.constants}
        source = ASTSource(self.function, dict(zip(names, kinds, strict=True)), constants, aligned)
        # Do not fuse multiplies and adds, which would round differently from the host.
        options = {"num_warps": version.warps, "enable_fp_fusion": False}
        options["enable_reflect_ftz"] = False  # Subnormal numbers are kept, as on the host.
        return triton.compile(source, target, options)


def _for_compiler(value: Any) -> Any:
    """Wrap the fields of a record in `tl.constexpr`, so that a kernel may pass them on."""
    return value._make(map(tl.constexpr, value)) if getattr(value, "marked", False) else value


@cache
def processors(device: Any) -> int:
    """Return how many multiprocessors the device has."""
    if device.type == "cpu":
        return 1
    return int(torch.cuda.get_device_properties(device).multi_processor_count)


def stream_key(device: Any) -> int:
    """Return the handle of the current stream, which is much faster to get than its object."""
    if device.type == "cpu":
        return 0
    return int(triton.runtime.driver.active.get_current_stream(device.index))


def constant(table: Array, device: Any) -> Any:
    """Upload a read-only table as a flat tensor. Small tables are cached on the device."""
    if table.nbytes > _MOST_CACHED_BYTES:
        return upload(table.ravel(), device)
    return _cached(table.tobytes(), table.dtype, device, stream_key(device))


@lru_cache(maxsize=64)
def _cached(data: bytes, dtype: np.dtype[Any], device: Any, _: int) -> Any:
    return upload(np.frombuffer(data, dtype), device)
