"""Python's arithmetic operators, for batches and for the nodes of a graph.

`batch + 1` runs an operator of `ogive.fn`, which is a higher layer than this one. The top-level
package therefore supplies the operators, by calling `provide` when it is imported.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

Operators: TypeAlias = Mapping[str, Callable[..., Any]]
"""The function for each operator, by a name such as "add" or "lt"."""

_load_operators: Callable[[], Operators]


def provide(load: Callable[[], Operators]) -> None:
    """Set the function that returns the operators. It is not called until one is used."""
    global _load_operators
    _load_operators = load


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def apply(self: Any, *other: Any) -> Any:
        return self._operated(name, (*other, self) if reflected else (self, *other))

    return apply


def _both(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, reflected=True)


class Arithmetic:
    """A base class that forwards each of Python's operators to `_operated`."""

    __slots__ = ()
    __array_ufunc__ = None  # Makes NumPy defer to the reflected operator in `array + batch`.
    __hash__ = object.__hash__

    def _operated(self, name: str, operands: tuple[Any, ...]) -> Any:
        return _load_operators()[name](*operands)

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
