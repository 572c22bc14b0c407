"""The decorators of the functions that a kernel may call. Any other call is refused."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

from ogive.kernels.compiler import source

F = TypeVar("F", bound=Callable[..., Any])


class Role(Enum):
    INLINE = auto()
    ROUTINE = auto()
    PRIMITIVE = auto()


def inline(function: F) -> F:
    """Mark a function that is translated anew at each call, so that constants fold into it."""
    return _marked(function, Role.INLINE)


def routine(function: F) -> F:
    """Mark a function that is rarely run. It is compiled once, for size, and is not inlined."""
    return _marked(function, Role.ROUTINE)


def primitive(function: F) -> F:
    """Mark a function that runs during translation, on `Value`s, and emits its own instructions."""
    return _marked(function, Role.PRIMITIVE)


def _marked(function: F, role: Role) -> F:
    vars(function)["kernel_role"] = role
    if role is not Role.PRIMITIVE:
        source.keep(function)
    return function


def role_of(function: Any) -> Role | None:
    return getattr(function, "kernel_role", None)
