"""Python's arithmetic operators, for batches and for the nodes of a graph."""

from collections.abc import Callable
from typing import Any


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Any, *other: Any) -> Any:
        return self._operated(name, (*other, self) if reflected else (self, *other))

    return apply


def _both(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, reflected=True)


class Arithmetic:
    __slots__ = ()
    __array_ufunc__ = None  # Makes NumPy defer to the reflected operator in `array + batch`.
    __hash__ = object.__hash__

    def _operated(self, name: str, operands: tuple[Any, ...]) -> Any:
        from ogive.fn._arithmetic import OPERATORS

        return OPERATORS[name](*operands)

    __add__, __radd__ = _both("add")
    __sub__, __rsub__ = _both("sub")
    __mul__, __rmul__ = _both("mul")
    __truediv__, __rtruediv__ = _both("truediv")
    __floordiv__, __rfloordiv__ = _both("floordiv")
    __mod__, __rmod__ = _both("mod")
    __pow__, __rpow__ = _both("pow")
    __and__, __rand__ = _both("and_")
    __or__, __ror__ = _both("or_")
    __xor__, __rxor__ = _both("xor")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __neg__, __pos__, __abs__ = map(_operator, ("neg", "pos", "abs"))
