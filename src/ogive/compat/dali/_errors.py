"""The classes of error that DALI programs catch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ogive.core.errors import DataError, LayoutError, OgiveError


class Refused(OgiveError, RuntimeError):
    """DALI raises RuntimeError for nearly everything."""


class RefusedData(Refused, ValueError):
    """For some faults of the data, such as its layout, DALI raises ValueError instead."""


class Unsupported(OgiveError, NotImplementedError):
    """A part of DALI that ogive does not have."""


class _UnsupportedName(Unsupported, AttributeError):
    """It is also an AttributeError, so that `hasattr` and imports keep working."""


def unsupported(what: str, kind: type[Unsupported] = Unsupported) -> Unsupported:
    return kind(f"ogive does not support {what}; docs/dali.md lists what it does")


def missing_from(owner: str) -> Callable[[str], Any]:
    """Return a `__getattr__` that refuses each name."""

    def refuse(name: str) -> Any:
        raise unsupported(f"{owner}.{name}", _UnsupportedName)

    return refuse


@contextmanager
def as_dali() -> Iterator[None]:
    """Re-raise ogive's errors as the classes that DALI raises."""
    try:
        yield
    except (Refused, Unsupported):
        raise
    except OgiveError as error:
        kind = RefusedData if isinstance(error, LayoutError | DataError) else Refused
        raise kind(str(error)) from error
