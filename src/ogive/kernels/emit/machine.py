"""From `Code` to a function that runs on this processor, without the GIL."""

import ctypes
import os
import threading
from collections.abc import Callable, Hashable
from functools import cache, lru_cache, wraps
from typing import Any, ParamSpec, TypeAlias

from llvmlite import binding as llvm

from ogive.kernels.emit.code import Code

P = ParamSpec("P")
Compiled: TypeAlias = Callable[..., None]
"""Takes an int for each of the kernel's arguments."""

_KEPT = 256
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    # A child forked during another thread's compile would wait for LLVM for ever.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def generated(write: Callable[P, Code]) -> Callable[P, Compiled]:
    """Make a function that writes a kernel return it compiled, once for equal arguments."""

    @lru_cache(_KEPT)
    def build(*arguments: Hashable) -> Compiled:
        return _compile(write(*arguments))  # type: ignore[arg-type, call-arg]

    @wraps(write)
    def kernel(*arguments: Any) -> Compiled:
        with _lock:
            return build(*arguments)

    return kernel  # type: ignore[return-value]


@cache
def _processor() -> tuple[str, str]:
    """Return its name and features. Numba's variables override them, as for Numba's kernels."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name = os.environ.get("NUMBA_CPU_NAME")
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), features


def has_feature(name: str) -> bool:
    """Tell whether the processor has this x86 feature, or "neon"."""
    features = _processor()[1].split(",")
    if name == "neon":
        return bool(llvm.get_process_triple().startswith(("aarch64", "arm64")))
    return "+" + name in features


def _compile(code: Code) -> Compiled:
    code.builder.ret_void()
    name, features = _processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The small code model would be a little faster, but LLVM aborts if it misplaces a section.
    machine = target.create_target_machine(cpu=name, features=features, opt=2, jit=True)
    module = llvm.parse_assembly(str(code.module), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The kernels are vectorised and unrolled as they are written, so a few passes are enough.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(code.arguments))
    function = signature(engine.get_function_address("kernel"))
    function.engine = engine  # type: ignore[attr-defined]  # It owns the machine code.
    return function
