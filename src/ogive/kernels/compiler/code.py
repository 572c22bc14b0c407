"""`Code`, the builder of one LLVM function: its arguments, control flow and stack.

Arguments and addresses are int64. A generated kernel checks no address, so the planner of a call is
responsible for its bounds. The tests check this by placing their arrays next to unreadable pages.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from ogive.core.dtypes import INT64, UINT8, DType
from ogive.kernels.compiler.memory import load
from ogive.kernels.compiler.values import Operand, Value, constant, llvm_type, minimum


class Variable:
    """A register that loops and branches may change."""

    def __init__(self, slot: Any, first: Value) -> None:
        self._slot, self._first = slot, first
        self.set(first)

    def get(self) -> Value:
        return self._first.new(self._first.builder.load(self._slot))

    def set(self, value: Value) -> None:
        value.builder.store(value.raw, self._slot)


class Code:
    def __init__(
        self, arguments: int, module: Any = None, name: str = "kernel", returns: bool = False
    ) -> None:
        """Begin a function of `arguments` int64 parameters.

        If it `returns`, it returns an int64.
        """
        self.module = module or ir.Module()
        result = llvm_type(INT64) if returns else ir.VoidType()
        signature = ir.FunctionType(result, [llvm_type(INT64)] * arguments)
        self.function = function = ir.Function(self.module, signature, name)
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.arguments = [Value(self.builder, raw, INT64) for raw in function.args]

    def constant(
        self, number: float | Sequence[float], dtype: DType = INT64, lanes: int = 0
    ) -> Value:
        return constant(self.builder, number, dtype, lanes)

    def variable(self, first: Value) -> Variable:
        return Variable(self._entry.alloca(first.raw.type), first)

    def buffer(self, nbytes: int) -> Value:
        """Allocate `nbytes` on the stack, and return their address."""
        room = self._entry.alloca(ir.ArrayType(llvm_type(UINT8), nbytes))
        room.align = 64
        return Value(self.builder, self._entry.ptrtoint(room, llvm_type(INT64)), INT64)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Repeat the body for each index of `range(start, stop, step)`; `step` is positive."""
        counter = self.variable(start if isinstance(start, Value) else self.constant(start))
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        index = counter.get()
        self.builder.cbranch((index < stop).raw, body, after)
        self.builder.position_at_end(body)
        yield index
        counter.set(index + step)
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def sweep(self, length: Value, lanes: int) -> Iterator[Value]:
        """Cover `length`, which is at least `lanes`, in runs of `lanes`: the last may overlap."""
        last = length - lanes
        with self.loop(0, length, lanes) as start:
            yield minimum(start, last)

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        with self.builder.if_then(condition.raw, likely):
            yield

    def choose(
        self,
        condition: Value,
        yes: Callable[[], Sequence[Value]],
        no: Callable[[], Sequence[Value]],
        likely: bool | None = None,
    ) -> list[Value]:
        """Run only one of two branches, and return its values."""
        outcomes = []
        with self.builder.if_else(condition.raw, likely) as sides:
            for side, write in zip(sides, (yes, no), strict=True):
                with side:
                    outcomes.append((write(), self.builder.block))
        merged = [first.new(self.builder.phi(first.raw.type)) for first in outcomes[0][0]]
        for values, block in outcomes:
            for result, value in zip(merged, values, strict=True):
                result.raw.add_incoming(value.raw, block)
        return merged

    @contextmanager
    def rows(self, table: Value, count: Value) -> Iterator[Iterator[Value]]:
        """Repeat the body for each row of a table of int64, which is as wide as the body reads."""
        row, width = self.variable(table), itertools.count()
        with self.loop(0, count):
            start = row.get()
            yield (load(start + 8 * i, INT64) for i in width)
            row.set(start + 8 * next(width))

    def fence(self) -> None:
        self.builder.fence("seq_cst")
