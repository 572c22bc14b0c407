"""Elementwise mathematical functions. Operands broadcast within a sample, as in NumPy.

`abs`, `pow`, `min`, `max` and `clamp` keep an integer dtype. The others convert integers to
float32.

Examples:
    >>> import numpy as np
    >>> clamp(sqrt(np.uint8([4, 25, 100])), 3, 8)
    array([3., 5., 8.], dtype=float32)
"""

from collections.abc import Callable as _Callable

from ogive.fn._arguments import Data as _Data
from ogive.fn._arithmetic import computed as _computed
from ogive.graph.node import operator as _operator


def _unary(name: str, meaning: str) -> _Callable[[_Data], _Data]:
    def function(x: _Data, /) -> _Data:
        return _computed(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Return the {meaning} of each value."
    return _operator(f"math.{name}")(function)


def _binary(name: str, meaning: str) -> _Callable[[_Data, _Data], _Data]:
    def function(a: _Data, b: _Data, /) -> _Data:
        return _computed(name, a, b)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Return {meaning}, value by value."
    return _operator(f"math.{name}")(function)


abs = _unary("abs", "magnitude")
fabs = _unary("fabs", "magnitude, as a float,")
floor = _unary("floor", "floor")
ceil = _unary("ceil", "ceiling")
sqrt = _unary("sqrt", "square root")
rsqrt = _unary("rsqrt", "reciprocal of the square root")
cbrt = _unary("cbrt", "cube root")
exp = _unary("exp", "exponential")
log = _unary("log", "natural logarithm")
log2 = _unary("log2", "logarithm to base 2")
log10 = _unary("log10", "logarithm to base 10")
sin = _unary("sin", "sine")
cos = _unary("cos", "cosine")
tan = _unary("tan", "tangent")
asin = _unary("asin", "inverse sine")
acos = _unary("acos", "inverse cosine")
atan = _unary("atan", "inverse tangent")
sinh = _unary("sinh", "hyperbolic sine")
cosh = _unary("cosh", "hyperbolic cosine")
tanh = _unary("tanh", "hyperbolic tangent")
asinh = _unary("asinh", "inverse hyperbolic sine")
acosh = _unary("acosh", "inverse hyperbolic cosine")
atanh = _unary("atanh", "inverse hyperbolic tangent")
pow = _binary("pow", "a to the power b, which for integers is an integer")
fpow = _binary("fpow", "a to the power b, as a float")
min = _binary("min", "the lesser of a and b, or NaN if one is")
max = _binary("max", "the greater of a and b, or NaN if one is")
atan2 = _binary("atan2", "the angle of the point whose y is a and whose x is b")


@_operator("math.clamp")
def clamp(x: _Data, low: _Data, high: _Data, /) -> _Data:
    """Limit each value to the range from `low` to `high`. If they cross, `high` wins."""
    return _computed("clamp", x, low, high)


__all__ = [
    *("abs", "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "ceil", "clamp"),
    *("cos", "cosh", "exp", "fabs", "floor", "fpow", "log", "log2", "log10", "max", "min", "pow"),
    *("rsqrt", "sin", "sinh", "sqrt", "tan", "tanh"),
]
