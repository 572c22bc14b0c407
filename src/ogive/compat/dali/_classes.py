"""Operators as objects: the base of the classes in `ops`, and `Compose`."""

from collections.abc import Callable, Iterable
from typing import Any

from ogive.compat.dali._catalog import Entry
from ogive.compat.dali._errors import Refused
from ogive.compat.dali.pipeline._pipeline import listed


def class_of(entry: Entry) -> type:
    """Return the class of an operator."""

    class Operator:
        """An operator with stored arguments.

        Each call adds it to the graph, with inputs and more arguments.
        """

        # Programs subclass this, so the name of its state is mangled.
        def __init__(self, *leading: Any, **arguments: Any) -> None:
            self.__arguments = entry.checked(entry.by_name(leading, arguments))
            self.device = self.__arguments.get("device", "cpu")
            self.preserve = bool(self.__arguments.get("preserve"))

        def __call__(self, *inputs: Any, **arguments: Any) -> Any:
            if not hasattr(self, "_Operator__arguments"):
                raise Refused(f"{type(self).__name__}.__init__ must call super().__init__")
            return entry(inputs, self.__arguments | entry.checked(arguments))

    return Operator


def function_of(entry: Entry) -> Callable[..., Any]:
    """Return the function of an operator."""
    return lambda *inputs, **arguments: entry(inputs, arguments)


class Compose:
    """A chain of operators, each of which takes all the outputs of the one before it.

    A call's inputs and arguments go to the first operator.

    Args:
        op_list: Instances of the classes in `ops`, or any other callables that take nodes.
    """

    def __init__(self, op_list: Iterable[Callable[..., Any]]) -> None:
        if not isinstance(op_list, Iterable):
            raise Refused(f"Compose takes a list of operators, not a {type(op_list).__name__}")
        self._operators = list(op_list)
        for i, x in enumerate(self._operators):
            if isinstance(x, type) or not callable(x):
                raise Refused(f"Compose: item {i} is {x!r}; give an operator, such as ops.Flip()")

    def __call__(self, *inputs: Any, **arguments: Any) -> Any:
        values = list(inputs)
        for operator in self._operators:
            values, arguments = listed(operator(*values, **arguments)), {}
        return values[0] if len(values) == 1 else values
