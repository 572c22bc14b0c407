"""Portable vectors for Numba kernels: generic LLVM vectors behind Python's operators.

A `Vec` has a lane type and count, and LLVM maps it onto whatever registers the processor has.
Arithmetic wraps in the lane type, a scalar operand is cast to it, and comparisons give vectors
of booleans. Nothing is contracted or reordered unless a kernel asks with `fma` or `total`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vec: TypeAlias = Any
LANES = 8
I32 = ir.IntType(32)


class VecType(types.Type):  # type: ignore[misc]
    def __init__(self, lane: Any, lanes: int) -> None:
        self.lane, self.lanes = lane, lanes
        super().__init__(f"Vec({lane}x{lanes})")

    @property
    def floating(self) -> bool:
        return isinstance(self.lane, types.Float)

    @property
    def signed(self) -> bool:
        return bool(getattr(self.lane, "signed", False))


class _VecModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vec: VecType) -> None:
        lane = manager.lookup(vec.lane).get_value_type()
        super().__init__(manager, vec, ir.VectorType(lane, vec.lanes))


register_model(VecType)(_VecModel)


def primitive(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Any:
    """Make a function for kernels from `define(*argument types) -> (result type, emit)`.

    `emit(context, builder, *argument values)` writes the LLVM instructions.
    """

    def typer(_: Any, *args: Any) -> Any:
        result, emit = define(*args)
        packed = types.StarArgTuple.from_types(args)

        def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return emit(context, builder, *cgutils.unpack_tuple(builder, values[0]))

        return result(packed), codegen

    typer.__name__, typer.__doc__ = define.__name__, define.__doc__
    return intrinsic(prefer_literal=True)(typer)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Emit a call to the LLVM intrinsic `name`."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def suffix(kind: Any) -> str:
    """Return how the names of LLVM's intrinsics spell a vector type."""
    return f"v{kind.count}{kind.element.intrinsic_name}"


def shuffle(builder: Any, a: Any, b: Any, order: Any) -> Any:
    """Emit the vector of the lanes `order` of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(list(order)))


def has_feature(context: Any, name: str) -> bool:
    """Tell whether code is being built for a processor with this x86 feature, or for "neon"."""
    triple, _, features = context.codegen().magic_tuple()
    if name == "neon":
        return bool(triple.startswith(("aarch64", "arm64")))
    return "+" + name in features.split(",")


def _operand(context: Any, builder: Any, value: Any, kind: Any, vec: VecType) -> Any:
    if isinstance(kind, VecType):
        return value
    lane = context.cast(builder, value, types.unliteral(kind), vec.lane)
    first = builder.insert_element(context.get_value_type(vec)(ir.Undefined), lane, I32(0))
    return shuffle(builder, first, first, [0] * vec.lanes)


def _binary(functions: list[Any], emit: Callable[..., Any], compares: bool = False) -> None:
    def typer(a: Any, b: Any) -> VecType | None:
        if isinstance(a, VecType) and (a == b or isinstance(b, types.Number)):
            return VecType(types.boolean, a.lanes) if compares else a
        return None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vec, other = signature.args
        return emit(builder, vec, args[0], _operand(context, builder, args[1], other, vec))

    for function in functions:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, VecType, types.Any)(lower)


def _arithmetic(name: str, floating: str, signed: str, unsigned: str) -> None:
    def emit(builder: Any, vec: VecType, a: Any, b: Any) -> Any:
        return getattr(builder, floating if vec.floating else signed if vec.signed else unsigned)(
            a, b
        )

    _binary([getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")], emit)


def _compare(builder: Any, symbol: str, vec: VecType, a: Any, b: Any) -> Any:
    if vec.floating:
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)
    return (builder.icmp_signed if vec.signed else builder.icmp_unsigned)(symbol, a, b)


def _comparison(name: str, symbol: str) -> None:
    _binary([getattr(operator, name)], lambda b, *rest: _compare(b, symbol, *rest), compares=True)


_arithmetic("add", "fadd", "add", "add")
_arithmetic("sub", "fsub", "sub", "sub")
_arithmetic("mul", "fmul", "mul", "mul")
_arithmetic("truediv", "fdiv", "", "")
_arithmetic("and", "", "and_", "and_")
_arithmetic("or", "", "or_", "or_")
_arithmetic("xor", "", "xor", "xor")
_arithmetic("lshift", "", "shl", "shl")
_arithmetic("rshift", "", "ashr", "lshr")
for _pair in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _comparison(*_pair)

type_callable(operator.invert)(lambda _: lambda a: a if isinstance(a, VecType) else None)
lower_builtin(operator.invert, VecType)(lambda _, builder, __, args: builder.not_(args[0]))


def _lane(kind: Any) -> Any:
    """Return the lane type named by a vector, an array or a class such as `np.int32`."""
    return kind.lane if isinstance(kind, VecType) else kind.dtype


@primitive
def splat(value: Any, kind: Any, lanes: Any) -> Any:
    """Return `lanes` copies of a scalar, with the lane type of `kind`."""
    vec = VecType(_lane(kind), lanes.literal_value)
    return vec, lambda context, builder, x, *_: _operand(context, builder, x, value, vec)


@primitive
def iota(like: Any) -> Any:
    """Return 0, 1, 2, ... as a vector like `like`."""
    return like, lambda _, __, x: x.type(list(range(like.lanes)))


@primitive
def where(mask: Any, a: Any, b: Any) -> Any:
    """Return the lanes of `a` where `mask` holds and of `b` elsewhere; one may be a scalar."""
    vec = a if isinstance(a, VecType) else b

    def emit(context: Any, builder: Any, m: Any, x: Any, y: Any) -> Any:
        x, y = _operand(context, builder, x, a, vec), _operand(context, builder, y, b, vec)
        return builder.select(m, x, y)

    return vec, emit


def _extreme(symbol: str) -> Any:
    def extreme(a: Any, b: Any) -> Any:
        def emit(context: Any, builder: Any, x: Any, y: Any) -> Any:
            y = _operand(context, builder, y, b, a)
            if not a.floating:
                return builder.select(_compare(builder, symbol, a, x, y), x, y)
            # Told that there is no NaN, every processor needs one instruction.
            name = f"llvm.{'minnum' if symbol == '<' else 'maxnum'}.{suffix(x.type)}"
            result = call(builder, name, x.type, x, y)
            result.fastmath.add("nnan")
            return result

        return a, emit

    return primitive(extreme)


# Neither argument may hold NaN.
minimum, maximum = _extreme("<"), _extreme(">")


@primitive
def fma(a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused where the processor can."""
    return a, lambda _, builder, *x: call(
        builder, f"llvm.fmuladd.{suffix(x[0].type)}", x[0].type, *x
    )


@primitive
def floor(a: Any) -> Any:
    return a, lambda _, builder, x: call(builder, f"llvm.floor.{suffix(x.type)}", x.type, x)


@primitive
def convert(a: Any, kind: Any) -> Any:
    """Convert each lane's value to the lane type of `kind`. True becomes -1."""
    to = VecType(_lane(kind), a.lanes)

    def emit(context: Any, builder: Any, x: Any) -> Any:
        wider = getattr(a.lane, "bitwidth", 1) < to.lane.bitwidth
        if a.floating:
            name = ("fpext" if wider else "fptrunc") if to.floating else "fptosi"
        elif to.floating:
            name = "sitofp" if a.signed else "uitofp"
        else:
            name = ("sext" if a.signed or a.lane == types.boolean else "zext") if wider else "trunc"
        return getattr(builder, name)(x, context.get_value_type(to))

    return to, lambda context, builder, x, _: emit(context, builder, x)


@primitive
def reinterpret(a: Any, kind: Any) -> Any:
    """Return the bits of a vector or scalar as the lane type of `kind`."""
    to = _lane(kind)
    if isinstance(a, VecType):
        to = VecType(to, a.lanes * a.lane.bitwidth // to.bitwidth)
    return to, lambda context, builder, x, _: builder.bitcast(x, context.get_value_type(to))


def _relabel(kind: Callable[[int], Any]) -> Any:
    def relabel(a: Any) -> Any:
        to = VecType(kind(a.lane.bitwidth), a.lanes)
        return to, lambda context, builder, x: builder.bitcast(x, context.get_value_type(to))

    return primitive(relabel)


# The same bits in lanes of the same width.
as_signed = _relabel(lambda bits: getattr(types, f"int{bits}"))
as_unsigned = _relabel(lambda bits: getattr(types, f"uint{bits}"))
as_float = _relabel(lambda bits: getattr(types, f"float{bits}"))


@primitive
def width(a: Any) -> Any:
    """Return the number of bits in a lane of a vector, or an element of an array."""
    return types.int64, lambda context, *_: context.get_constant(types.int64, _lane(a).bitwidth)


@primitive
def from_half(a: Any) -> Any:
    """Return as float32 the float16 values held in the low bits of 32-bit lanes."""
    to = VecType(types.float32, a.lanes)

    def emit(context: Any, builder: Any, x: Any) -> Any:
        floats = context.get_value_type(to)
        if has_feature(context, "f16c") or has_feature(context, "neon"):
            halves = builder.trunc(x, ir.VectorType(ir.IntType(16), a.lanes))
            return builder.fpext(
                builder.bitcast(halves, ir.VectorType(ir.HalfType(), a.lanes)), floats
            )

        # Without the instruction LLVM calls a runtime routine that Numba does not link.
        def each(value: int) -> Any:
            return x.type([value] * a.lanes)

        size = builder.and_(x, each(0x7FFF))
        special = builder.icmp_signed(">=", size, each(0x7C00))
        rebias = builder.select(special, each(224 << 23), each(112 << 23))
        normal = builder.add(builder.shl(size, each(13)), rebias)
        small = builder.fmul(builder.sitofp(size, floats), floats([2.0**-24] * a.lanes))
        subnormal = builder.icmp_signed("<", size, each(0x400))
        size = builder.select(subnormal, builder.bitcast(small, x.type), normal)
        sign = builder.shl(builder.and_(x, each(0x8000)), each(16))
        return builder.bitcast(builder.or_(size, sign), floats)

    return to, emit


@primitive
def bitmask(mask: Any) -> Any:
    """Return an integer whose bit i is lane i of a vector of booleans."""
    return types.int64, lambda _, builder, m: builder.zext(
        builder.bitcast(m, ir.IntType(mask.lanes)), ir.IntType(64)
    )


@primitive
def from_bitmask(bits: Any, like: Any) -> Any:
    """Return the vector of booleans, as long as `like`, whose `bitmask` is `bits`."""

    def emit(context: Any, builder: Any, b: Any, x: Any) -> Any:
        places = x.type([1 << i for i in range(like.lanes)])
        spread = builder.and_(_operand(context, builder, b, types.int64, like), places)
        return builder.icmp_signed("==", spread, places)

    return VecType(types.boolean, like.lanes), emit


@primitive
def popcount(bits: Any) -> Any:
    return types.int64, lambda _, builder, x: builder.ctpop(x)


@primitive
def first_bit(bits: Any) -> Any:
    """Return the position of the lowest set bit, or 64."""
    return types.int64, lambda _, builder, x: builder.cttz(x, cgutils.false_bit)


def _scalar(vec: VecType) -> Any:
    return types.float64 if vec.floating else types.int64


@primitive
def lane(a: Any, index: Any) -> Any:
    """Return one lane, as int64 or float64."""
    return _scalar(a), lambda context, builder, x, i: context.cast(
        builder, builder.extract_element(x, i), a.lane, _scalar(a)
    )


def _reduction(symbol: str) -> Any:
    def reduce(a: Any) -> Any:
        def emit(context: Any, builder: Any, x: Any) -> Any:
            while (half := x.type.count // 2) > 0:
                low = shuffle(builder, x, x, range(half))
                high = shuffle(builder, x, x, range(half, 2 * half))
                if symbol == "+":
                    x = (builder.fadd if a.floating else builder.add)(low, high)
                else:
                    x = builder.select(_compare(builder, symbol, a, low, high), low, high)
            return context.cast(builder, builder.extract_element(x, I32(0)), a.lane, _scalar(a))

        return _scalar(a), emit

    return primitive(reduce)


# Over all lanes, in the lane type and in the same order on every processor.
total, least, greatest = _reduction("+"), _reduction("<"), _reduction(">")


@primitive
def transpose(rows: Any) -> Any:
    """Transpose a tuple of eight vectors of eight lanes."""

    def emit(context: Any, builder: Any, packed: Any) -> Any:
        # Each round interleaves `run` lanes within groups of `group`, as x86 and NEON both can.
        def weave(a: Any, b: Any, run: int, group: int) -> list[Any]:
            return [
                shuffle(builder, a, b, [
                    side + base + start + i
                    for base in range(half, 8, group)
                    for start in range(0, group // 2, run)
                    for side in (0, 8)
                    for i in range(run)
                ])
                for half in (0, group // 2)
            ]  # fmt: skip

        x = cgutils.unpack_tuple(builder, packed)
        x = [v for i in (0, 2, 4, 6) for v in weave(x[i], x[i + 1], 1, 4)]
        x = [v for i in (0, 1, 4, 5) for v in weave(x[i], x[i + 2], 2, 4)]
        pairs = [weave(x[i], x[i + 4], 4, 8) for i in range(4)]
        return context.make_tuple(builder, rows, [pair[h] for h in (0, 1) for pair in pairs])

    return rows, emit
