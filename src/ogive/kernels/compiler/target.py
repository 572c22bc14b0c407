"""The processor for which kernels are compiled."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from llvmlite import binding as llvm

from ogive.core.errors import ArgumentError


class Target(NamedTuple):
    """A processor and operating system, in LLVM's words."""

    triple: str
    cpu: str
    features: tuple[str, ...] = ()
    """Each is a name after "+" if the processor has it, or after "-" if it does not."""


_V2 = ("+ssse3", "+sse4.2", "+popcnt")
_V3 = (*_V2, "+avx2", "+bmi2", "+f16c", "+fma")
_V4 = (*_V3, "+avx512f", "+avx512bw", "+avx512dq", "+avx512vl")
X86_LEVELS = {"x86-64": (), "x86-64-v2": _V2, "x86-64-v3": _V3, "x86-64-v4": _V4}
"""The values of OGIVE_CPU. Version 3 is AVX2, and version 4 is AVX-512."""

_chosen: ContextVar[Target | None] = ContextVar("target", default=None)


@cache
def host() -> Target:
    """Return this machine's processor, or the lesser one that OGIVE_CPU names."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, features = llvm.get_process_triple(), ()
    with suppress(RuntimeError):  # On some systems LLVM knows the processor only by its name.
        features = tuple(llvm.get_host_cpu_features().flatten().split(","))
    if not (level := os.environ.get("OGIVE_CPU")):
        return Target(triple, llvm.get_host_cpu_name(), features)
    levels = X86_LEVELS if triple.startswith("x86_64") else {}
    possible = [name for name, needs in levels.items() if set(needs) <= set(features)]
    if level not in possible:
        others = f", or choose among {', '.join(possible)}" if possible else ""
        raise ArgumentError(f"this processor cannot run OGIVE_CPU={level}; unset it{others}")
    return Target(triple, level, levels[level])


def current() -> Target:
    return _chosen.get() or host()


@contextmanager
def compiling_for(target: Target) -> Iterator[None]:
    """Write machine code for another processor. Such code can be inspected, but not loaded."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    token = _chosen.set(target)
    try:
        yield
    finally:
        _chosen.reset(token)


def has_feature(name: str) -> bool:
    """Tell whether the processor has this x86 feature, or "neon"."""
    if name == "neon":
        return current().triple.startswith(("aarch64", "arm64"))
    return "+" + name in current().features
