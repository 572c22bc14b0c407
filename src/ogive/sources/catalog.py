"""From paths and options to the list of samples that will be read."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, cast

from ogive.core.errors import ArgumentError, BadFileError, DataError, MissingFileError, OgiveError
from ogive.core.messages import argument
from ogive.sources import shards, unread
from ogive.sources.archives.outline import Outline
from ogive.sources.archives.visiting import visit
from ogive.sources.dicom.detection import likely_dicom
from ogive.sources.faults import counted, note, reading, some
from ogive.sources.filesystem import FileSystem
from ogive.sources.formats import (
    BY_EXTENSION,
    COLUMNAR,
    DICOM,
    Entry,
    File,
    extension_of,
    kind_score,
    layout_of,
    preferred,
)
from ogive.sources.listing import Search
from ogive.sources.options import Options
from ogive.sources.sample import Sample
from ogive.sources.selection import choose, counted_once

if TYPE_CHECKING:
    from ogive.sources.archives.filesystem import ArchiveFileSystem
    from ogive.sources.tables.table import Table

_NOUNS = {"checkpoint": "tensor", "audio": "audio file"}
_IN_TABLES = "image", "audio"
"""The kinds that a column of a table may hold."""


@dataclass(frozen=True)
class Catalog:
    """The samples of a `Dataset`, and the options that apply to all of them."""

    samples: tuple[Sample, ...]
    """There is always at least one, unless a `Sieve` has held files back."""
    kind: str
    layout: str | None
    color: str
    unit: bool
    skip: bool
    """Whether a file that raises `BadFileError` is to be left out."""
    skipped: tuple[BadFileError, ...]
    """The files already left out while listing."""
    archives: "ArchiveFileSystem | None" = None
    """The file system of the samples, if some may lie in archives."""
    in_rows: bool = False
    """Whether the samples are images or recordings in the rows of tables."""

    @property
    def tables(self) -> "Sequence[Table]":
        """The samples, if they are tables."""
        return cast("Sequence[Table]", self.samples) if self.kind == "table" else ()

    def subject(self, count: int) -> str:
        """Return "2 images", or "1 audio file at 16000 Hz"."""
        rates = {sample.rate for sample in self.samples}
        return subject_of(self.kind, count, rates.pop() if len(rates) == 1 else None)


def subject_of(kind: str, count: int, rate: int | None) -> str:
    what = counted(count, _NOUNS.get(kind, kind))
    return what if rate is None else f"{what} at {rate} Hz"


class Found(NamedTuple):
    """The outcome of a search, before any data file is opened."""

    fs: FileSystem
    kind: str
    files: list[File]
    """Those that are to be read."""
    every: list[File]
    """These also include other kinds, formats that gave way, and copies of a model."""
    closed: list[str]
    """The paths of the archives that gave way to other files."""


class Sieve(NamedTuple):
    """Limits a listing to some of its files. Their samples have the names that they would have."""

    to_open: Callable[[Found], list[File]]
    kind: str | None = None
    """The kind to read if there are such files, in place of the commonest."""
    outlines: Mapping[str, Outline] | None = None
    """The archives that need not be read to be listed."""


def build(
    paths: list[str],
    *,
    kind: str | None,
    select: Sequence[str],
    exclude: Sequence[str],
    options: Options,
    unit: bool,
    skip: bool,
    sieve: Sieve | None = None,
) -> Catalog:
    """List the samples under `paths`. This reads the header of each file, except for images."""
    skipped: list[BadFileError] = []

    def on_bad(error: BadFileError) -> None:
        if not skip:
            raise error
        # A traceback would keep the reader's buffers alive.
        skipped.append(type(error)(error.path, error.reason))

    search = Search(
        options.fs,
        paths,
        on_bad,
        archives=True,
        kind=kind,
        outlines=sieve.outlines if sieve else None,
    )
    if search.archives:
        options = replace(options, fs=search.archives)
    _recognise(search, options.fs)
    samples: list[Sample] = []
    unopened: list[str] = []
    embedded = _may_be_in_tables(kind, search.files)
    if search.files or not skipped:
        if embedded:
            search.files = [file for file in search.files if file.format in COLUMNAR]
        found, files = _one_kind(
            search, "table" if embedded else kind, paths, sieve.kind if sieve else None
        )
        if kind in _IN_TABLES and not embedded:
            _note_tables(search.files, kind, options)
        kind = kind or found
        if kind == "checkpoint":
            files = shards.resolve(options.fs, files, on_bad)
        qualify = any(file.name != files[0].name for file in files)  # Shards share one name.
        if sieve:
            every, files = (
                files,
                sieve.to_open(Found(options.fs, kind, files, search.files, [*search.closed])),
            )
            opened = {file.path for file in files}
            unopened = [file.name for file in every if file.path not in opened]
        if kind == "table" and files:
            if unit:
                raise ArgumentError(
                    argument("unit", True)
                    + " is ambiguous for a table's columns; leave "
                    + argument("unit")
                    + " out"
                )
            with reading(files[0].path, "tables"):
                from ogive.sources.tables import choice
            samples += choice.listed(files, select, exclude, options, on_bad, unopened)
        elif embedded and files:
            with reading(files[0].path, "tables"):
                from ogive.sources.tables import media
            samples += media.listed(files, kind, select, exclude, options, on_bad, bool(unopened))
        else:
            entries, keys = _entries(files, options, on_bad, qualify)
            if kind == "checkpoint":
                shards.note_repeats(entries, keys)
            if entries:
                samples = choose(
                    entries, keys, select, exclude, kind == "checkpoint", on_bad, bool(unopened)
                )
    samples = counted_once(samples, bool(select))
    if not (samples or unopened) or kind is None:
        message = f"there is nothing to read in {some(paths)}"
        if skipped:
            message += f"; skipped {counted(len(skipped), 'file')}: " + skipped[0]._message
        raise DataError(message)
    layout = layout_of(kind, samples)
    return Catalog(
        tuple(samples),
        kind,
        layout,
        options.color,
        unit,
        skip,
        tuple(skipped),
        search.archives,
        embedded,
    )


def _may_be_in_tables(kind: str | None, files: list[File]) -> bool:
    """Whether images or audio are asked for, and only a column of some table can hold them."""
    if kind not in _IN_TABLES or any(file.format.kind == kind for file in files):
        return False
    return any(file.format in COLUMNAR for file in files)


def _note_tables(files: list[File], kind: str, options: Options) -> None:
    """Name the tables that hold images or audio, and that give way to files of that kind."""
    if not (tables := [file for file in files if file.format in COLUMNAR]):
        return
    # Tables that are not to be read must not cause an error, even if pyarrow is missing.
    with suppress(OgiveError), reading(tables[0].path, "tables"):
        from ogive.sources.tables import media

        if names := [file.name for file in media.holding(kind, tables, options)]:
            note(
                f"left out {counted(len(names), 'table')} ({some(names)}) with a column of encoded "
                f"{kind} files; to read those, name only the tables, or give a glob such as "
                f"'**/*{extension_of(names[0])}'"
            )


def _recognise(search: Search, fs: FileSystem) -> None:
    """Take out of `search.unread` the DICOM files without an extension, and NRRD's data files."""
    if unknown := search.without_extension.values():
        known = {file.path for file in search.files}
        search.files += likely_dicom(fs, (x for x in unknown if x.path not in known))
    if search.unread:
        names = {file.name for file in search.files}
        search.unread = [
            name
            for name in search.unread
            if name not in names and re.sub(r"\.raw(\.\w+)?$", ".nhdr", name) not in names
        ]


def _one_kind(
    search: Search, kind: str | None, paths: list[str], usual: str | None
) -> tuple[str, list[File]]:
    """Return the kind to read, by default the one with most files, and its files."""
    kinds: dict[str, list[File]] = defaultdict(list)
    wanted, waiting = _by_request(search.files, kind, paths)
    for file in wanted:
        kinds[file.format.kind].append(file)
    if not kinds:
        others = f", except {unread.described(search.unread)}" if search.unread else ""
        raise MissingFileError(
            f"found no data files in {some(paths)}{others}; ogive reads {' '.join(BY_EXTENSION)}"
        )
    asked = kind is not None
    if kind is None and len(kinds) == 1:
        (kind,) = kinds
    elif kind is None:
        kind = max(kinds, key=lambda k: (k == usual, kind_score(preferred(kinds[k]))))
    rest = ", ".join(counted(len(kinds[k]), f"{k} file") for k in kinds if k != kind)
    if kind not in kinds:
        raise MissingFileError(
            f"found no {kind} files in {some(paths)}, only {rest}; change " + argument("kind")
        )
    files = preferred(kinds[kind])
    if len(files) < len(kinds[kind]):
        behind = [file.name for file in kinds[kind] if file.rank > files[0].rank]
        note(f"left out {some(behind)}, as {files[0].name} comes first; name a file to read it")
    if rest and not asked:
        note(
            f"reading {counted(len(files), f'{kind} file')} and leaving out {rest}; "
            + argument("kind")
            + " chooses which"
        )
    if waiting:
        note(_how_to_request(waiting, wanted))
    if closed := list(search.closed.values()):
        note(
            f"left out {counted(len(closed), 'archive')} ({some(closed)}); "
            "beside other data, an archive is read only if a path or a glob names it"
        )
    if search.unread:
        note(f"left out {unread.described(search.unread)}")
    return kind, files


def _by_request(
    files: list[File], kind: str | None, paths: list[str]
) -> tuple[list[File], list[File]]:
    """Return the files among which to choose, and those that give way to them.

    A format that is read on request gives way to any other, or with `kind` to any other of that
    kind. A file's own path is a request for it, and so is a pattern that ends in its extension.
    """
    if not any(file.format.on_request for file in files):
        return files, []
    of_kind = [file for file in files if kind in (None, file.format.kind)]
    if all(file.format.on_request for file in of_kind):
        return files, []
    endings = {extension_of(path) for path in paths}
    wanted: list[File] = []
    waiting: list[File] = []
    for file in of_kind:
        asked = file.literal or (file.named and extension_of(file.name) in endings)
        (wanted if asked or not file.format.on_request else waiting).append(file)
    return wanted, waiting


def _how_to_request(waiting: list[File], wanted: list[File]) -> str:
    """Return the note on the files that gave way to `wanted`."""
    first = waiting[0]
    if any(file.format.kind == first.format.kind for file in wanted):
        remedy = "name them or their own folder"
        if (extension := extension_of(first.name)) in BY_EXTENSION:
            remedy = f"name them, or give a glob such as '**/*{extension}'"
    else:
        remedy = argument("kind", first.format.kind) + " chooses them"
    return (
        f"left out {counted(len(waiting), 'file')} ({some([file.name for file in waiting])}) in a "
        "format that is read beside others only on request; " + remedy
    )


def _entries(
    files: list[File], options: Options, on_bad: Callable[[BadFileError], None], qualify: bool
) -> tuple[list[Entry], list[str | None]]:
    """Return the entries of `files`, and the key of each within its container, or None.

    With `qualify`, which is for several containers, an entry's name becomes `file:key`.
    """
    if files and files[0].format.kind == "image":  # These are not opened, so nothing can fail.
        images = [entry for file in files for entry in file.format.entries(file, options)]
        return images, [None] * len(images)
    entries: list[Entry] = []
    keys: list[str | None] = []
    if slices := [file for file in files if file.format is DICOM]:
        from ogive.sources.dicom.reader import volumes

        entries += volumes(slices, options, on_bad)
        keys += [None] * len(entries)

    def read(file: File) -> list[Entry]:
        try:
            with reading(file.path):
                return list(file.format.entries(file, options))
        except BadFileError as error:
            on_bad(error)
            return []

    files = [file for file in files if file.format is not DICOM]
    for file, found in zip(files, visit(options.fs, read, files), strict=True):
        for entry in found:
            keys.append(entry.name if file.format.container else None)
            if qualify and file.format.container:
                entry.name = f"{file.name}:{entry.name}"
        entries += found
    return entries, keys
