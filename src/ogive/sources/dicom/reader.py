"""From DICOM files to a volume for each series."""

import hashlib
import io
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeAlias

from ogive.core.errors import BadFileError
from ogive.sources import unread
from ogive.sources.archives.visiting import visit
from ogive.sources.dicom.detection import is_dicom
from ogive.sources.dicom.headers import Instance, Parser
from ogive.sources.dicom.stacking import Stack, stacks_of
from ogive.sources.dicom.volume import Slice, Volume
from ogive.sources.faults import counted, damaged, note, reading, some
from ogive.sources.filesystem import FileSystem, read_bytes
from ogive.sources.formats import File, format_of
from ogive.sources.options import Options
from ogive.sources.sample import Auxiliary

OnBad: TypeAlias = Callable[[BadFileError], None]

_REQUESTS = 16
_MOST_NOTES = 10


def volumes(files: Sequence[File], options: Options, on_bad: OnBad) -> list[Volume]:
    """Return the volumes that `files` hold, in the order of the first file of each series."""
    # pydicom warns of small faults in headers, and may quote their values.
    with warnings.catch_warnings(action="ignore"):
        by_path = {file.path: file for file in _indexed(files, options.fs, on_bad)}
        instances = list(_instances(list(by_path.values()), options.fs, on_bad))
    instances = _without_copies(instances, by_path, options.fs)
    stacks = [stack for series in _series(instances) for stack in stacks_of(series)]
    studies = {x.study for x in instances if not x.is_screenshot}
    found, remarks = [], []
    for name, stack in zip(_names(stacks, by_path), stacks, strict=True):
        grid = [
            [Slice(x.pixels, frame.number, frame.slope, frame.intercept) for x, frame in position]
            for position in stack.grid
        ]
        first = stack.grid[0][0].instance
        found.append(volume := Volume(name, grid, options))
        volume.auxiliary = _auxiliary(first, studies)
        volume.family = hashlib.sha256(ascii(first.study).encode()).hexdigest()[:16]
        if stack.remark and not volume.auxiliary:
            remarks.append(f"the DICOM series {name} {stack.remark}")
        if first.pixels.options["photometric_interpretation"] == "PALETTE COLOR":
            options.note_once(name, "has a palette, whose indices are read in place of colours")
    for remark in remarks[:_MOST_NOTES]:
        note(remark)
    if len(remarks) > _MOST_NOTES:
        note(f"{len(remarks) - _MOST_NOTES:,} more DICOM series have gaps, repeats or no positions")
    return found


def _is_index(file: File) -> bool:
    return os.path.basename(file.path).upper() == "DICOMDIR"


def _indexed(files: Sequence[File], fs: FileSystem, on_bad: OnBad) -> Iterator[File]:
    """Put the files that a DICOMDIR lists in its place, if it was named and not just found."""
    import pydicom

    for file in files:
        if not _is_index(file):
            yield file
        elif file.named:
            try:
                with reading(file.path):
                    index = pydicom.dcmread(io.BytesIO(read_bytes(fs, file.path)))
                    for record in index.DirectoryRecordSequence:
                        if listed := record.get("ReferencedFileID"):
                            yield _listed(file, [listed] if isinstance(listed, str) else listed)
            except BadFileError as error:
                on_bad(error)


def _listed(index: File, steps: Sequence[str]) -> File:
    if any(step in ("", "..") or "/" in step for step in steps):
        raise damaged("it lists a file outside its folder")
    path, name = (os.path.join(os.path.dirname(x), *steps) for x in (index.path, index.name))
    return File(path, name, 0, index.format, named=True, literal=True)


def _instances(files: Sequence[File], fs: FileSystem, on_bad: OnBad) -> Iterator[Instance]:
    """Yield the header of each file that has pixels, and note the rest."""
    parse = partial(_parsed, Parser(fs))
    if files and "://" in files[0].path:
        with ThreadPoolExecutor(_REQUESTS) as pool:
            results: Iterable[Instance | BadFileError | None] = list(pool.map(parse, files))
    else:
        results = visit(fs, parse, files)
    empty, foreign = [], []
    for file, result in zip(files, results, strict=True):
        base = os.path.basename(file.path)
        if result is None:
            empty.append(file.name)
        elif isinstance(result, Instance):
            yield result
        elif file.literal or format_of(base) or not _is_foreign(fs, file.path):
            on_bad(result)
        elif unread.is_data(base):
            foreign.append(file.name)
    if empty:
        note(f"left out {counted(len(empty), 'DICOM file')} without pixels ({some(empty)})")
    if foreign:
        note(f"left out {unread.described(foreign)}")


def _parsed(parser: Parser, file: File) -> Instance | BadFileError | None:
    try:
        with reading(file.path):
            return parser.instance(file.path)
    except BadFileError as error:
        return error


def _is_foreign(fs: FileSystem, path: str) -> bool:
    """Whether a file without an extension is something other than a slice that cannot be read."""
    try:
        if fs.info(path).kind == "file":
            with fs.open(path) as stream:
                stream.read(1)
    except OSError:
        return False
    return not is_dicom(fs, path)


def _without_copies(
    instances: list[Instance], files: dict[str, File], fs: FileSystem
) -> list[Instance]:
    """Leave out files that equal earlier ones. Equal UIDs prove nothing after anonymisation."""
    counts = Counter((each.uid, each.frames[0]) for each in instances)
    kept: dict[Hashable, Instance] = {}
    copies = []
    for each in instances:
        key: Hashable = (path := each.pixels.path)
        if each.uid and counts[each.uid, each.frames[0]] > 1:
            with reading(path), fs.open(path) as stream:
                key = hashlib.file_digest(stream, "sha256").digest()
        if kept.setdefault(key, each) is not each:
            copies.append(files[path].name)
    if copies:
        note(f"left out {counted(len(copies), 'duplicate DICOM file')} ({some(copies)})")
    return list(kept.values())


def _series(instances: Iterable[Instance]) -> Iterator[list[Instance]]:
    """Group files by series.

    A series spans folders only if their slices fit together, since some anonymisers give the same
    UIDs to different scans.
    """
    found: dict[Hashable, dict[str, list[Instance]]] = defaultdict(lambda: defaultdict(list))
    for each in instances:
        folder = os.path.dirname(each.pixels.path)
        found[each.study, each.series or (folder, each.series_number)][folder].append(each)
    for folders in found.values():
        joined = [each for files in folders.values() for each in files]
        places = [{x.frames[0].position for x in files} for files in folders.values()]
        if len(folders) > 1 and (
            sum(map(len, places)) > len(set().union(*places))
            or (len(joined) > len(folders) and any(stack.remark for stack in stacks_of(joined)))
        ):
            yield from folders.values()
        else:
            yield joined


def _names(stacks: Sequence[Stack], files: dict[str, File]) -> list[str]:
    """Name a stack after its one file, or else its folder. Numbers tell equal names apart."""
    names = []
    for stack in stacks:
        own = {member.instance.pixels.path for member in stack.members}
        name = os.path.commonpath([files[path].name for path in own])
        if not name:  # Its folder is the one that the user gave.
            first = files[min(own)]
            name = os.path.basename(first.path.removesuffix(first.name).rstrip(os.sep))
        names.append(name)
    counts = Counter(names)
    names = [
        name if counts[name] == 1 else f"{name}:{stack.grid[0][0].instance.series_number}"
        for name, stack in zip(names, stacks, strict=True)
    ]
    counts, seen = Counter(names), Counter[str]()
    for index, name in enumerate(names):
        if counts[name] > 1:
            seen[name] += 1
            names[index] = f"{name}.{seen[name]}"
    return names


def _auxiliary(instance: Instance, studies: set[str]) -> Auxiliary | None:
    """Tell what accompanies the scans. `studies` are those that hold more than screenshots."""
    if "LOCALIZER" in instance.image_type:
        return Auxiliary("localizer")
    if instance.is_screenshot and instance.study in studies:
        return Auxiliary("screenshot")
    noun = {"SEG": "segmentation", "RTDOSE": "dose map"}.get(instance.modality)
    return Auxiliary(noun) if noun else None
