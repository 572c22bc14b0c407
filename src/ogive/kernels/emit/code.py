"""A kernel that is being written: its arguments, control flow and memory.

Arguments and addresses are int64. Nothing checks an address, so whoever plans a call answers for
its bounds, and the tests put their arrays against unreadable pages.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from ogive.core.dtypes import BOOL, INT64, UINT8, DType
from ogive.kernels.emit.values import Operand, Value, constant, llvm_type, minimum


def load(address: Value, dtype: DType, lanes: int = 0) -> Value:
    """Load a scalar, or `lanes` consecutive values, from any alignment."""
    if dtype is BOOL:
        return load(address, UINT8, lanes).ne(0)
    pointer = address.builder.inttoptr(address.raw, llvm_type(dtype, lanes).as_pointer())
    return address.new(address.builder.load(pointer, align=1), dtype)


def gather(addresses: Sequence[Value], dtype: DType) -> Value:
    """Load a vector, a lane from each address."""
    raw = llvm_type(dtype, len(addresses))(ir.Undefined)
    for lane, address in enumerate(addresses):
        raw = address.builder.insert_element(raw, load(address, dtype).raw, address.like(lane).raw)
    return addresses[0].new(raw, dtype)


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
    def __init__(self, arguments: int) -> None:
        self.module = ir.Module()
        signature = ir.FunctionType(ir.VoidType(), [llvm_type(INT64)] * arguments)
        function = ir.Function(self.module, signature, "kernel")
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
        """Return the address of room on the stack."""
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

    load, gather = staticmethod(load), staticmethod(gather)

    def store(self, address: Value, value: Value, stream: bool = False) -> None:
        """Store a value. To `stream` past the caches needs alignment, and a `fence` at the end."""
        value = value.to(UINT8) if value.dtype is BOOL else value
        pointer = self.builder.inttoptr(address.raw, value.raw.type.as_pointer())
        align = min(64, value.lanes * value.dtype.itemsize) if stream else 1
        written = self.builder.store(value.raw, pointer, align=align)
        if stream:
            written.set_metadata("nontemporal", self.module.add_metadata([ir.IntType(32)(1)]))

    def fence(self) -> None:
        self.builder.fence("seq_cst")

    def prefetch(self, address: Value) -> None:
        """Ask for a cache line. Any address is safe."""
        pointer, flag = llvm_type(UINT8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = self.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        raw = self.builder.inttoptr(address.raw, pointer)
        self.builder.call(function, [raw, flag(0), flag(3), flag(1)])
