"""Lists of files with a label each: from class folders, or from a text file."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from io import StringIO
from typing import TypeAlias

from ogive.core.errors import BadFileError, MissingFileError
from ogive.sources import unread, urls
from ogive.sources.faults import counted, note, reading, some
from ogive.sources.filesystem import (
    FileSystem,
    expect_walk,
    is_file,
    is_folder,
    is_subfolder,
    kind_of,
    read_bytes,
    real_path,
    visible_entries,
)

Labelled: TypeAlias = list[tuple[str, int]]
Filter: TypeAlias = Callable[[str], object]


def matcher(globs: Sequence[str], case_sensitive: bool) -> Filter:
    pattern = "|".join(map(fnmatch.translate, globs))
    return re.compile(pattern, 0 if case_sensitive else re.IGNORECASE).match


def in_folders(fs: FileSystem, root: str, wanted: Filter, wanted_folder: Filter) -> Labelled:
    """Return the files in the class folders of `root`, labelled by the folder's sorted position.

    If the class folders hold no files directly, return those in their subfolders. If there are none
    there either, return the files in `root` itself with the label 0.
    """
    if not is_folder(fs, root):
        raise MissingFileError(f"file_root must be a folder, and there is none at {root!r}")
    expect_walk(fs, root)
    passed_over: list[str] = []

    def kept(name: str) -> object:
        if not (found := wanted(name)) and unread.is_image_or_audio(name):
            passed_over.append(name)
        return found

    top, folders = _listed(fs, root, kept)
    direct: Labelled = []
    deeper: Labelled = []
    classes = [folder for folder in folders if wanted_folder(os.path.basename(folder))]
    for label, folder in enumerate(classes):
        files, below = _listed(fs, folder, kept)
        direct += [(path, label) for path in files]
        deeper += [(path, label) for path in _walked(fs, below, kept, set())]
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


def _listed(fs: FileSystem, folder: str, wanted: Filter) -> tuple[list[str], list[str]]:
    """Return the paths of the wanted files in a folder, and those of its subfolders."""
    with reading(folder):
        entries = visible_entries(fs, folder)
    # A dangling link is kept, so that reading it reports the missing data. A pipe is left out,
    # since it might block for ever.
    files = [x.path for x in entries if wanted(x.name) and (x.is_file() or not kind_of(fs, x.path))]
    return files, [x.path for x in entries if is_subfolder(fs, x)]


def _walked(fs: FileSystem, folders: list[str], wanted: Filter, seen: set[str]) -> Iterator[str]:
    for folder in folders:
        if (real := real_path(fs, folder)) not in seen:
            seen.add(real)
            files, below = _listed(fs, folder, wanted)
            yield from files
            yield from _walked(fs, below, wanted, seen)


def in_list(fs: FileSystem, path: str, root: str) -> Labelled:
    """Return the files that a text file lists below `root`: a path and a label on each line."""
    if kind_of(fs, path) is None:
        raise MissingFileError(f"no such file_list: {path!r}")
    with reading(path):
        lines = StringIO(read_bytes(fs, path).decode("utf-8-sig", "surrogateescape"), newline=None)
    numbered = [(i, line.strip()) for i, line in enumerate(lines, 1) if line.strip()]
    if numbered and _is_only_a_path(fs, urls.joined(root, numbered[0][1])):
        return [(urls.joined(root, line), label) for label, (_, line) in enumerate(numbered)]
    found = []
    for number, line in numbered:
        if not (match := re.fullmatch(r"([^\0]*\S)\s+([-+]?\d{1,9})", line)):
            raise BadFileError(
                path,
                f"line {number} is {urls.shown(line)[:80]!r}; in UTF-8, each line must hold a "
                "path, a space and a whole number, or else all must hold only a path that "
                "exists",
            )
        found.append((urls.joined(root, match[1]), int(match[2])))
    return found


def _is_only_a_path(fs: FileSystem, line: str) -> bool:
    # A server may refuse to say whether a name exists, so a URL is judged by its look.
    return not re.search(r"\s[-+]?\d+$", line) if urls.is_url(line) else is_file(fs, line)
