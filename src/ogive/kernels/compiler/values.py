"""The scalars and vectors of a kernel under construction. Each operation emits an instruction.

Arithmetic wraps in the dtype, a Python number takes the other operand's dtype, and a scalar is
broadcast over the lanes of a vector. Nothing is contracted or reordered unless `fma` asks for it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, DType

Operand: TypeAlias = "Value | float"
POINTER = DType("pointer", "p", dtypes.INT64.storage, dtypes.INT64.storage)
"""The dtype of an address that LLVM knows to be one. It has no arithmetic: see `memory.offset`."""
_I32 = ir.IntType(32)


@cache
def llvm_type(dtype: DType, lanes: int = 0) -> Any:
    """Return the type of a register. float16 is held as its bits: see `conversions`."""
    if dtype is POINTER:
        return ir.PointerType()
    if dtype.kind == "f" and dtype.itemsize > 2:
        lane = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        lane = ir.IntType(1 if dtype is BOOL else 8 * dtype.itemsize)
    return ir.VectorType(lane, lanes) if lanes else lane


def _binary(floating: str, signed: str, unsigned: str = "") -> Callable[..., "Value"]:
    def emit(self: "Value", other: Operand) -> "Value":
        a, b = aligned(self, other)
        name = {"f": floating, "i": signed}.get(a.dtype.kind, unsigned or signed)
        return a.new(getattr(a.builder, name)(a.raw, b.raw))

    return emit


def _reflected(forward: Callable[..., "Value"]) -> Callable[["Value", float], "Value"]:
    return lambda self, other: forward(self.like(other), self)


def _comparison(symbol: str) -> Callable[["Value", Operand], "Value"]:
    def emit(self: "Value", other: Operand) -> "Value":
        a, b = aligned(self, other)
        floating = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": floating, "i": "icmp_signed"}.get(a.dtype.kind, "icmp_unsigned")
        return a.new(getattr(a.builder, name)(symbol, a.raw, b.raw), BOOL)

    return emit


class Value:
    """A register: a vector of `lanes` values of `dtype`, or a scalar if `lanes` is 0."""

    __slots__ = ("builder", "dtype", "raw")

    def __init__(self, builder: Any, raw: Any, dtype: DType) -> None:
        self.builder, self.raw, self.dtype = builder, raw, dtype

    @property
    def lanes(self) -> int:
        return getattr(self.raw.type, "count", 0)

    def new(self, raw: Any, dtype: DType | None = None) -> "Value":
        return Value(self.builder, raw, dtype or self.dtype)

    def like(self, number: float | Sequence[float]) -> "Value":
        """Return a constant of this dtype: a number in as many lanes as this, or a vector."""
        return constant(self.builder, number, self.dtype, self.lanes)

    def spread(self, lanes: int) -> "Value":
        """Return a scalar in each of `lanes` lanes, and a vector as it is."""
        if self.lanes or not lanes:
            return self
        one = llvm_type(self.dtype, 1)(ir.Undefined)
        return pick([self.new(self.builder.insert_element(one, self.raw, _I32(0)))], [0] * lanes)

    def lane(self, index: int) -> "Value":
        return self.new(self.builder.extract_element(self.raw, _I32(index)))

    def to(self, dtype: DType) -> "Value":
        """Convert as C does. float16 is not supported, and floats must fit the integer dtype."""
        if dtype is self.dtype:
            return self
        if dtype is BOOL:
            return self.ne(0)
        wider = self.dtype is BOOL or dtype.itemsize > self.dtype.itemsize
        sign = "s" if (dtype if self.dtype.kind == "f" else self.dtype).kind == "i" else "u"
        if self.dtype.kind == "f":
            name = ("fpext" if wider else "fptrunc") if dtype.kind == "f" else f"fpto{sign}i"
        elif dtype.kind == "f":
            name = f"{sign}itofp"
        else:
            name = ("sext" if sign == "s" else "zext") if wider else "trunc"
        return self.new(getattr(self.builder, name)(self.raw, llvm_type(dtype, self.lanes)), dtype)

    def bits(self, dtype: DType) -> "Value":
        """Return the same bits as `dtype`."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        return self.new(self.builder.bitcast(self.raw, llvm_type(dtype, lanes)), dtype)

    __add__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __mul__ = _binary("fmul", "mul")
    __truediv__ = _binary("fdiv", "sdiv", "udiv")
    """Toward zero, for integers."""
    __mod__ = _binary("frem", "srem", "urem")
    __and__, __or__, __xor__ = _binary("", "and_"), _binary("", "or_"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr", "lshr")
    __radd__, __rsub__ = _reflected(__add__), _reflected(__sub__)
    __rmul__, __rtruediv__ = _reflected(__mul__), _reflected(__truediv__)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    eq, ne = _comparison("=="), _comparison("!=")

    def __neg__(self) -> "Value":
        return self.new(self.builder.fneg(self.raw)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> "Value":
        return self ^ (1 if self.dtype is BOOL else -1)

    def __abs__(self) -> "Value":
        return intrinsic("fabs", self) if self.dtype.kind == "f" else where(self < 0, -self, self)

    def __bool__(self) -> bool:
        raise TypeError("a kernel's value is not known while the kernel is written")


def constant(builder: Any, number: float | Sequence[float], dtype: DType, lanes: int = 0) -> Value:
    kind: Any = float if dtype in (dtypes.FLOAT32, dtypes.FLOAT64) else int
    if isinstance(number, Sequence):
        return Value(builder, llvm_type(dtype, len(number))(list(map(kind, number))), dtype)
    content = [kind(number)] * lanes if lanes else kind(number)
    return Value(builder, llvm_type(dtype, lanes)(content), dtype)


def aligned(*operands: Operand) -> list[Value]:
    """Broadcast operands of one dtype to the same number of lanes.

    At least one must be a `Value`.
    """
    values = [x for x in operands if isinstance(x, Value)]
    widest = max(values, key=lambda x: x.lanes)
    assert all(x.dtype is widest.dtype for x in values), [x.dtype for x in values]
    return [x.spread(widest.lanes) if isinstance(x, Value) else widest.like(x) for x in operands]


def call(name: str, result: Value, *arguments: Value) -> Value:
    """Call a function of LLVM or of the C library that returns a value like `result`."""
    module, raw = result.builder.module, [x.raw for x in arguments]
    function = module.globals.get(name) or ir.Function(
        module, ir.FunctionType(result.raw.type, [x.type for x in raw]), name
    )
    return result.new(result.builder.call(function, raw))


def intrinsic(name: str, *operands: Operand) -> Value:
    """Apply an intrinsic of LLVM, such as floor, sqrt or copysign, whose operands are alike."""
    first, *rest = aligned(*operands)
    vector = f"v{first.lanes}" if first.lanes else ""
    return call(f"llvm.{name}.{vector}{llvm_type(first.dtype).intrinsic_name}", first, first, *rest)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """Return a * b + c, fused where the processor can."""
    return intrinsic("fmuladd", a, b, c)


def where(mask: Value, a: Operand, b: Operand) -> Value:
    x, y = (each.spread(mask.lanes) for each in aligned(a, b))
    return x.new(x.builder.select(mask.raw, x.raw, y.raw))


def minimum(a: Value, b: Operand) -> Value:
    """Return the lesser, and `b` if either is NaN."""
    return where(a < b, a, b)


def maximum(a: Value, b: Operand) -> Value:
    """Return the greater, and `b` if either is NaN."""
    return where(a > b, a, b)


def clamp(value: Value, low: Operand, high: Operand) -> Value:
    return minimum(maximum(value, low), high)


def pick(vectors: Sequence[Value], lanes: Sequence[int]) -> Value:
    """Shuffle: return the given `lanes` of the concatenation of equally long `vectors`."""
    size, first = vectors[0].lanes, vectors[0]
    used = sorted({lane // size for lane in lanes})
    if len(used) > 2:  # One instruction draws from two vectors.
        low = set(used[: len(used) // 2])
        halves = [
            pick(vectors, [lane if (lane // size in low) == side else spare for lane in lanes])
            for side, spare in ((True, used[0] * size), (False, used[-1] * size))
        ]
        count = len(lanes)
        return pick(halves, [i + count * (lane // size not in low) for i, lane in enumerate(lanes)])
    order = [used.index(lane // size) * size + lane % size for lane in lanes]
    a, b = vectors[used[0]].raw, vectors[used[-1]].raw
    return first.new(first.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(order))(order)))


def transposed(rows: Sequence[Value]) -> list[Value]:
    """Transpose eight vectors of eight lanes, in rounds that x86 and NEON both can do."""

    def weave(a: Value, b: Value, run: int, group: int) -> list[Value]:
        return [
            pick([a, b], [
                side + base + start + i
                for base in range(half, 8, group)
                for start in range(0, group // 2, run)
                for side in (0, 8)
                for i in range(run)
            ])
            for half in (0, group // 2)
        ]  # fmt: skip

    x = [v for i in (0, 2, 4, 6) for v in weave(rows[i], rows[i + 1], 1, 4)]
    x = [v for i in (0, 1, 4, 5) for v in weave(x[i], x[i + 2], 2, 4)]
    pairs = [weave(x[i], x[i + 4], 4, 8) for i in range(4)]
    return [pair[half] for half in (0, 1) for pair in pairs]
