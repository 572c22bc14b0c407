"""Recognising DICOM files that have no extension. This does not need pydicom."""

import os
from collections import defaultdict
from collections.abc import Iterable

from ogive.sources.archives.visiting import visit
from ogive.sources.filesystem import FileSystem, is_file
from ogive.sources.formats import File

HEAD = 132
"""How many of a file's first bytes `looks_like_dicom` needs."""


def looks_like_dicom(head: bytes) -> bool:
    """Whether a file has DICOM's mark, or else starts with an early element of group 2 or 8."""
    if head[128:HEAD] == b"DICM":
        return True
    little = head[:2] in (b"\2\0", b"\x08\0") and head[3:4] == b"\0"
    explicit = head[4:6] in (b"UL", b"CS", b"UI", b"OB", b"DA", b"TM")
    implicit = head[5:8] == b"\0\0\0" and head[4] > 0 and head[2] in (0, 1, 5, 8, 0x12, 0x16)
    return (little and (explicit or implicit)) or (head[:3] == b"\0\x08\0" and explicit)


def is_dicom(fs: FileSystem, path: str) -> bool:
    try:
        if not is_file(fs, path):
            return False
        with fs.open(path) as stream:
            return looks_like_dicom(stream.read(HEAD))
    except OSError:
        return False


def likely_dicom(fs: FileSystem, files: Iterable[File]) -> list[File]:
    """Return those of `files` that are in a folder where a sample of three holds DICOM."""
    folders = defaultdict(list)
    for file in files:
        folders[os.path.dirname(file.path)].append(file)

    def if_dicom(first: File) -> list[File]:
        found = folders[os.path.dirname(first.path)]
        tried = {0, len(found) // 2, len(found) - 1}
        return found if any(is_dicom(fs, found[i].path) for i in tried) else []

    firsts = [found[0] for found in folders.values()]
    return [file for found in visit(fs, if_dicom, firsts) for file in found]
