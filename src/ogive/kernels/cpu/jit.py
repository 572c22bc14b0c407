"""Compiling kernels: lazily, once for each dtype, cached on disk, and without the GIL."""

import hashlib
import inspect
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, Generic, NamedTuple, ParamSpec, TypeAlias, TypeVar, cast

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

from ogive.core.dtypes import Array, DType
from ogive.kernels.coding import key_dtype
from ogive.kernels.cpu.memory import CHECKED, ValuesType

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


def _array(element: Any, ndim: int = 1) -> Any:
    return lambda _: types.Array(element, ndim, "C")


# A kernel's annotations are its signature. Each alias carries a function from the dtype that the
# kernel is being compiled for to a Numba type.
Values: TypeAlias = Annotated[Array, lambda dtype: ValuesType(dtype.name)]
AnyValues: TypeAlias = Annotated[Array, lambda _: ValuesType(None)]
Mask: TypeAlias = Annotated[Array, lambda _: ValuesType("bool")]
Keys: TypeAlias = Annotated[
    Array, lambda dtype: types.Array(numba.from_dtype(key_dtype(dtype)), 1, "C")
]
Stored: TypeAlias = Annotated[
    Array, lambda dtype: types.Array(numba.from_dtype(dtype.storage), 1, "C")
]
Bytes: TypeAlias = Annotated[Array, _array(types.uint8)]
Counters: TypeAlias = Annotated[Array, _array(types.uint32)]
Ints: TypeAlias = Annotated[Array, _array(types.int64)]
Floats: TypeAlias = Annotated[Array, _array(types.float64)]
IntTable: TypeAlias = Annotated[Array, _array(types.int64, 2)]
FloatTable: TypeAlias = Annotated[Array, _array(types.float64, 2)]


def numba_type(annotation: Any, dtype: DType | None) -> Any:
    """Return the Numba type of a kernel's parameter: an alias above, a number or a record."""
    if hasattr(annotation, "__metadata__"):
        return annotation.__metadata__[0](dtype)
    if hasattr(annotation, "_fields"):
        fields = [numba_type(kind, dtype) for kind in annotation.__annotations__.values()]
        return types.BaseTuple.from_types(fields, annotation)
    return {int: types.int64, float: types.float64, bool: types.boolean}[annotation]


# Without Numba's runtime a kernel cannot allocate, and passing an array counts no references.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inline(function: F) -> F:
    """Mark a function that kernels call, and into which constants should fold."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def routine(function: F) -> F:
    """Mark a function that kernels call, and that need not be inlined."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class Compiled(NamedTuple):
    call: Callable[..., Any]
    address: int
    """For calls from other kernels."""


class Kernel(Generic[P, R]):
    """A function compiled on first use. `kernel[dtype](...)` calls the version for `dtype`.

    Arguments go straight to machine code, and are checked only under NUMBA_BOUNDSCHECK=1.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        self._function = cast(FunctionType, function)
        self._versions: dict[DType | None, Compiled] = {}
        self._dispatchers: list[Any] = []  # They own the machine code.

    def __getitem__(self, dtype: DType | None) -> Callable[P, R]:
        return (self._versions.get(dtype) or self._compile(dtype)).call

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a kernel whose signature depends on no dtype."""
        return self[None](*args, **kwargs)

    def address(self, dtype: DType) -> int:
        return (self._versions.get(dtype) or self._compile(dtype)).address

    def signature(self, dtype: DType | None) -> tuple[Any, ...]:
        parameters = inspect.signature(self._function).parameters.values()
        return tuple(numba_type(parameter.annotation, dtype) for parameter in parameters)

    def _compile(self, dtype: DType | None) -> Compiled:
        with global_compiler_lock:
            if dtype in self._versions:
                return self._versions[dtype]
            # Each version has its own name, and so its own cache file. Numba notices neither
            # edits to callees in other files nor the bounds setting, and two processes that add
            # different signatures to one cache file can swap their machine code.
            source = self._function
            function = FunctionType(source.__code__, source.__globals__)
            function.__qualname__ = f"{source.__name__}_{dtype}_{_fingerprint()}"
            signature = self.signature(dtype)
            dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
            result = _load_or_compile(dispatcher, signature, f"{source.__name__} for {dtype}")
            self._dispatchers.append((dispatcher, result))
            call = _checked(result.entry_point, signature) if CHECKED else result.entry_point
            address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
            self._versions[dtype] = Compiled(call, address)
            return self._versions[dtype]


def _load_or_compile(dispatcher: Any, signature: tuple[Any, ...], name: str) -> Any:
    # The cache only saves time: a read-only install, a full disk or a damaged file cost a compile.
    disk = None
    with suppress(Exception):
        disk = FunctionCache(dispatcher.py_func)
        # The public loader first imports all of Numba's compiler, which takes half a second.
        if (cached := disk._load_overload(signature, dispatcher.targetctx)) is not None:
            return cached
    logging.getLogger("ogive.compile").info("compiling %s", name)
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    if disk is not None:
        with suppress(Exception):
            disk.flush()
            disk.save_overload(signature, result)
    return result


@cache
def _fingerprint() -> str:
    """Return a digest of all that the machine code depends on."""
    codegen = numba.core.registry.cpu_target.target_context.codegen()
    digest = hashlib.sha256(repr((CHECKED, codegen.magic_tuple())).encode())
    here = Path(__file__).parent
    for path in sorted([*here.glob("*.py"), *here.parent.glob("*.py")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _checked(call: Callable[..., Any], signature: tuple[Any, ...]) -> Callable[..., Any]:
    def check(value: Any, kind: Any) -> None:
        if isinstance(kind, types.BaseTuple):
            for item, item_kind in zip(value, kind, strict=True):
                check(item, item_kind)
        elif isinstance(kind, ValuesType):
            assert value.ndim == 3, value.shape
            assert value.dtype.isnative, value.dtype
        elif isinstance(kind, types.Array):
            assert numba.typeof(value) == kind, f"{numba.typeof(value)} is not {kind}"

    def checked(*args: Any) -> Any:
        check(args, types.Tuple(signature))
        return call(*args)

    return checked


if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compile would wait for this lock for ever.
    _lock = global_compiler_lock._lock
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit
    )
