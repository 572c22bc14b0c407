"""Fixed kernels: plain Python functions that are compiled on first use, once for each dtype."""

import logging
import os
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, get_args, get_origin

from ogive.core.dtypes import DType
from ogive.kernels.compiler import arguments, binding, cache, entry, machine, memory, source
from ogive.kernels.compiler.function import Unit
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.source import CompileError
from ogive.kernels.compiler.translator import define
from ogive.kernels.compiler.trees import leaves, mapped

P = ParamSpec("P")
R = TypeVar("R")

BOUNDS_MODE = os.environ.get("OGIVE_BOUNDSCHECK") == "1"


class Kernel(Generic[P, R]):
    """A function whose annotations are its signature. `kernel[dtype]` is its version for `dtype`.

    A version checks the types of its arguments, releases the GIL, and allocates nothing.
    """

    def __init__(
        self, function: Callable[P, R], passes: Passes = Passes.O2, checked: bool = BOUNDS_MODE
    ) -> None:
        source.keep(function)
        self.function, self._checked = function, checked
        self._passes = Passes.CLEAN_UP if checked else passes
        self.versions: dict[DType | None, Callable[P, R]] = {}

    def __getitem__(self, dtype: DType | None) -> Callable[P, R]:
        return self.versions.get(dtype) or self._load(dtype)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a kernel whose signature depends on no dtype."""
        return self[None](*args, **kwargs)

    def object_code(self, dtype: DType | None) -> bytes:
        """Compile a version for the current target."""
        logging.getLogger("ogive.compile").info("compiling %s", self._name(dtype))
        types, results = self._signature(dtype)
        unit = Unit(self._name(dtype), self._checked, self._passes is Passes.O2)
        function, returned = define(unit, "kernel", self.function, tuple(types.values()))
        if mapped(lambda kind: int if kind is bool else kind, returned) != results:
            raise self._refusal("the kernel does not return what its annotation says")
        # Record which arrays are written, so that a cached kernel can reject read-only ones.
        parts = range(len(list(leaves(tuple(types.values())))))
        written = "".join(str(int(part in function.written)) for part in parts).encode() + b"\0"
        memory.read_only(function.code.builder, written, "written").raw.linkage = ""
        try:
            return machine.object_code(unit.module, self._passes)
        except RuntimeError as error:  # A primitive was given operands that it does not check.
            raise self._refusal(f"LLVM refuses the kernel: {error}") from error

    def _load(self, dtype: DType | None) -> Callable[P, R]:
        with machine.compiling():
            if dtype not in self.versions:
                compile_it = partial(self.object_code, dtype)
                if source.in_digest(self.function):
                    module = self.function.__module__.rpartition(".")[2]
                    name = f"{module}.{self.function.__name__}.{dtype}{'.checked' * self._checked}"
                    code = cache.cached(name, compile_it)
                else:
                    code = compile_it()
                library, signature = machine.Library(code), self._signature(dtype)
                self.versions[dtype] = binding.bound(self._name(dtype), library, *signature)
            return self.versions[dtype]

    def _name(self, dtype: DType | None) -> str:
        return self.function.__name__ + (f" for {dtype}" if dtype else "")

    def _signature(self, dtype: DType | None) -> tuple[dict[str, Any], Any]:
        """Return the type of each parameter, and those of the results."""
        annotations, code = self.function.__annotations__, self.function.__code__
        try:
            types = {
                name: arguments.declared(annotations.get(name), dtype)
                for name in code.co_varnames[: code.co_argcount]
            }
        except TypeError as error:
            raise self._refusal(str(error)) from error
        except AttributeError as error:
            raise self._refusal("the kernel needs a dtype: call kernel[dtype](...)") from error
        if arguments.word_count(tuple(types.values())) > entry.MOST_WORDS:
            raise self._refusal(f"a kernel's arguments must fit {entry.MOST_WORDS} words")
        results = annotations.get("return")
        results = get_args(results) if get_origin(results) is tuple else results
        if results not in (None, int, *((int,) * (n + 1) for n in range(entry.MOST_RESULTS))):
            raise self._refusal(f"a kernel returns None, or up to {entry.MOST_RESULTS} ints")
        return types, results

    def _refusal(self, reason: str) -> CompileError:
        return CompileError(reason, self.function, source.syntax(self.function).lineno)


def compiled_with(passes: Passes) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Decorate a kernel that gains nothing from O2, so that it is compiled faster with `passes`."""
    return partial(Kernel, passes=passes)
