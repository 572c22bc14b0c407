"""Keeping machine code on disk between processes.

The cache only saves time: a read-only folder, a full disk or a damaged file costs one compile. Each
version of the kernels has a folder of its own, with a file for each kernel and dtype.
"""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite

from ogive.core import atomic
from ogive.kernels.compiler import source, target

KEPT_VERSIONS = 8
"""Several installations and processors may share one place, so a few versions stay."""
KEPT_DAYS = 30

_PREFIX = "ogive-kernels-"

unsaved: list[str] = []
"""What this process has compiled and could not save."""


def cached(name: str, compile_it: Callable[[], bytes]) -> bytes:
    """Return the object file of this name from the cache, or compile it and save it there."""
    folders = _folders if source.is_current() else tuple
    for folder in folders():
        with suppress(OSError):
            saved = (folder / name).read_bytes()
            if saved[:32] == _checksum(name, code := saved[32:]):
                _mark_used(folder)
                return code
    code = compile_it()
    for folder in folders():
        with suppress(OSError):
            _make(folder)
            with atomic.new_file(str(folder / name)) as file:
                file.write(_checksum(name, code) + code)
            return code
    unsaved.append(name)
    return code


def places() -> list[Path]:
    """Return the folders in which versions are kept."""
    return [folder.parent for folder in _folders()]


def _folders() -> Iterator[Path]:
    """Yield the folders of this version, in the order in which they are tried."""
    if named := os.environ.get("OGIVE_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(os.path.expanduser(named), _version())
        return
    yield Path(__file__).with_name("__pycache__") / _version()
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # A container's user may have no home.
        if (own := user_cache_path("ogive", appauthor=False)).is_absolute():
            yield own / _version()


@cache
def _version() -> str:
    """Return a name that changes with anything on which the machine code depends."""
    python = sys.version_info[:2], object.__basicsize__
    about = repr((target.host(), llvmlite.__version__, python)).encode()
    return _PREFIX + hashlib.sha256(source.digest() + about).hexdigest()[:16]


def _checksum(name: str, code: bytes) -> bytes:
    """Hash the code and its name, so that an intact file under the wrong name is not run."""
    return hashlib.sha256(f"{_version()}/{name}\0".encode() + code).digest()


@cache
def _mark_used(folder: Path) -> None:
    with suppress(OSError):
        os.utime(folder)


def _make(folder: Path) -> None:
    """Make a version's folder if it is new, and then delete the versions that are out of use."""
    if folder.is_dir():
        return
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # Another process may be pruning too.
        ours = (
            x for x in folder.parent.iterdir() if re.fullmatch(_PREFIX + "[0-9a-f]{16}", x.name)
        )
        others = sorted(((x.stat().st_mtime, x) for x in ours if x != folder), reverse=True)
        for rank, (used, other) in enumerate(others, 2):
            if rank > KEPT_VERSIONS or used < time.time() - KEPT_DAYS * 86400:
                shutil.rmtree(other, ignore_errors=True)
