"""Vector loads and stores. Under NUMBA_BOUNDSCHECK=1 each checks its bounds."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, models, register_model, unbox

from ogive.core import dtypes
from ogive.kernels.cpu.simd import I32, VecType, call, has_feature, primitive, shuffle, suffix

CHECKED = bool(numba.config.BOUNDSCHECK)
I8, I64 = ir.IntType(8), ir.IntType(64)


class ValuesType(types.Array):  # type: ignore[misc]
    """A 3-D array of any strides, addressed in bytes, that knows its logical dtype, if any."""

    def __init__(self, logical: str | None) -> None:
        self.logical = logical
        super().__init__(types.uint8, 3, "A", readonly=True, name=f"Values({logical})")

    @property
    def key(self) -> str | None:
        return self.logical


register_model(ValuesType)(models.ArrayModel)


def _unbox_values(kind: ValuesType, obj: Any, c: Any) -> Any:
    array = c.context.make_array(kind)(c.context, c.builder)
    status = c.pyapi.numba_array_adaptor(
        obj, c.builder.bitcast(array._getpointer(), c.pyapi.voidptr)
    )
    return NativeValue(array._getvalue(), is_error=cgutils.is_not_null(c.builder, status))


unbox(ValuesType)(_unbox_values)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any, nbytes: Any = None) -> Any:
    """Emit the address of element `at` of an array, or of byte `at` of `Values`."""
    array = context.make_array(kind)(context, builder, array)
    if not isinstance(kind, ValuesType):
        at = builder.mul(at, I64(kind.dtype.bitwidth // 8))
    if CHECKED and nbytes is not None:
        low, high = I64(0), array.itemsize
        for size, stride in zip(
            *(cgutils.unpack_tuple(builder, x) for x in (array.shape, array.strides)), strict=True
        ):
            reach = builder.mul(builder.sub(size, I64(1)), stride)
            backwards = builder.icmp_signed("<", stride, I64(0))
            low = builder.add(low, builder.select(backwards, reach, I64(0)))
            high = builder.add(high, builder.select(backwards, I64(0), reach))
        outside = builder.or_(
            builder.icmp_signed("<", at, low),
            builder.icmp_signed(">", builder.add(at, nbytes), high),
        )
        with builder.if_then(outside, likely=False):
            context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    return builder.gep(builder.bitcast(array.data, I8.as_pointer()), [at])


def _vector(array: Any, lanes: int) -> VecType:
    """Return what is loaded from `array`: its dtype, or for `Values` raw signed integers."""
    if isinstance(array, ValuesType):
        assert array.logical is not None
        return VecType(getattr(types, f"int{8 * dtypes.named(array.logical).itemsize}"), lanes)
    return VecType(array.dtype, lanes)


def pointer_to(context: Any, builder: Any, kind: Any, array: Any, at: Any, vec: VecType) -> Any:
    address = _address(context, builder, kind, array, at, I64(vec.lanes * vec.lane.bitwidth // 8))
    return builder.bitcast(address, context.get_value_type(vec).as_pointer())


@primitive
def load(array: Any, at: Any, lanes: Any) -> Any:
    """Load `lanes` consecutive elements."""
    vec = _vector(array, lanes.literal_value)
    return vec, lambda context, builder, a, i, _: builder.load(
        pointer_to(context, builder, array, a, i, vec), align=1
    )


@primitive
def load_some(array: Any, at: Any, lanes: Any, live: Any) -> Any:
    """Like `load`, but touch at most `live` elements; the other lanes are zero."""
    vec = _vector(array, lanes.literal_value)

    def emit(context: Any, builder: Any, a: Any, i: Any, _: Any, n: Any) -> Any:
        kind = context.get_value_type(vec)
        with builder.if_else(builder.icmp_signed(">=", n, I64(vec.lanes)), True) as (full, partial):
            with full:
                whole = builder.load(pointer_to(context, builder, array, a, i, vec), align=1)
                from_full = builder.block
            with partial:
                nbytes = builder.mul(n, I64(vec.lane.bitwidth // 8))
                address = _address(context, builder, array, a, i, nbytes)
                counts = ir.VectorType(I32, vec.lanes)
                count = builder.insert_element(counts(None), builder.trunc(n, I32), I32(0))
                mask = builder.icmp_signed(
                    "<",
                    counts(list(range(vec.lanes))),
                    shuffle(builder, count, count, [0] * vec.lanes),
                )
                name = f"llvm.masked.load.{suffix(kind)}.p0"
                some = call(builder, name, kind, address, I32(1), mask, kind(None))
                from_partial = builder.block
        result = builder.phi(kind)
        result.add_incoming(whole, from_full)
        result.add_incoming(some, from_partial)
        return result

    return vec, emit


@primitive
def store(array: Any, at: Any, vec: Any) -> Any:
    def emit(context: Any, builder: Any, a: Any, i: Any, x: Any) -> None:
        assert vec.lane.bitwidth == array.dtype.bitwidth
        builder.store(x, pointer_to(context, builder, array, a, i, vec), align=1)

    return types.none, emit


@primitive
def prefetch(array: Any, at: Any) -> Any:
    """Ask for a cache line. Any address is safe."""

    def emit(context: Any, builder: Any, a: Any, i: Any) -> None:
        address = _address(context, builder, array, a, i)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    return types.none, emit


def _shuffles(builder: Any, lanes: int, units: int, unit: Any) -> Any:
    """Emit the table of the shuffles that move each subset of `lanes` lanes to the front."""
    name = f"ogive.compress.{lanes}.{units}"
    if name not in builder.module.globals:
        chosen = (np.arange(1 << lanes)[:, None] >> np.arange(lanes)) & 1
        order = np.argsort(1 - chosen, axis=1, kind="stable")
        table = (order[:, :, None] * units + np.arange(units)).astype(f"u{unit.width // 8}")
        data = cgutils.make_bytearray(table.tobytes())
        cgutils.global_constant(builder, name, data).align = 64
    row = ir.VectorType(unit, lanes * units)
    return builder.bitcast(builder.module.globals[name], row.as_pointer())


@primitive
def compress(array: Any, at: Any, vec: Any, chosen: Any) -> Any:
    """Store, from `at` on, the lanes whose bits are set in `chosen`; return where they end.

    Up to a whole vector is overwritten, so `array` needs that much room.
    """

    def emit(context: Any, builder: Any, a: Any, i: Any, x: Any, bits: Any) -> Any:
        if has_feature(context, "avx512vl"):
            name = ""
        elif has_feature(context, "avx2"):
            name, unit, units = "llvm.x86.avx2.permd", I32, 8
        elif has_feature(context, "ssse3"):
            name, unit, units = "llvm.x86.ssse3.pshuf.b.128", I8, 16
        elif has_feature(context, "neon"):
            name, unit, units = "llvm.aarch64.neon.tbl1.v16i8", I8, 16
        else:
            name = ""
        lanes = unit.width * units // vec.lane.bitwidth if name else vec.lanes
        for start in range(0, vec.lanes, lanes):
            part = shuffle(builder, x, x, range(start, start + lanes))
            subset = builder.and_(builder.lshr(bits, I64(start)), I64((1 << lanes) - 1))
            if name:
                table = _shuffles(builder, lanes, units // lanes, unit)
                order = builder.load(builder.gep(table, [subset]))
                packed = call(builder, name, order.type, builder.bitcast(part, order.type), order)
            else:
                mask = builder.bitcast(
                    builder.trunc(subset, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes)
                )
                generic = f"llvm.experimental.vector.compress.{suffix(part.type)}"
                packed = call(builder, generic, part.type, part, mask, part.type(ir.Undefined))
            target = pointer_to(context, builder, array, a, i, VecType(vec.lane, lanes))
            builder.store(builder.bitcast(packed, part.type), target, align=1)
            i = builder.add(i, builder.ctpop(subset))
        return i

    return types.int64, emit


@primitive
def get(array: Any, at: Any) -> Any:
    """Return `array[at]` as int64, without Numba's test for a negative index."""
    vec = _vector(array, 1)

    def emit(context: Any, builder: Any, a: Any, i: Any) -> Any:
        pointer = pointer_to(context, builder, array, a, i, vec)
        value = builder.load(
            builder.bitcast(pointer, context.get_value_type(vec.lane).as_pointer()), align=1
        )
        return context.cast(builder, value, vec.lane, types.int64)

    return types.int64, emit


@primitive
def put(array: Any, at: Any, value: Any) -> Any:
    """Set `array[at]`, without Numba's test for a negative index."""
    vec = _vector(array, 1)

    def emit(context: Any, builder: Any, a: Any, i: Any, x: Any) -> None:
        x = context.cast(builder, x, types.unliteral(value), vec.lane)
        pointer = pointer_to(context, builder, array, a, i, vec)
        builder.store(x, builder.bitcast(pointer, x.type.as_pointer()), align=1)

    return types.none, emit
