"""Lists of files with a label each: from class folders, or from a text file."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import TypeAlias

from ogive.core.errors import BadFileError, MissingFileError
from ogive.sources import unread
from ogive.sources.faults import counted, note, reading, some
from ogive.sources.patterns import is_hidden, leads_down

Labelled: TypeAlias = list[tuple[str, int]]
Filter: TypeAlias = Callable[[str], object]


def matcher(globs: Sequence[str], case_sensitive: bool) -> Filter:
    pattern = "|".join(map(fnmatch.translate, globs))
    return re.compile(pattern, 0 if case_sensitive else re.IGNORECASE).match


def in_folders(root: str, wanted: Filter, wanted_folder: Filter) -> Labelled:
    """Return the files in the folders of `root`, which are numbered in order as the classes.

    If they hold none, return the files that lie deeper in them, and failing that those of `root`.
    """
    if not os.path.isdir(root):
        raise MissingFileError(f"file_root must be a folder, and there is none at {root!r}")
    passed_over: list[str] = []

    def kept(name: str) -> object:
        if not (found := wanted(name)) and unread.is_image_or_audio(name):
            passed_over.append(name)
        return found

    top, folders = _listed(root, kept)
    direct: Labelled = []
    deeper: Labelled = []
    classes = [folder for folder in folders if wanted_folder(os.path.basename(folder))]
    for label, folder in enumerate(classes):
        files, below = _listed(folder, kept)
        direct += [(path, label) for path in files]
        deeper += [(path, label) for path in _walked(below, kept, set())]
    flat = [(path, 0) for path in top]
    found, *rest = [files for files in (direct, deeper, flat) if files] or [[]]
    if passed_over:
        note(f"left out {unread.described(passed_over)}")
    if left_out := [path for files in rest for path, _ in files]:
        note(
            f"left out {counted(len(left_out), 'file')} not at the depth of the class folders' "
            f"own: {some(left_out)}; pass files= to read them"
        )
    return found


def _listed(folder: str, wanted: Filter) -> tuple[list[str], list[str]]:
    with reading(folder), os.scandir(folder) as scan:
        entries = sorted((x for x in scan if not is_hidden(x.name)), key=attrgetter("name"))
    # A dangling link is missing data, which reading it will report. A pipe might block for ever.
    files = [x.path for x in entries if wanted(x.name) and (x.is_file() or not os.path.exists(x))]
    return files, [x.path for x in entries if leads_down(x)]


def _walked(folders: list[str], wanted: Filter, seen: set[str]) -> Iterator[str]:
    for folder in folders:
        if (real := os.path.realpath(folder)) not in seen:
            seen.add(real)
            files, below = _listed(folder, wanted)
            yield from files
            yield from _walked(below, wanted, seen)


def in_list(path: str, root: str) -> Labelled:
    """Return the files that a text file lists below `root`: a path and a label on each line."""
    if not os.path.exists(path):
        raise MissingFileError(f"no such file_list: {path!r}")
    with reading(path), open(path, encoding="utf-8-sig", errors="surrogateescape") as lines:
        numbered = [(i, line.strip()) for i, line in enumerate(lines, 1) if line.strip()]
    if numbered and os.path.isfile(os.path.join(root, numbered[0][1])):
        return [(os.path.join(root, line), label) for label, (_, line) in enumerate(numbered)]
    found = []
    for number, line in numbered:
        if not (match := re.fullmatch(r"([^\0]*\S)\s+([-+]?\d{1,9})", line)):
            raise BadFileError(
                path,
                f"line {number} is {line[:80]!r}; in UTF-8, each line must hold a path, a space "
                "and a whole number, or else all must hold only a path that exists",
            )
        found.append((os.path.join(root, match[1]), int(match[2])))
    return found
