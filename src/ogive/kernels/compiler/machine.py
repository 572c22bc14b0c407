"""From LLVM's instructions to machine code that this process can call."""

import ctypes
import gc
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeAlias

from llvmlite import binding as llvm

from ogive.kernels.compiler import target
from ogive.kernels.compiler.code import Code

P = ParamSpec("P")
Compiled: TypeAlias = Callable[..., None]
"""Takes an int for each of the kernel's arguments, and releases the GIL."""

_KEPT = 256

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compile would wait for LLVM for ever.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@contextmanager
def compiling() -> Iterator[None]:
    """Hold while a kernel is compiled, so that threads which need the same one compile it once.

    The garbage collector is paused, because llvmlite's many objects would set off full
    collections, which can take longer than the compile.
    """
    with _lock:
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if collecting:
                gc.enable()


class Passes(Enum):
    """How much LLVM optimises. Kernels are written with vectors, so a little is often enough."""

    CLEAN_UP = auto()
    UNROLL = auto()
    """Clean up, and unroll loops with a small constant trip count."""
    SIMPLIFY = auto()
    """The first half of O2, which also moves work out of loops."""
    O2 = auto()
    """Full optimisation. Kernels that read the user's values are up to 45% slower without it."""


def object_code(written: Any, passes: Passes) -> bytes:
    """Compile a module of llvmlite to an object file for the current target."""
    machine = _target_machine()
    # The garbage collector might free the context before the module in it, which is a crash.
    with llvm.create_context() as context, llvm.parse_assembly(str(written), context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine, passes)
        return bytes(machine.emit_object(module))


def _optimise(module: Any, machine: Any, passes: Passes) -> None:
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)) as builder:
        if passes is Passes.O2:
            builder.getModulePassManager().run(module, builder)
            return
        simplifies = passes is Passes.SIMPLIFY
        manager = builder.getFunctionPassManager() if simplifies else _few_passes(passes)
        for function in module.functions:
            if not function.is_declaration:
                manager.run(function, builder)


def _few_passes(passes: Passes) -> Any:
    manager = llvm.create_new_function_pass_manager()
    manager.add_sroa_pass()
    manager.add_instruction_combine_pass()
    manager.add_simplify_cfg_pass()
    manager.add_loop_rotate_pass()
    if passes is Passes.UNROLL:
        manager.add_loop_unroll_pass()
        manager.add_simplify_cfg_pass()
    return manager


def _target_machine() -> Any:
    triple, cpu, features = target.current()
    # The small code model would be a little faster, but LLVM aborts if it misplaces a section.
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=",".join(features), opt=2, jit=True
    )


class Library:
    """An object file, loaded. Its addresses are valid for as long as this lives."""

    def __init__(self, code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_global_value_address(name))


def generated(write: Callable[P, Code]) -> Callable[P, Compiled]:
    """Decorate a function that builds a kernel, so that it returns it compiled and cached."""

    @lru_cache(_KEPT)
    def build(*arguments: Hashable) -> Compiled:
        code = write(*arguments)  # type: ignore[arg-type, call-arg]
        library = Library(generated_code(code))
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(code.arguments))
        function = signature(library.address("kernel"))
        function.library = library  # type: ignore[attr-defined]  # It owns the machine code.
        return function

    @wraps(write)
    # This second cache lets a compiled kernel be returned without taking the lock.
    @lru_cache(_KEPT)
    def kernel(*arguments: Any) -> Compiled:
        with compiling():
            return build(*arguments)

    return kernel  # type: ignore[return-value]


def generated_code(code: Code) -> bytes:
    """Finish a generated kernel, and return its object file."""
    code.builder.ret_void()
    return object_code(code.module, Passes.CLEAN_UP)
