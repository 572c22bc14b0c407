"""The LLVM function that a kernel or routine is being translated into, and its run-time checks.

Every such function takes the address of an array of 64-bit words, which holds its arguments and
then receives its results. It returns 0, or the address of a message if a check has failed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from llvmlite import ir

from ogive.kernels.compiler import memory
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.values import Value


@dataclass
class Unit:
    """One version of a kernel, with the routines that it calls."""

    name: str
    checked: bool
    """Whether it is compiled in bounds mode."""
    unrolls_any_loop: bool = False
    """Whether LLVM may unroll loops with an unknown trip count, which is slow to compile."""
    module: Any = field(default_factory=ir.Module)
    routines: dict[Any, Any] = field(default_factory=dict)
    place: str = ""
    """The file and line that are being translated."""


class Function:
    def __init__(self, unit: Unit, code: Code) -> None:
        self.unit, self.code = unit, code
        self.written: set[int] = set()
        """The indices, among the flattened arguments, of the arrays that it may write to."""
        self.may_fail = False
        self._failures: dict[str, Any] = {}

    def require(self, holds: Value, error: type[Exception], reason: str) -> None:
        """Make the kernel raise `error` unless `holds` is true."""
        message = f"{error.__name__}: {reason}, in kernel {self.unit.name} at {self.unit.place}"
        builder, self.may_fail = self.code.builder, True
        if message not in self._failures:
            self._failures[message] = builder.append_basic_block()
            with builder.goto_block(self._failures[message]):
                text = memory.read_only(builder, message.encode(errors="replace") + b"\0")
                builder.ret(memory.integer(text).raw)
        onward = builder.append_basic_block()
        builder.cbranch(holds.raw, onward, self._failures[message])
        builder.position_at_end(onward)

    def pass_on(self, status: Value) -> None:
        """Return at once if a function that this one has called has failed."""
        self.may_fail = True
        with self.code.when(status.ne(0), likely=False):
            self.code.builder.ret(status.raw)


_current: ContextVar[Function] = ContextVar("function")
current = _current.get


@contextmanager
def writing(unit: Unit, name: str, arguments: int = 1) -> Iterator[Function]:
    """Add a function that returns an int64 to the unit, and make it the current one."""
    token = _current.set(Function(unit, Code(arguments, unit.module, name, returns=True)))
    try:
        yield current()
    finally:
        _current.reset(token)


def checked() -> bool:
    """Tell whether the current function is compiled in bounds mode."""
    return current().unit.checked


def require(holds: Value, error: type[Exception], reason: str) -> None:
    current().require(holds, error, reason)
