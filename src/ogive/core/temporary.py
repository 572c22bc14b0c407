"""Temporary files and folders, tracked so that a process that must exit at once can remove them."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_in_use: set[Path] = set()


@contextmanager
def removed_afterwards(path: Path) -> Iterator[Path]:
    """Remove whatever is at `path` when the block ends, however it ends."""
    try:
        _in_use.add(path)
        yield path
    finally:
        _remove(path)
        _in_use.discard(path)


def remove_all() -> None:
    """Remove the temporary paths of all threads. The process must exit afterwards."""
    for path in _in_use.copy():
        _remove(path)


def _remove(path: Path) -> None:
    if os.path.isdir(path):
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            os.unlink(path)
