"""DALI pickles sources for its worker processes. ogive has none, so nothing is pickled."""

from typing import TypeVar

from ogive.compat.dali._errors import missing_from as _missing_from

F = TypeVar("F")
__all__ = ["pickle_by_value"]
__getattr__ = _missing_from("pickling")


def pickle_by_value(fun: F) -> F:
    """Return the function unchanged."""
    return fun
