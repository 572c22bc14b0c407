"""Another project's JSON file, of which some keys are replaced and the rest kept."""

import json
import os
import re
from typing import Any, NamedTuple

from ogive.core import atomic
from ogive.core.errors import MissingFileError, WriteError
from ogive.sources.faults import FormatError, not_a, reading

_MOST_BYTES = 1 << 28


class JsonFile(NamedTuple):
    path: str
    text: str | None
    """None if there is no such file yet."""
    content: dict[str, Any]


def read(path: str) -> JsonFile:
    if not os.path.lexists(path):
        raise MissingFileError(f"no such file: {path!r}")
    with reading(path), open(path, "rb") as stream:
        head = stream.read(1 << 10)
        if not re.match(rb"(\xef\xbb\xbf)?\s*\{", head):
            raise not_a("a JSON object", head)
        try:
            text = (head + stream.read(_MOST_BYTES)).decode()
            return JsonFile(path, text, json.loads(text.removeprefix("\ufeff")))
        except (ValueError, RecursionError) as error:
            raise FormatError(f"it is truncated, or not JSON ({error})") from None


def check_writable(path: str) -> None:
    # Blobs in the cache are shared by every revision with that content, so none may be changed.
    if os.path.islink(path) and re.search(r"/blobs/[0-9a-f]{40,64}$", os.path.realpath(path)):
        raise WriteError(
            f"cannot write {path}: it is a link into the Hugging Face cache; replace the link "
            "with a copy of the file, or use a folder from `hf download --local-dir`"
        )
    atomic.check_writable(path)


def replace(old: JsonFile, content: dict[str, Any], indent: int) -> None:
    """Write `content` with the old file's formatting, so that a diff shows only what changed."""
    check_writable(old.path)
    before = old.text or "\n"
    if match := re.search(r'\{\s*\n( +)"', before):
        indent = len(match[1])
    text = json.dumps(content, indent=indent, ensure_ascii=before.isascii())
    text = text.encode(errors="backslashreplace").decode()  # A lone surrogate stays an escape.
    atomic.write_text(old.path, text + "\n" * before.endswith("\n"))
