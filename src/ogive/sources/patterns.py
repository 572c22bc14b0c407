"""From what a user typed to the paths it stands for."""

import glob
import os
from collections.abc import Iterator

from ogive.core.errors import MissingFileError


def expand(path: str) -> list[tuple[str, bool]]:
    """Return the paths that `path` stands for, sorted, and whether each was spelt out."""
    if not os.path.lexists(path.split(os.sep)[0]):
        path = os.path.expanduser(path)
    if os.path.lexists(path):
        return [(path, True)]
    # Leading folders that exist are names too, whatever characters they hold.
    root, steps = path, list[str]()
    while not os.path.isdir(root) and root != os.path.dirname(root):
        root, step = os.path.split(root)
        steps.insert(0, step)
    if not any(character in step for step in steps for character in "*?["):
        raise MissingFileError(f"no such file or folder: {path!r}")
    matches = sorted(set(_matches(root, steps)), key=lambda match: match.split(os.sep))
    if not matches:
        raise MissingFileError(f"no file or folder matches {path!r}")
    return [(match, False) for match in matches]


def is_hidden(name: str) -> bool:
    return name[0] == "." or name == "__MACOSX"


def leads_down(entry: os.DirEntry[str]) -> bool:
    """Whether `entry` is a folder, or a link to one other than those that it lies in."""
    if not entry.is_symlink():
        return entry.is_dir()
    if not os.path.isdir(entry):
        return False
    here = os.path.realpath(os.path.dirname(entry.path))
    return not os.path.join(here, "").startswith(os.path.join(os.path.realpath(entry), ""))


def _matches(folder: str, steps: list[str]) -> Iterator[str]:
    if not steps:
        yield folder or os.curdir
    elif steps[0] == "":  # After a final slash.
        if os.path.isdir(folder):
            yield folder
    elif steps[0] == "**":  # `glob` would follow a loop of links round and round.
        for below in _folders(folder, set()):
            yield from _matches(below, steps[1:])
    else:
        for name in glob.glob(steps[0], root_dir=folder or None):
            if name != "__MACOSX":
                yield from _matches(os.path.join(folder, name), steps[1:])


def _folders(folder: str, seen: set[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in seen or not os.path.isdir(real) or not os.access(real, os.R_OK):
        return
    seen.add(real)
    yield folder
    with os.scandir(real) as scan:
        names = sorted(each.name for each in scan if not is_hidden(each.name) and leads_down(each))
    for name in names:
        yield from _folders(os.path.join(folder, name), seen)
