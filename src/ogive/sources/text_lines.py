"""The lines of a text file that lists a dataset, as any editor or shell saves it."""

from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from typing import Any

from ogive.core.errors import MissingFileError
from ogive.sources.faults import reading
from ogive.sources.filesystem import FileSystem, kind_of


def numbered_lines(fs: FileSystem, path: str, what: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their numbers. `what` names a missing file."""
    if kind_of(fs, path) is None:
        raise MissingFileError(f"no such {what}: {path!r}")
    with reading(path), fs.open(path) as stream:
        raw: Any = stream
        buffered = BufferedReader(raw, 1 << 20)
        wide = buffered.peek(2).startswith((b"\xff\xfe", b"\xfe\xff"))  # PowerShell writes UTF-16.
        text = TextIOWrapper(buffered, "utf-16" if wide else "utf-8", "surrogateescape")
        for number, line in enumerate(text, 1):
            # Files that were joined have a byte order mark at the start of each part.
            if line := line.removeprefix("\ufeff").strip():
                yield number, line
