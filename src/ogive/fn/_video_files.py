"""Finding the files of a video reader, and the part of each that its list asks for."""

import math
import os
import re
from typing import Any, NamedTuple

import numpy as np

from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, MissingFileError
from ogive.fn import _arguments as read
from ogive.fn._stored_files import absolute, with_archives
from ogive.sources import labelled, urls
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.faults import reading
from ogive.sources.filesystem import LOCAL, FileSystem, kind_of, read_bytes
from ogive.sources.listing import as_paths
from ogive.sources.locations import located
from ogive.sources.video.index import VideoIndex

_GLOBS = ("*.avi", "*.m4v", "*.mkv", "*.mov", "*.mp4", "*.webm")
_NUMBER = r"(?:\s+([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?))?"
_LINE = re.compile(rf"([^\0]*?\S)\s+([-+]?\d{{1,9}}){_NUMBER}{_NUMBER}")


class Entry(NamedTuple):
    path: str
    label: int
    start: float = 0
    end: float | None = None


class Bounds(NamedTuple):
    """How the start and the end of an entry are to be read."""

    in_frames: bool
    start_up: bool
    end_up: bool

    def of(self, entry: Entry, video: VideoIndex) -> tuple[int, int]:
        """Return the first frame of an entry, and the one before which it ends."""
        if entry.start == entry.end:
            return 0, 0
        end = self._frame(entry.end, video, self.end_up) if entry.end else len(video)
        return self._frame(entry.start, video, self.start_up) if entry.start else 0, end

    def _frame(self, value: float, video: VideoIndex, up: bool) -> int:
        edges = numbers = np.arange(len(video) + 1.0)
        if not self.in_frames:  # The last frame is taken to last as long as the average one.
            seconds = video.seconds()
            edges = np.append(seconds, seconds[-1] + (seconds[-1] / max(len(video) - 1, 1) or 1))
        place = np.interp(value + edges[-1] if value < 0 else value, edges, numbers)
        # Rounding first keeps a time that is a frame's own from moving to its neighbour.
        return (math.ceil if up else math.floor)(round(float(place), 4))


def video_files(
    root: Any, listing: Any, names: Any, labels: Any, storage_options: Any
) -> tuple[FileSystem, list[Entry], bool]:
    """Return the file system and the entries, and whether the entries' labels are an output."""
    for name, path in (("file_root", root), ("file_list", listing)):
        if not isinstance(path, str | bytes | os.PathLike | None):
            raise ArgumentTypeError(f"{name} must be one path, not {path!r}")
    names = [] if names is None else as_paths(names)
    # DALI's defaults, which programs also pass, are empty strings and lists.
    way = read.at_most_one(
        file_root=root or None, file_list=listing or None, filenames=names or None
    )
    if way is None:
        raise ArgumentError("give file_root, file_list or filenames")
    if way == "filenames":
        fs, entries = LOCAL, _named(names, labels)
    elif labels is not None and np.size(labels):
        raise ArgumentError("labels go with filenames; a folder or a file_list has its own")
    else:
        fs, (place,) = located(as_paths([root or listing]), storage_options, LOCAL)
        with ArchiveFileSystem(fs).reporting() as overlay:
            entries = (_in_folders if root else _in_list)(overlay, absolute(place))
    fs, paths = located([entry.path for entry in entries], storage_options, fs)
    paths = [absolute(path) for path in paths]
    entries = [entry._replace(path=path) for entry, path in zip(entries, paths, strict=True)]
    return with_archives(fs, paths), entries, way != "filenames" or labels is not None


def _named(paths: list[str], labels: Any) -> list[Entry]:
    numbers = read.constant("labels", () if labels is None else labels).ravel()
    numbers = numbers if len(numbers) else np.arange(len(paths))
    if len(numbers) != len(paths) or not (np.abs(numbers) < 2**31).all() or (numbers % 1).any():
        raise ArgumentError(f"labels must be {len(paths)} int32 numbers, one for each file")
    return [Entry(path, int(label)) for path, label in zip(paths, numbers, strict=True)]


def _in_folders(overlay: ArchiveFileSystem, root: str) -> list[Entry]:
    fs = with_archives(overlay.base, [os.path.join(root, "")], overlay)
    found = labelled.in_folders(fs, root, labelled.matcher(_GLOBS, False), lambda _: True)
    if not found:
        raise MissingFileError(f"No files found in {root} that match {' '.join(_GLOBS)}")
    return [Entry(*pair) for pair in found]


def _in_list(fs: FileSystem, path: str) -> list[Entry]:
    if kind_of(fs, path) is None:
        raise MissingFileError(f"no such file_list: {path!r}")
    with reading(path):
        lines = read_bytes(fs, path).decode("utf-8-sig", "surrogateescape").split("\n")
    entries, base = [], urls.parent(path) if urls.is_url(path) else ""
    for number, line in enumerate(map(str.strip, lines), 1):
        if match := _LINE.fullmatch(line):
            bounds = [float(x) for x in match.groups()[2:] if x]
            entries.append(Entry(absolute(match[1], base), int(match[2]), *bounds))
        elif line:
            raise BadFileError(
                path,
                f"line {number} is {urls.shown(line)[:80]!r}; each line must hold a path and a "
                "whole number, which a start and an end may follow",
            )
    if not entries:
        raise MissingFileError(f"No files found in {path}")
    return entries
