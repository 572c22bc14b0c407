"""The `Stats` file on disk."""

import json
import os
import reprlib
from typing import Any

from ogive.core import atomic
from ogive.core.errors import ArgumentTypeError, BadFileError, DataError, MissingFileError
from ogive.sources.locations import located
from ogive.stats import document
from ogive.stats.result import Stats


def dumps(content: dict[str, Any]) -> str:
    """Return strict JSON in ASCII, with a line for each key."""
    return _indented(content, "") + "\n"


def _indented(value: Any, indent: str) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, allow_nan=False)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(key)}: {_indented(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def save(stats: Stats, path: str | os.PathLike[str]) -> None:
    atomic.write_text(_checked(path), dumps(document.encode(stats)))


def load(path: str | os.PathLike[str]) -> Stats:
    fs, [path] = located([_checked(path)])
    try:
        with fs.open(path) as stream:
            return document.decode(json.load(stream))
    except FileNotFoundError:
        raise MissingFileError(f"no such file: {path!r}") from None
    except OSError as error:
        raise BadFileError(path, error.strerror or str(error)) from error
    except DataError as error:
        raise BadFileError(path, str(error)) from None
    except (ValueError, RecursionError) as error:
        raise BadFileError(path, f"it is truncated, or not JSON ({error})") from None


def _checked(path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"path is a string or a Path, not {reprlib.repr(path)}")
    return os.fsdecode(path)
