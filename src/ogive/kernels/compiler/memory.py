"""Loads and stores at an address, which is an int64 or a pointer. Nothing here checks bounds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from ogive.core.dtypes import BOOL, INT8, INT32, INT64, UINT8, DType
from ogive.kernels.compiler.target import has_feature
from ogive.kernels.compiler.values import POINTER, Value, call, constant, llvm_type, pick


def pointer(address: Value) -> Value:
    """Return an address as a pointer. LLVM optimises pointer offsets better than integer sums."""
    if address.dtype is POINTER:
        return address
    return address.new(address.builder.inttoptr(address.raw, llvm_type(POINTER)), POINTER)


def integer(address: Value) -> Value:
    """Return a pointer as an int64."""
    return address.new(address.builder.ptrtoint(address.raw, llvm_type(INT64)), INT64)


def offset(start: Value, count: Value, dtype: DType) -> Value:
    """Return a pointer to `count` values of `dtype` past the pointer `start`."""
    return start.new(start.builder.gep(start.raw, [count.raw], source_etype=llvm_type(dtype)))


def load(address: Value, dtype: DType, lanes: int = 0) -> Value:
    """Load a scalar, or `lanes` consecutive values, from any alignment."""
    if dtype is BOOL:
        return load(address, UINT8, lanes).ne(0)
    raw = address.builder.load(pointer(address).raw, align=1, typ=llvm_type(dtype, lanes))
    return address.new(raw, dtype)


def load_first(address: Value, dtype: DType, lanes: int, count: Value) -> Value:
    """Load a vector, but touch only its first `count` lanes. The others are zero."""
    zeros = constant(address.builder, 0, dtype, lanes)
    live = constant(address.builder, range(lanes), INT32) < count.to(INT32)
    name = f"llvm.masked.load.v{lanes}{llvm_type(dtype).intrinsic_name}.p0"
    return call(name, zeros, pointer(address), constant(address.builder, 1, INT32), live, zeros)


def gather(addresses: Sequence[Value], dtype: DType) -> Value:
    """Load a vector, a lane from each address."""
    raw = llvm_type(dtype, len(addresses))(ir.Undefined)
    for lane, address in enumerate(addresses):
        raw = address.builder.insert_element(raw, load(address, dtype).raw, address.like(lane).raw)
    return addresses[0].new(raw, dtype)


def store(address: Value, value: Value, stream: bool = False) -> None:
    """Store a value. A `stream` store is non-temporal, and needs alignment and a final `fence`."""
    value, builder = value.to(UINT8) if value.dtype is BOOL else value, address.builder
    align = min(64, value.lanes * value.dtype.itemsize) if stream else 1
    written = builder.store(value.raw, pointer(address).raw, align=align)
    if stream:
        written.set_metadata("nontemporal", builder.module.add_metadata([llvm_type(INT32)(1)]))


def increment(address: Value) -> Value:
    """Add 1 to an int64 that threads share, and return what it was."""
    one = constant(address.builder, 1, INT64)
    return one.new(one.builder.atomic_rmw("add", pointer(address).raw, one.raw, "monotonic"))


def prefetch(address: Value) -> None:
    """Prefetch a cache line. Any address is safe."""
    builder, flag = address.builder, llvm_type(INT32)
    signature = ir.FunctionType(ir.VoidType(), [llvm_type(POINTER), flag, flag, flag])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
    builder.call(function, [pointer(address).raw, flag(0), flag(3), flag(1)])


def read_only(builder: Any, data: bytes, name: str = "", align: int = 1) -> Value:
    """Return a pointer to constant bytes. With a `name`, the module holds them only once."""
    module = builder.module
    if name not in module.globals:
        kind = ir.ArrayType(llvm_type(INT8), len(data))
        table = ir.GlobalVariable(module, kind, name := name or module.get_unique_name("bytes"))
        table.initializer = kind(bytearray(data))
        table.linkage, table.global_constant, table.align = "internal", True, align
        table.type = llvm_type(POINTER)
    return Value(builder, module.globals[name], POINTER)


def _shuffle_instruction() -> tuple[str, DType, int] | None:
    """Return the intrinsic that permutes a register by a table, its element type and count."""
    if has_feature("avx512vl"):  # AVX-512 has a compress instruction of its own.
        return None
    if has_feature("avx2"):
        return "llvm.x86.avx2.permd", INT32, 8
    if has_feature("ssse3"):
        return "llvm.x86.ssse3.pshuf.b.128", INT8, 16
    if has_feature("neon"):
        return "llvm.aarch64.neon.tbl1.v16i8", INT8, 16
    return None


def compressible_lanes(vector: Value) -> int:
    """Return how many lanes of a vector `compressed` takes at a time on this processor."""
    if not (instruction := _shuffle_instruction()):
        return vector.lanes
    _, unit, units = instruction
    lanes = unit.itemsize * units // vector.dtype.itemsize
    if vector.dtype.itemsize < 4 or vector.lanes % lanes:
        raise TypeError("only a multiple of 256 bits, in lanes of 32 or 64, can be compressed")
    return lanes


def compressed(vector: Value, start: int, chosen: Value) -> Value:
    """Take `compressible_lanes` lanes from `start`, and move those set in `chosen` to the front."""
    builder, lanes = vector.builder, compressible_lanes(vector)
    part = pick([vector], range(start, start + lanes))
    if not (instruction := _shuffle_instruction()):
        bits = builder.trunc(chosen.raw, ir.IntType(lanes))
        mask = part.new(builder.bitcast(bits, llvm_type(BOOL, lanes)), BOOL)
        name = f"llvm.experimental.vector.compress.v{lanes}{llvm_type(part.dtype).intrinsic_name}"
        return call(name, part, part, mask, part.new(part.raw.type(ir.Undefined)))
    name, unit, units = instruction
    table = read_only(builder, _shuffles(lanes, units // lanes, unit), f"shuffles.{lanes}", 64)
    order = load(offset(table, chosen * units, unit), unit, units)
    return call(name, order, part.bits(unit), order).bits(part.dtype)


def _shuffles(lanes: int, units_per_lane: int, unit: DType) -> bytes:
    """Return, for each subset of the lanes, the order of units that moves it to the front."""
    chosen = (np.arange(1 << lanes)[:, None] >> np.arange(lanes)) & 1
    order = np.argsort(1 - chosen, axis=1, kind="stable")
    units = order[:, :, None] * units_per_lane + np.arange(units_per_lane)
    return bytes(units.astype(unit.storage).tobytes())
