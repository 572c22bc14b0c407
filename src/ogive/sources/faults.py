"""Errors and notes about files, worded alike for every format."""

import json
import logging
import os
from collections.abc import Sequence
from errno import errorcode
from types import TracebackType
from typing import Any

from ogive.core.errors import BadFileError, DTypeError, OgiveError, missing_extra
from ogive.core.messages import argument

_LFS_POINTER = b"version https://git-lfs"


class FormatError(Exception):
    """Why a file cannot be read. `reading` adds the name of the file."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        """Unlike `str(error)`, this is still a `Message` if it was one."""


class UnmeasurableError(BadFileError, DTypeError):
    """An intact file, or an entry of one, whose values are not real numbers."""


class reading:
    """A context that reports any failure to read as a `BadFileError` naming `path`.

    Libraries raise nearly every built-in exception, both for damage and for features that they
    lack, so only a reader's own `FormatError` can say which of the two it is. Running out of memory
    is not the file's fault, and neither is a missing package of the pip extra `extra`. Those errors
    keep other types, so that `on_error="skip"` does not hide them.
    """

    __slots__ = ("extra", "path")

    def __init__(self, path: str, extra: str = "all") -> None:
        self.path, self.extra = path, extra

    def __enter__(self) -> None:
        return None

    def __exit__(
        self, cls: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not isinstance(error, Exception) or isinstance(error, OgiveError | MemoryError):
            return
        if isinstance(error, ImportError):
            raise missing_extra(
                f"reading {self.path} needs {error.name or error}", self.extra
            ) from error
        if isinstance(error, FormatError):
            reason = error.reason
        elif isinstance(error, EOFError):
            reason = str(truncated("it ends too soon"))
        elif isinstance(error, OSError) and error.errno and error.errno in errorcode:
            reason = os.strerror(error.errno)  # Some libraries put their own text in `strerror`.
        else:
            reason = str(unexplained(str(error) or type(error).__name__))
        raise BadFileError(self.path, reason) from error


def unmeasurable(what: str) -> str:
    """Return the `Unmeasurable.reason` for an entry that holds `what`."""
    return f"{what}, which cannot be measured; " + argument("exclude") + " it"


def not_a(what: str, head: bytes) -> FormatError:
    """Return the error for a file that starts with `head` and so is not `what`."""
    if not head:
        return FormatError("it is empty")
    if head.startswith(_LFS_POINTER):
        return FormatError("it is a Git LFS pointer, not the data; run `git lfs pull`")
    return FormatError(f"it is not {what} (it starts with {head[:12]!r})")


def damaged(detail: str) -> FormatError:
    """Return the error for a file that is known to violate its format."""
    return FormatError(f"it is damaged ({detail})")


def unsupported(what: str, remedy: str) -> FormatError:
    """Return the error for an intact file that holds `what`, which ogive cannot read."""
    return FormatError(f"it is valid, but ogive cannot read {what}; " + remedy)


def unexplained(said: str, what: str = "it") -> FormatError:
    """Return the error for `what`, which a library failed to decode with the message `said`."""
    return FormatError(
        f"decoding {what} failed, so either it is damaged or it uses a feature that ogive cannot "
        f"read (the library says: {' '.join(said.split())})"
    )


def parsed_json(text: bytes, what: str) -> Any:
    """Parse JSON that a format requires. The error calls it `what`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise damaged(f"{what} is not valid JSON: {error}") from error


def truncated(detail: str) -> FormatError:
    """Return the error for a file that ends too soon."""
    return FormatError(f"it is truncated ({detail}); copy or download it again")


def changed() -> FormatError:
    """Return the error for a file that was modified after its header was read."""
    return FormatError("it has changed since ogive.open listed it; open it again")


def note(message: str) -> None:
    """Tell the user, in one line, about something that was left out or assumed."""
    logging.getLogger("ogive").warning("%s", message)


def note_skipped(error: BadFileError) -> None:
    """Tell the user that a broken file was left out. The log record has the error as `skipped`."""
    extra = {"skipped": BadFileError(error.path, error.reason)}  # A copy holds no traceback.
    logging.getLogger("ogive").warning("skipped %s: %s", error.path, error.reason, extra=extra)


def confirms(name: str, value: object) -> str:
    """Return the end of a note about a guess, which names the argument that silences the note."""
    return argument(name, value) + " confirms the guess"


def some(names: Sequence[str], most: int = 3) -> str:
    """List the first few of `names`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(count: int, noun: str) -> str:
    """Return "1 file" or "2 files"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
