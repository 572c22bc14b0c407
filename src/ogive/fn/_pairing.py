"""Checking that the readers of one pipeline, such as those of images and masks, go together."""

import os
from collections.abc import Iterable, Sequence
from string import digits

from ogive.fn._reader import Reader
from ogive.fn._stored_files import StoredFiles
from ogive.graph.feed import Feed
from ogive.sources.faults import note


def pair_readers(feeds: Iterable[Feed]) -> None:
    """Make readers share an order where they should, and warn if their files do not pair."""
    readers = [feed for feed in feeds if isinstance(feed, Reader)]
    _share_samplers(readers)
    # Rows that cannot be read in any order have a shuffle of their own, which the others follow.
    if leader := next((x.records for x in readers if not x.records.random_access), None):
        for feed in readers:
            if len(feed.records) == len(leader):
                feed.shuffled_as = leader
    stored = [(x, x.records.paths) for x in readers if isinstance(x.records, StoredFiles)]
    for feed, paths in stored[1:]:
        first, theirs = stored[0]
        if len(paths) != len(theirs) or paths == theirs:
            continue
        if (index := _first_unpaired(theirs, paths)) is not None:
            note(
                f"the files of two readers do not pair by name: sample {index} is {theirs[index]} "
                f"in one and {paths[index]} in the other; if they belong together, give both "
                "readers `files` in the same order"
            )
        elif _ordering(feed) != _ordering(first):
            note(
                f"the files of two readers pair by name, as {theirs[0]} and {paths[0]} do, but are "
                "read in different orders; give both the same shuffle, seed, shard and sampler"
            )


def _share_samplers(readers: Iterable[Reader]) -> None:
    """Make readers with the same sampler and number of records share one iteration of it."""
    firsts: dict[tuple[int, int], Reader] = {}
    for feed in readers:
        if feed.sampler is not None:
            first = firsts.setdefault((id(feed.sampler), len(feed.records)), feed)
            feed._orders, feed._lock = first._orders, first._lock


def _ordering(feed: Reader) -> tuple[object, ...]:
    """Return what decides a reader's order. Two samplers are taken to be alike."""
    shuffle = feed.shuffle and (feed.seed, feed.stick_to_shard and feed.shards > 1)
    return shuffle, feed.shard, feed.shards, feed.sampler is None


def _first_unpaired(first: Sequence[str], second: Sequence[str]) -> int | None:
    """Return the index of two files that do not pair, or None.

    Files pair if their names agree without what all of one reader's have in common, such as
    `_mask.png`. Where all have one name, as in `7/image.png`, their folders must agree.
    """
    stems = [[_stem(path) for path in paths] for paths in (first, second)]
    if min(len(set(x)) for x in stems) == 1:
        stems = [[os.path.dirname(path) for path in paths] for paths in (first, second)]
    if stems[0] == stems[1]:
        return None
    unlike = (
        [i for i, (a, b) in enumerate(zip(*names, strict=True)) if a != b]
        for names in (stems, map(_trimmed, stems))
    )
    fewest = min(unlike, key=len)
    return fewest[0] if fewest else None


def _stem(path: str) -> str:
    name = path.rpartition(os.sep)[2]
    return name.rpartition(".")[0] or name


def _trimmed(names: list[str]) -> list[str]:
    """Remove the start and the end that all names share, but cut no number in two."""
    for _ in range(2):
        start = len(os.path.commonprefix(names).rstrip(digits))  # noqa: RUF071
        names = [name[start:][::-1] for name in names]
    return names
