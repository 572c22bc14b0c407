"""What Python's operators and built-in functions mean inside a kernel.

A number is a Python number if it is known at compile time, and otherwise a `Value`. A scalar
`Value` is a bool, an int64 or a float64, and behaves as Python's would. Where it cannot, as on
overflow, a constant is rejected and any other value is checked in bounds mode
(OGIVE_BOUNDSCHECK=1). Vectors follow the rules in `vectors`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

from ogive.core.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from ogive.kernels.compiler.function import checked, current, require
from ogive.kernels.compiler.values import Value, intrinsic, where

Number: TypeAlias = Any
"""A bool, an int, a float or a `Value`."""
Operator: TypeAlias = Callable[[Any, Any], Any]

_DTYPES = {bool: BOOL, int: INT64, float: FLOAT64}
_BITWISE = operator.and_, operator.or_, operator.xor
_SHIFTS = operator.lshift, operator.rshift
_CHECKED = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}
_ORDERINGS = operator.lt, operator.le, operator.gt, operator.ge
_COMPARISONS = (*_ORDERINGS, operator.eq, operator.ne)
_METHODS: dict[Operator, Operator] = {operator.eq: Value.eq, operator.ne: Value.ne}
_TOO_WIDE = "an integer does not fit 64 bits"
MODULAR = (*_CHECKED, *_BITWISE, operator.lshift)
"""The operators whose result's low 64 bits depend only on those of their operands."""


def wrapped(number: int) -> int:
    """Return the int64 that has the low 64 bits of `number`.

    In a kernel, the `+ - * << & | ^ ~` written inside this call may overflow.
    """
    return (int(number) + (1 << 63)) % (1 << 64) - (1 << 63)


# Types.


def is_number(x: Any) -> bool:
    return type(x) is Value or type(x) in _DTYPES


def is_vector(x: Any) -> bool:
    return type(x) is Value and x.lanes > 0


def dtype_of(x: Any) -> DType:
    if not is_number(x):
        raise TypeError(f"a number is needed, not a {type(x).__name__}")
    return x.dtype if type(x) is Value else _DTYPES[type(x)]


def cast(x: Number, dtype: DType, lanes: int = 0) -> Value:
    """Return a number as a `Value` of `dtype`, in `lanes` lanes. It keeps an integer's low bits."""
    own = dtype_of(x)
    if (own.kind == "f" and dtype.kind != "f") or (dtype is BOOL and own is not BOOL):
        raise TypeError(f"{own} cannot stand for {dtype}; convert it first")
    if isinstance(x, Value):
        return x.to(dtype).spread(lanes)
    if dtype.kind in "iu":
        # A lane may be given as a bit pattern, but a scalar is signed.
        half = 1 << 8 * dtype.itemsize - 1
        if not -half <= x < (half if dtype is INT64 and not lanes else 2 * half):
            raise OverflowError(f"{x} does not fit {dtype}")
    return current().code.constant(x, dtype, lanes)


def lift(x: Number) -> Value:
    """Return a number as a `Value` of its own type."""
    return x if isinstance(x, Value) else cast(x, dtype_of(x))


def as_int(x: Number) -> Value:
    """Return an int or a bool as an int64."""
    if is_vector(x):
        raise TypeError("a scalar is needed, not a vector")
    return cast(x, INT64)


def low_bits(x: Number) -> Number:
    """Return `wrapped` of an integer."""
    return as_int(x) if isinstance(x, Value) else wrapped(operator.index(x))


def common_type(*numbers: Number) -> tuple[DType, int]:
    """Return the dtype and lanes of a variable that may hold any of `numbers`.

    A bool can stand for an int, because the two compute alike. An int cannot stand for a float.
    """
    kinds = {(dtype_of(x), x.lanes if isinstance(x, Value) else 0) for x in numbers}
    if kinds == {(BOOL, 0), (INT64, 0)}:
        return INT64, 0
    if len(kinds) > 1:
        names = sorted(f"{dtype} x {lanes}" if lanes else dtype.name for dtype, lanes in kinds)
        raise TypeError(f"the types differ: {' and '.join(names)}")
    return kinds.pop()


def as_vectors(*numbers: Number) -> list[Value]:
    """Broadcast scalars to the type of the vectors among `numbers`, which must have one type."""
    if not (vectors := [x for x in numbers if is_vector(x)]):
        raise TypeError("a vector is needed, not a scalar")
    dtype, lanes = common_type(*vectors)
    return [cast(x, dtype, lanes) for x in numbers]


def expect(x: Number, holds: Callable[[Any], Any], error: type[Exception], reason: str) -> None:
    """Refuse a constant for which `holds` is false, and check any other number in bounds mode."""
    if not isinstance(x, Value):
        if not holds(x):
            raise error(reason)
    elif checked():
        require(holds(x), error, reason)


# Operators.


def binary(op: Operator, a: Number, b: Number, wraps: bool = False) -> Number:
    """Apply an operator. If it `wraps`, integers may overflow even in bounds mode."""
    kinds = {dtype_of(a), dtype_of(b)}
    if not (isinstance(a, Value) or isinstance(b, Value)):
        return op(a, b)
    if op is operator.pow:
        raise TypeError("** takes only constants")
    if is_vector(a) or is_vector(b):
        _check_beside_vector(op, a, b)
        return _vector_binary(op, *as_vectors(a, b))
    if FLOAT64 in kinds or op is operator.truediv:
        return _float_binary(op, a, b)
    if kinds == {BOOL} and op in _BITWISE:
        return op(lift(a), lift(b))
    return _int_binary(op, a, b, wraps)


def _check_beside_vector(op: Operator, a: Number, b: Number) -> None:
    """Check a scalar operand that is truncated to the lane type, where that would change the
    result.
    """
    vector, scalar = (a, b) if is_vector(a) else (b, a)
    if is_vector(scalar) or dtype_of(scalar) is not INT64 or vector.dtype.kind not in "iu":
        return
    bits = 8 * vector.dtype.itemsize
    if op in _SHIFTS and scalar is b:
        expect(
            b, lambda n: (n >= 0) & (n < bits), ValueError, f"a shift is not from 0 to {bits - 1}"
        )
    elif op in _ORDERINGS and bits < 64:
        low = -1 << bits - 1 if vector.dtype.kind == "i" else 0
        reason = f"a scalar that is compared does not fit {vector.dtype}"
        expect(scalar, lambda x: (x >= low) & (x < low + (1 << bits)), OverflowError, reason)


def _vector_binary(op: Operator, a: Value, b: Value) -> Value:
    arithmetic = {"f": (*_CHECKED, operator.truediv), "b": _BITWISE}
    if op not in (*_COMPARISONS, *arithmetic.get(a.dtype.kind, (*_CHECKED, *_BITWISE, *_SHIFTS))):
        raise TypeError(f"vectors of {a.dtype} have no {op.__name__}")
    result: Value = _METHODS.get(op, op)(a, b)
    return result


def _float_binary(op: Operator, a: Number, b: Number) -> Value:
    if op not in (*_COMPARISONS, *_CHECKED, operator.truediv):
        raise TypeError(f"floats have no {op.__name__} in a kernel")
    whole = [x if dtype_of(x) is INT64 else 0 for x in (a, b) if dtype_of(x) is not FLOAT64]
    # Python compares an int with a float, and divides two ints, without first rounding them.
    for x in whole if op in _COMPARISONS or len(whole) == 2 else ():
        reason = "an integer beyond 2**53 needs float() here"
        expect(x, lambda x: (x >= -(2**53)) & (x <= 2**53), OverflowError, reason)
    if op is operator.truediv:
        expect(b, truth, ZeroDivisionError, "division by zero")
    result: Value = _METHODS.get(op, op)(cast(a, FLOAT64), cast(b, FLOAT64))
    return result


def _int_binary(op: Operator, a: Number, b: Number, wraps: bool) -> Value:
    x, y = as_int(a), as_int(b)
    if op in (operator.floordiv, operator.mod):
        return _floor_division(op, x, y if isinstance(b, Value) else int(b))
    if op in _SHIFTS:
        count = y if isinstance(b, Value) else b
        expect(count, lambda n: (n >= 0) & (n < 64), ValueError, "a shift is not from 0 to 63")
    if checked() and not wraps:
        if op is operator.lshift:
            require((x << y >> y).eq(x), OverflowError, _TOO_WIDE)
        elif op in _CHECKED:
            pair = getattr(x.builder, f"{_CHECKED[op]}_with_overflow")(x.raw, y.raw)
            require(~x.new(x.builder.extract_value(pair, 1), BOOL), OverflowError, _TOO_WIDE)
    result: Value = _METHODS.get(op, op)(x, y)
    return result


def _floor_division(op: Operator, x: Value, y: Value | int) -> Value:
    """Return `x // y` or `x % y`. Python rounds down, where the processor rounds toward zero."""
    expect(y, truth, ZeroDivisionError, "division by zero")
    if isinstance(y, int) and y > 0 and not y & y - 1:
        return x & y - 1 if op is operator.mod else x >> y.bit_length() - 1
    y = as_int(y)
    if checked() and op is operator.floordiv:
        require(x.ne(-1 << 63) | y.ne(-1), OverflowError, _TOO_WIDE)
    # The processor would trap on a divisor of 0, or on the lowest integer divided by -1.
    x, y = where(y.eq(-1), -x, x), where((y + 1).bits(UINT64) < 2, 1, y)
    rest = x % y
    too_high = rest.ne(0) & ((rest ^ y) < 0)
    return where(too_high, rest + y, rest) if op is operator.mod else x / y - too_high.to(INT64)


def truth(x: Any) -> Number:
    if is_vector(x) or not is_number(x):
        raise TypeError("only a scalar is true or false in a kernel")
    return x.to(BOOL) if isinstance(x, Value) else bool(x)


def logical_not(x: Any) -> Number:
    holds = truth(x)
    return ~holds if isinstance(holds, Value) else not holds


def negative(x: Number) -> Number:
    return -x if dtype_of(x).kind == "f" else binary(operator.sub, 0, x)


def inverted(x: Number) -> Number:
    return ~x if is_vector(x) and x.dtype is BOOL else binary(operator.xor, x, -1)


# Built-in functions, for scalars of which at least one is known only at run time.


def _extreme(beats: Operator, *numbers: Number) -> Value:
    if len(numbers) < 2:
        raise TypeError("min and max take two numbers or more")
    dtype, _ = common_type(*numbers)
    return reduce(lambda a, b: where(beats(b, a), b, a), (cast(x, dtype) for x in numbers))


def _abs(x: Value) -> Value:
    return abs(x) if x.dtype is FLOAT64 else where(as_int(x) < 0, negative(x), as_int(x))


def _int(x: Value) -> Value:
    if x.dtype is FLOAT64:
        reason = "a float is NaN, or does not fit a 64-bit integer"
        expect(x, lambda x: (x >= -(2.0**63)) & (x < 2.0**63), OverflowError, reason)
    return x.to(INT64)


def _sqrt(x: Value) -> Value:
    expect(x := x.to(FLOAT64), lambda x: ~(x < 0), ValueError, "the root of a negative number")
    return intrinsic("sqrt", x)


BUILT_IN: dict[Any, Callable[..., Number]] = {
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    abs: _abs,
    bool: truth,
    int: _int,
    float: lambda x: x.to(FLOAT64),
    math.floor: lambda x: _int(intrinsic("floor", x) if x.dtype is FLOAT64 else x),
    math.sqrt: _sqrt,
    math.isinf: lambda x: abs(x.to(FLOAT64)).eq(math.inf),
}


def built_in(function: Any, numbers: tuple[Any, ...]) -> Number:
    """Apply one of `BUILT_IN`."""
    if any(is_vector(x) or not is_number(x) for x in numbers):
        raise TypeError(f"{function.__name__} takes only scalars")
    known = not any(isinstance(x, Value) for x in numbers)
    return (function if known else BUILT_IN[function])(*numbers)
