"""Refusing the names of torchvision that ogive does not have."""

from collections.abc import Callable
from typing import NoReturn

from ogive.core.errors import OgiveError


class _Unsupported(OgiveError, NotImplementedError, AttributeError):
    """It is also an AttributeError, so that `hasattr` and imports keep working."""


def missing_from(module: str) -> Callable[[str], NoReturn]:
    """Return a `__getattr__` for a module, which refuses each name."""

    def refuse(name: str) -> NoReturn:
        path = module.removeprefix("ogive.compat.")
        raise _Unsupported(
            f"ogive does not support {path}.{name}; see docs/reference/torchvision.md"
        )

    return refuse
