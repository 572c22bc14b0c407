"""Checks of plain arguments."""

import reprlib
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.core.messages import argument

MOST_THREADS = 1024


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(argument(name) + f" must be one of {', '.join(allowed)}; not {value!r}")
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(
            argument(name) + f" must be True or False, not {reprlib.repr(value)}"
        )
    return bool(value)


def number(name: str, value: Any, kind: type, allowed: str) -> Any:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if not isinstance(value, kind):
        raise ArgumentTypeError(argument(name) + f" must be {allowed}, not {reprlib.repr(value)}")
    return value


def whole(name: str, value: object, least: int, most: int = 2**63 - 1) -> int:
    count = int(number(name, value, Integral, "a whole number"))
    if not least <= count <= most:
        bounds = f"from {least} to {most}" if count > most or most < 2**31 else f"{least} or more"
        raise ArgumentError(argument(name) + f" must be {bounds}, not {count}")
    return count


def seed(value: object) -> int:
    return whole("seed", value, -(2**63), 2**64 - 1)


def not_newer(number: int, newest: int) -> None:
    """Refuse a saved state whose format is from a later version."""
    if number > newest:
        raise ArgumentError(
            f"the state has format {number}, and this version of ogive reads up to format "
            f"{newest}; upgrade ogive"
        )
