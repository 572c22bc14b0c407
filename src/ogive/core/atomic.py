"""Atomic writes of files and folders.

The output is written under a temporary name beside its target, and renamed once it is complete.
"""

import errno
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from ogive.core.errors import ArgumentError, OgiveError, WriteError
from ogive.core.temporary import removed_afterwards

_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Replace the file at `path` atomically, following links. Pipes and devices are written to."""
    path = os.fsdecode(path)
    with _as_write_error(path):
        if (stream := _stream(path)) is not None:
            print(end="", file=sys.stdout, flush=True)  # What was printed earlier comes first.
            with open(stream, "w", encoding="utf-8", closefd=isinstance(stream, str)) as file:
                file.write(text)
            return
        with _draft_file(path) as draft:
            draft.write(text.replace("\n", os.linesep).encode())


@contextmanager
def new_file(path: str) -> Iterator[BinaryIO]:
    """Yield a temporary file, which replaces the target of `path` if the block raises nothing."""
    with _as_write_error(path), _draft_file(path) as draft:
        yield draft


@contextmanager
def new_folder(path: str) -> Iterator[Callable[[str], AbstractContextManager[BinaryIO]]]:
    """Build a folder under a temporary name, and rename it to `path` if the block raises nothing.

    The yielded function takes a relative name and opens a new file in that folder.
    """
    target = Path(os.path.realpath(path))
    draft = _beside(target)

    def new(name: str) -> AbstractContextManager[BinaryIO]:
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        return _draft_file(str(draft / name))

    with _as_write_error(path), removed_afterwards(draft):
        draft.mkdir()
        yield new
        if target.exists():
            shutil.copymode(target, draft)
            target.rmdir()  # Fails unless it is empty.
        draft.rename(target)


def refuse_url(path: str) -> None:
    """Raise if an output is a URL. The message leaves out the rest, which may hold a secret."""
    if match := re.match(r"[a-zA-Z][\w+.:-]+://", path):
        raise ArgumentError(
            f"cannot write to a URL ({match[0]}...); write to a local path, and upload that"
        )


def check_writable(path: str) -> None:
    """Raise early the error that `write_text` would raise, as far as it can be predicted."""
    with _as_write_error(path):
        if _stream(path) is None:
            tempfile.TemporaryFile(dir=_target(path).parent).close()


@contextmanager
def _draft_file(path: str) -> Iterator[BinaryIO]:
    target = _target(path)
    with removed_afterwards(_beside(target)) as draft:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def _beside(target: Path) -> Path:
    return target.with_name(f".ogive-{secrets.token_hex(8)}.tmp")


def _stream(path: str) -> int | str | None:
    """Return what to open if `path` is a descriptor, a pipe or a device."""
    # Opening a descriptor by name would truncate the file that a shell has redirected it to.
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", path):
        return int(match[1])
    special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return _STREAMS.get(path, path if special else None)


def _target(path: str) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_dir() or path.endswith(os.sep):
        raise OSError(errno.EISDIR, "it is a folder; name a file")
    if not target.parent.is_dir():
        raise OSError(errno.ENOENT, "its folder does not exist")
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, "it is read-only")
    return target


@contextmanager
def _as_write_error(path: str) -> Iterator[None]:
    refuse_url(path)
    try:
        yield
    except OgiveError:  # An error from reading an input must not be reported as a write error.
        raise
    except OSError as error:
        raise WriteError(f"cannot write {path}: {error.strerror or error}") from error
