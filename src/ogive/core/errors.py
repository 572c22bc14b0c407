"""Errors. Each derives from `OgiveError` and from the built-in class a caller would catch."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

# AxisError derives from NumPy's. It is loaded on first use, so that `import ogive` needs no NumPy.
if TYPE_CHECKING:
    from ogive.core.axes import AxisError as AxisError
else:

    def __getattr__(name: str) -> type:
        if name != "AxisError":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ogive.core.axes import AxisError

        return AxisError


class OgiveError(Exception):
    """The base of every error that ogive raises on purpose."""

    _call = ""
    """The name of the public function that failed, which starts the message."""

    @property
    def _message(self) -> str:
        """The message without the call. It may be a `Message`, which records its arguments."""
        only_text = len(self.args) == 1 and isinstance(self.args[0], str)
        return self.args[0] if only_text else super().__str__()

    def __str__(self) -> str:
        return f"{self._call}{self._message}"


@contextmanager
def named(call: str) -> Iterator[None]:
    """Prefix errors with the name of a public function, unless they already have one."""
    try:
        yield
    except OgiveError as error:
        error._call = error._call or f"{call}: "
        raise


class ArgumentError(OgiveError, ValueError):
    """A bad call: an argument's value is not allowed."""


class ArgumentTypeError(OgiveError, TypeError):
    """A bad call: an argument is the wrong kind of thing."""


class LayoutError(ArgumentError):
    """The data's layout or rank does not suit the call."""


class DataError(OgiveError, ValueError):
    """The data cannot be measured as asked."""


class DTypeError(OgiveError, TypeError):
    """The data's dtype cannot be measured, or cannot be pooled with the rest."""


class MissingGroupError(OgiveError, KeyError):
    """No group of a `Stats` has this label."""


class NotComputableError(OgiveError, RuntimeError):
    """A meter was asked for results before it had seen any values."""


class MissingExtraError(OgiveError, ImportError):
    """An optional dependency is not installed."""


def missing_extra(need: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f'{need}: run `pip install ".[{extra}]"` in ogive\'s folder')


class MissingFileError(OgiveError, FileNotFoundError):
    """A path or pattern names no data."""


class ClusterError(OgiveError, ConnectionError):
    """A Dask cluster cannot be reached, or has failed."""


class StorageError(OgiveError, RuntimeError):
    """A request for remote data failed or was refused, or the object changed while it was read.

    The file itself may be intact, so `on_error="skip"` does not skip it.
    """

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    @property
    def _message(self) -> str:
        return f"cannot read {self.path}: " + self.reason


class WriteError(OgiveError, OSError):
    """An output could not be written."""


class BadFileError(DataError, OSError):
    """One file is broken or unreadable. `on_error="skip"` skips exactly these errors."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __reduce__(self) -> tuple[object, ...]:
        # Dask would rebuild it as a plain OSError, which fails.
        return type(self), (self.path, self.reason), vars(self)

    @property
    def _message(self) -> str:
        return f"cannot read {self.path}: " + self.reason
