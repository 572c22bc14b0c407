"""Finding the samples of a WebDataset shard, a tar in which neighbours share a name."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.archives import tars
from ogive.sources.archives.index import Index, Member
from ogive.sources.archives.windows import window
from ogive.sources.faults import FormatError, unsupported
from ogive.sources.filesystem import Stream, read_bytes
from ogive.sources.record_files import RecordFile, read_into

ABSENT = -1
"""The start of a component that a sample lacks."""
_BLOCK = 512
_LONGEST_END = 1 << 16
"""An index is taken to be incomplete if more bytes than this follow its last member."""
Members = list[tuple[str, int, int]]
"""The name, the start and the size of each file in a tar, in order."""


class Samples(NamedTuple):
    """The samples of one shard."""

    components: Array
    """The start and the size of each output's member, with the shape (samples, outputs, 2)."""
    extents: Array
    """Where the data of each sample's first member starts, and where that of its last one ends."""
    names: list[str]
    """The start and the name of the first output's member, or else of the sample's first."""
    fault: str | None = None
    """Why the last sample, which stands for the rest of the shard, cannot be read."""
    scattered: str | None = None
    """A member that is apart from the earlier ones of its name, and so starts another sample."""
    link: str | None = None
    """A link that an output would have read if it were a file."""


class Extensions:
    """Which members go to which outputs. Each output has alternatives, separated by semicolons."""

    def __init__(self, outputs: Sequence[str], case_sensitive: bool) -> None:
        self.outputs, self._case_sensitive = outputs, case_sensitive
        self._outputs_of: dict[str, list[int]] = {}
        for number, alternatives in enumerate(outputs):
            for each in (alternatives if case_sensitive else alternatives.lower()).split(";"):
                self._outputs_of.setdefault(each, []).append(number)

    def wants(self, name: str) -> bool:
        stem, extension = self._split(name)
        return bool(stem) and extension in self._outputs_of

    def _split(self, name: str) -> tuple[str, str]:
        """Return a path up to the first dot of its file's name, or "" if hidden, and the rest."""
        folder, slash, base = name.rpartition("/")
        stem, _, extension = base.partition(".")
        return (
            stem and folder + slash + stem,
            extension if self._case_sensitive else extension.lower(),
        )

    def group(self, members: Members) -> Samples:
        """Join consecutive members whose paths agree up to the first dot of the file's name."""
        components: list[int] = []
        extents: list[int] = []
        names: list[str] = []
        first_extensions: dict[str, str] = {}
        last_key, scattered, blank = None, None, [ABSENT, 0] * len(self.outputs)
        for name, start, size in members:
            key, extension = self._split(name)
            if not (key and extension):
                continue
            if key != last_key:
                last_key, row = key, len(components)
                if first_extensions.setdefault(key, extension) != extension:
                    scattered = scattered or name
                components += blank
                extents += start, 0
                names.append(f"{start}:{name}")
            extents[-1] = start + size
            for output in self._outputs_of.get(extension, ()):
                if components[at := row + 2 * output] == ABSENT:
                    components[at : at + 2] = start, size
                    if not output:
                        names[-1] = f"{start}:{name}"
        table = np.array(components, np.int64).reshape(-1, len(self.outputs), 2)
        bounds = np.array(extents, np.int64).reshape(-1, 2)
        return Samples(table, bounds, names, scattered=scattered)


class _Listing(Index):
    """Collects a tar's regular files in their order, with the names as they are stored."""

    def __init__(self, size: int, shift: int = 0) -> None:
        super().__init__(size)
        self.members: Members = []
        self.links: list[str] = []
        self._size, self._shift = size, shift

    def add_file(self, given: str, member: Member) -> None:
        if member.extents is not None:
            raise unsupported(f"the sparse member {given}", "write the tar without --sparse")
        # A damaged header may claim a size that overflows int64.
        self.members.append((given, member.start + self._shift, min(member.size, self._size)))

    def add_folder(self, given: str) -> None:
        pass

    def add_hard_link(self, given: str, target: str) -> None:
        self.links.append(given)

    def add_symbolic_link(self, given: str, target: str) -> None:
        self.links.append(given)


def search(file: RecordFile, extensions: Extensions) -> Samples:
    """Find a shard's samples from its headers. Those before any damage stay readable."""
    listing, fault = _Listing(file.size), None
    with file.open_for_listing() as stream:
        if compression := tars.compression_of(stream.peek()[:_BLOCK]):
            raise unsupported(f"a shard compressed with {compression}", "decompress it to a .tar")
        try:
            tars.list_members(tars.Headers(stream, file.size), listing)
        except FormatError as error:
            fault = error.reason
    if listing.has_hole and not fault:
        fault = "over 1 MiB of zeros stand in place of a header; check that its download finished"
    samples = extensions.group(listing.members)
    if fault and not samples.names:  # Make a sample that can carry the fault.
        samples = extensions.group([("header.tar", 0, 0)])._replace(names=["0"])
    return samples._replace(fault=fault, link=next(filter(extensions.wants, listing.links), None))


def from_index(file: RecordFile, index_path: str, extensions: Extensions) -> Samples | None:
    """Return the samples that an index of DALI's lists, or None if it cannot be this shard's.

    Each sample must still pass `confirm` before it is read.
    """
    with suppress(OSError, ValueError, OverflowError):
        version, _, *words = read_bytes(file.fs, index_path).decode().split()
        columns = words[3::4], map(int, words[1::4]), map(int, words[2::4])
        members = list(zip(*columns, strict=True))
        bounds = np.array([(start - _BLOCK, start + size) for _, start, size in members], np.int64)
        in_order = members and bounds[0, 0] >= 0 and (np.diff(bounds.ravel()) >= 0).all()
        if (
            version == "v1.2"
            and in_order
            and 2 * _BLOCK <= file.size - bounds[-1, 1] < _LONGEST_END
        ):
            samples = extensions.group(members)
            if samples.names:
                return samples
    file.note_unused_index(index_path)
    return None


def surroundings(samples: Samples, size: int) -> Array:
    """Return the range from the end of each sample's predecessor to the data of its successor."""
    starts, ends = samples.extents.T
    return np.column_stack(
        [np.append(0, ends[:-1] + -ends[:-1] % _BLOCK), np.append(starts[1:], size)]
    )


def confirm(
    stream: Stream, around: Iterable[int], last: bool, components: Array, extensions: Extensions
) -> None:
    """Raise unless the headers in a sample's `surroundings` say what its index said."""
    start, stop = around
    headers = window(partial(read_into, stream), start, stop - start)
    listing = _Listing(stop - start, start)
    with suppress(FormatError):  # The range ends before the successor's data.
        tars.list_members(tars.Headers(headers, stop - start), listing)
    found = extensions.group(listing.members).components
    if len(found) != (1 if last else 2) or (found[0] != components).any():
        raise FormatError("the shard and its index disagree here; leave out index_paths")
