"""The order in which to read the members of archives that are slow to read out of order.

Those are compressed tars, and any archive at a URL. Where the order cannot be chosen, the members
of a compressed tar that come too early must wait in memory. If they do not fit, the read is
refused, since decompressing the archive again for each of them would take quadratic time.
"""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby
from typing import NamedTuple

from ogive.core.errors import BadFileError, DataError
from ogive.core.messages import argument
from ogive.sources import urls
from ogive.sources.archives.archive import Archive
from ogive.sources.archives.filesystem import ArchiveFileSystem
from ogive.sources.archives.index import Index, Member
from ogive.sources.sample import Sample

MOST_HELD = 256 << 20
"""The most that waits in memory, where there is no argument `memory`."""
_LEAST_ROOM, _USUAL_ROOM = 2 << 20, 32 << 20
"""How far threads may be apart without a second sweep."""


class Place(NamedTuple):
    archive: Archive
    start: int
    stop: int
    folder: bool
    """Whether it is a store of many members, which its reader takes in any order."""


Side = tuple[ArchiveFileSystem | None, Sequence[Sample]]
"""The samples of the data, or their partners, with the file system in which those lie."""


def paths_of(samples: Iterable[Sample]) -> list[str]:
    return [urls.parent(x.path) if x.spans_folder else x.files[-1] for x in samples]


def places(fs: ArchiveFileSystem | None, paths: Sequence[str]) -> list[Place | None]:
    """Return where each path is stored, or None if the order of reading it does not matter."""
    known = {path: _place(fs, path) for path in set(paths)} if fs else {}
    return [known.get(path) for path in paths]


def stored_order(found: Sequence[Place | None]) -> list[int]:
    """Return the positions in `found`, with those of each archive together and as it has them."""
    first: dict[Archive, int] = {}
    keys = [(first.setdefault(x.archive, i), x.start) if x else (i, 0) for i, x in enumerate(found)]
    return sorted(range(len(keys)), key=keys.__getitem__)


def arrange(sides: Sequence[Side], memory: int) -> list[int] | None:
    """Return the order in which to measure samples with their partners, or None if any will do.

    It is that of one side: the one that leaves least of the others waiting.
    """
    found = [places(fs, paths_of(samples)) for fs, samples in sides]
    orders = [stored_order(own) for own in found if any(own)] or [[]]
    waiting = [[_waiting([own[i] for i in order]) for own in found] for order in orders]
    best = min(range(len(orders)), key=lambda i: sum(waiting[i]))
    if (total := sum(waiting[best])) > memory // 4:
        worst = max(zip(waiting[best], found, strict=True), key=lambda pair: pair[0])[1]
        why = (
            "a Zarr store or DICOM series"
            if any(x and x.folder for x in worst)
            else "pairing its members"
        )
        raise _refusal(worst, why, total, "give four times that as " + argument("memory") + ", or ")
    for (fs, samples), held in zip(sides, waiting[best], strict=True):
        if fs:
            room = held + max(_LEAST_ROOM, min(_USUAL_ROOM, memory // 8))
            # With `each`, a lone sample is one of many, for which room has been made already.
            fs.room = room if len(samples) > 1 else max(room, fs.room)
    return orders[best] or None


def make_room(fs: ArchiveFileSystem, paths: Sequence[str], why: str, shuffled: bool) -> None:
    """Prepare to read `paths` in this order, or in any if `shuffled`. `why` goes in the error."""
    found = places(fs, paths)
    if (held := _waiting(found, shuffled)) > MOST_HELD:
        raise _refusal(found, why, held, "")
    fs.room = max(fs.room, held + _USUAL_ROOM)


def swept(sides: Sequence[Side], order: Sequence[int]) -> dict[int, bool]:
    """Return the samples that are read during sweeps, and whether all sweeps end with each."""
    reach = [-1] * len(order)
    for own in (places(fs, paths_of(samples)) for fs, samples in sides):
        ordered = [(step, own[i]) for step, i in enumerate(order)]
        used = [(step, x.archive) for step, x in ordered if x and x.archive.compression]
        last = {archive: step for step, archive in used}
        for step, archive in used:
            reach[step] = max(reach[step], last[archive])
    furthest = enumerate(accumulate(reach, max))
    return {order[step]: last == step for step, last in furthest if last >= step}


def _place(fs: ArchiveFileSystem, path: str) -> Place | None:
    with suppress(BadFileError):  # Reading it will say what is wrong.
        if found := fs.locate(path):
            archive, name = found
            if (archive.compression or archive.remote) and (
                members := list(_members(archive.index, name))
            ):
                start, stop = min(x.start for x in members), max(x.stop for x in members)
                return Place(archive, start, stop, name in archive.index.folders)
    return None


def _members(index: Index, name: str) -> Iterator[Member]:
    if name in index.files:
        yield index.files[name]
    for base in index.folders.get(name, ()):
        yield from _members(index, posixpath.join(name, base))


def _waiting(found: Sequence[Place | None], shuffled: bool = False) -> int:
    """Return how many bytes must be kept, for reads in this order to take one sweep."""
    reads = [x for x, _ in groupby(x for x in found if x and x.archive.compression)]
    spans: dict[Archive, tuple[int, int]] = {}
    for archive, start, stop, _ in reads:
        low, high = spans.get(archive, (start, stop))
        spans[archive] = min(low, start), max(high, stop)
    # The used parts of the archives are laid end to end, to find the longest step backwards.
    shifts, total = {}, 0
    for archive, (low, high) in spans.items():
        shifts[archive], total = total - low, total + high - low
    furthest = back = 0
    for archive, start, stop, folder in reads:
        back = max(back, furthest - shifts[archive] - start, (stop - start) * folder)
        furthest = max(furthest, shifts[archive] + stop)
    # Between two uses of a block, others as far away on either side may be used.
    return total if shuffled else min(2 * back, total)


def _refusal(found: Sequence[Place | None], why: str, held: int, remedy: str) -> DataError:
    path = next(x.archive.path for x in found if x and x.archive.compression)
    return DataError(
        f"{path} is compressed as a whole, and {why} reads it out of order, which would keep "
        f"{-(-held >> 20):,} MiB of it in memory; "
        + remedy
        + "decompress it to a plain .tar, as gunzip does"
    )
