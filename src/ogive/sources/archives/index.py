"""The members of an archive, arranged as the folder that unpacking it would give."""

import posixpath
from collections import defaultdict
from typing import TYPE_CHECKING, NamedTuple, Self

from ogive.sources.archives.outline import Outline
from ogive.sources.faults import FormatError, counted, some

if TYPE_CHECKING:
    from zipfile import ZipInfo

GREATEST_RATIO = 10_000
"""All-zero masks shrink about 1,000 times in gzip and zip, and 7,000 times in xz."""
ALWAYS_ALLOWED = 2 << 30
_MOST_LINKS = 40  # Linux follows as many in a row.


class Member(NamedTuple):
    start: int
    """The offset of its data in the decompressed tar, or that of its header in a zip."""
    size: int
    extents: list[tuple[int, int]] | None = None
    """For a sparse file, the offset and length of each run that is stored. The rest is zeros."""
    zipped: "ZipInfo | None" = None

    @property
    def stop(self) -> int:
        """Where its data ends in the decompressed tar."""
        return self.start + (self.size if self.extents is None else sum(n for _, n in self.extents))


class Index:
    """Names are relative, and have no `.` or `..`. The archive's own folder is ""."""

    def __init__(self, archive_size: int) -> None:
        self.files: dict[str, Member] = {}
        self.folders: dict[str, dict[str, None]] = {"": {}}
        """The names in each folder."""
        self.has_hole = False
        """Whether far more zeros follow a member than a tar is ever padded with."""
        self._archive_size, self._unpacked = archive_size, 0
        self._links: dict[str, str] = {}
        self._left_out: dict[str, list[str]] = defaultdict(list)

    @classmethod
    def of(cls, outline: Outline) -> Self:
        """Return an index that can list the members of an archive, but not find their data."""
        index = cls(0)
        index.files = {name: Member(-1, size) for name, size in outline.sizes.items()}
        index.finish()
        return index

    def check_size(self, unpacked: int) -> None:
        """Refuse a decompression bomb, as soon as a header declares it."""
        if unpacked > ALWAYS_ALLOWED and unpacked > GREATEST_RATIO * self._archive_size:
            raise FormatError(
                f"its {self._archive_size:,} bytes expand to {unpacked:,} or more, which is past "
                f"the limit of {GREATEST_RATIO:,} times an archive's size; if you trust it, "
                "unpack it"
            )

    def add_file(self, given: str, member: Member) -> None:
        self._unpacked += member.size
        self.check_size(self._unpacked)
        if name := self._claimed(given):
            self.files[name] = member

    def add_folder(self, given: str) -> None:
        if name := _normal(given):
            self._make_folder(name)

    def add_hard_link(self, given: str, target: str) -> None:
        """A hard link names an earlier member by its path from the archive's top."""
        if (member := self.files.get(_normal(target) or "")) is None:
            self._leave_link(given)
        elif _normal(given) != _normal(target) and (name := self._claimed(given)):
            self.files[name] = member

    def add_symbolic_link(self, given: str, target: str) -> None:
        if name := self._claimed(given):
            self._links[name] = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))

    def finish(self) -> None:
        """Follow the symbolic links, and put the files in their folders."""
        for name, target in self._links.items():
            for _ in range(_MOST_LINKS):
                target = self._links.get(target, target)
            if target in self.files:
                self.files[name] = self.files[target]
            else:
                self._leave_link(name)
        for name in self.files:
            folder, _, base = name.rpartition("/")
            if folder not in self.folders:
                self._make_folder(folder)
            self.folders[folder][base] = None
        for name in sorted(self.files.keys() & self.folders.keys()):
            del self.files[name]
            self._left_out["a folder has the same name"].append(name)

    def notes(self, path: str) -> list[str]:
        """Return what to tell the user about the members of the archive at `path`."""
        notes = [
            f"left out {counted(len(names), 'member')} of {path} ({some(names)}), as {reason}"
            for reason, names in self._left_out.items()
        ]
        if self.has_hole:
            notes.append(
                f"{path} has over 1 MiB of zeros in place of a header, so members may be missing; "
                "check that its download finished"
            )
        return notes

    def _leave_link(self, given: str) -> None:
        self._left_out["a link is followed only to a file in the same archive"].append(given)

    def _claimed(self, given: str) -> str | None:
        """Return the name for a new member. It replaces any earlier one, as when unpacking."""
        if (name := _normal(given)) is None:
            self._left_out["a name with .. could lead out of the archive"].append(given)
        elif not name:
            self._left_out["a file needs a name"].append(repr(given))
        elif name in self.files or name in self._links:
            self._left_out["a later member has the same name"].append(name)
            self.files.pop(name, None)
            self._links.pop(name, None)
        return name

    def _make_folder(self, name: str) -> None:
        self.folders.setdefault(name, {})
        while name:
            name, _, base = name.rpartition("/")
            self.folders.setdefault(name, {})[base] = None


def _normal(name: str) -> str | None:
    """Drop `./` and a leading slash, as tar and unzip do. Return None for a name with `..`."""
    steps = [step for step in name.split("/") if step not in ("", ".")]
    return None if ".." in steps else "/".join(steps)
