"""Expanding `~` and glob patterns into paths."""

import fnmatch
import os
from collections.abc import Iterator

from ogive.core.errors import MissingFileError
from ogive.sources import urls
from ogive.sources.filesystem import (
    FileSystem,
    expect_walk,
    is_folder,
    is_subfolder,
    name_exists,
    real_path,
    visible_entries,
)


def expand(fs: FileSystem, path: str) -> list[tuple[str, bool]]:
    """Return the sorted paths that `path` names, each with whether it was given literally."""
    if not urls.is_url(path) and not name_exists(fs, path.split(os.sep)[0]):
        path = os.path.expanduser(path)
    if name_exists(fs, path):
        return [(path, True)]
    # Leading folders that exist are taken literally, even if their names contain wildcards.
    root, steps = path, list[str]()
    while _has_wildcards(root) and not is_folder(fs, root):
        steps.insert(0, os.path.basename(root))
        root = urls.parent(root)
    if not steps:
        raise MissingFileError(f"no such file or folder: {path!r}")
    if "**" in steps[:1] or (steps[0] == "*" and len(steps) > 1):
        expect_walk(fs, root)
    matches = sorted(set(_matches(fs, root, steps)), key=lambda match: match.split(os.sep))
    if not matches:
        raise MissingFileError(f"no file or folder matches {path!r}")
    return [(match, False) for match in matches]


def _below(folder: str, name: str) -> str:
    """Join a listed name to its folder. After two slashes in a key, the name starts with one."""
    return os.path.join(folder, "") + name


def _has_wildcards(step: str) -> bool:
    return any(character in step for character in "*?[")


def _matches(fs: FileSystem, folder: str, steps: list[str]) -> Iterator[str]:
    """Yield the paths below `folder` that match `steps`, the components of a pattern."""
    if not steps:
        yield folder or os.curdir
    elif steps[0] == "":  # The pattern ends in a slash.
        if is_folder(fs, folder):
            yield folder
    elif steps[0] == "**":
        for below in _folders(fs, folder, set()):
            yield from _matches(fs, below, steps[1:])
    else:
        for name in _names(fs, folder, steps[0]):
            if name != "__MACOSX":
                yield from _matches(fs, _below(folder, name), steps[1:])


def _names(fs: FileSystem, folder: str, step: str) -> list[str]:
    """Return the names in a folder that match. As in a shell, `*` skips a leading dot."""
    if not _has_wildcards(step):
        return [step] if name_exists(fs, os.path.join(folder, step)) else []
    try:
        names = [entry.name for entry in fs.list(folder or os.curdir)]
    except OSError:
        return []
    return fnmatch.filter((name for name in names if name[0] != "." or step[0] == "."), step)


def _folders(fs: FileSystem, folder: str, seen: set[str]) -> Iterator[str]:
    """Yield a folder and all readable ones below it, each once even if links form a loop."""
    if (real := real_path(fs, folder)) in seen:
        return
    try:
        entries = visible_entries(fs, folder or os.curdir)
    except OSError:
        return
    seen.add(real)
    yield folder
    for name in [entry.name for entry in entries if is_subfolder(fs, entry)]:
        yield from _folders(fs, _below(folder, name), seen)
