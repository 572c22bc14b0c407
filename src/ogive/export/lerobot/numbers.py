"""Measuring the numeric features. Decoding costs most, so each is decoded once if it fits."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, chain

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.core.pool import default_threads, each
from ogive.core.progress import Progress
from ogive.export.lerobot.columns import batches, frame_bytes
from ogive.export.lerobot.info import Feature
from ogive.measure.api import summarize
from ogive.stats.result import Stats

HELD_BYTES = 1 << 30
"""How many bytes of decoded values are kept. The rest are decoded again for each pass."""
_LANES = 8
"""How many files are read at once.

This fixes the order of sums, so it must not depend on the number of threads.
"""


def measure(
    files: Mapping[str, int], features: Sequence[Feature], levels: Sequence[float]
) -> dict[str, Stats]:
    found: dict[str, Stats] = {}
    for group in _groups(features, sum(files.values())):
        found |= _measure_group(files, group, levels)
    return found


def _groups(features: Sequence[Feature], frames: int) -> list[list[Feature]]:
    """Group features that can be held together, since every reading of a file parses its footer."""
    groups: list[list[Feature]] = []
    for feature in sorted(features, key=frame_bytes, reverse=True):
        for group in groups:
            if sum(map(frame_bytes, [*group, feature])) * frames <= HELD_BYTES:
                group.append(feature)
                break
        else:
            groups.append([feature])
    return groups


def _measure_group(
    files: Mapping[str, int], group: Sequence[Feature], levels: Sequence[float]
) -> dict[str, Stats]:
    paths, width = list(files), sum(map(frame_bytes, group))
    sizes = [size for n in accumulate(files.values()) if (size := n * width) <= HELD_BYTES]
    held: list[list[Array]] = []
    with Progress(max(sizes, default=0), None) as progress:
        for arrays in _read(paths[: len(sizes)], group):
            held.append(arrays)
            progress.advance(sum(x.nbytes for x in arrays))
    rest = paths[len(sizes) :]

    def summary(index: int, feature: Feature) -> Stats:
        head = [arrays[index] for arrays in held]

        def replay() -> Iterator[Array]:
            return chain(head, (arrays[0] for arrays in _read(rest, [feature])))

        # Passing a stream is a third faster for several columns, and passing a list is faster for
        # one.
        stats = summarize(
            replay if rest or feature.shape[-1] > 1 else head, per=1, quantiles=levels
        )
        if stats.nans.any() or not np.isfinite([stats.min, stats.max]).all():
            _raise_for_non_finite(paths, feature)
        return stats

    return {feature.name: summary(index, feature) for index, feature in enumerate(group)}


def _read(paths: Sequence[str], group: Sequence[Feature]) -> Iterator[list[Array]]:
    for start in range(0, len(paths), _LANES):
        lanes = [batches(path, group) for path in paths[start : start + _LANES]]
        while lanes:
            taken = each(lambda lane: next(lane, None), lanes, default_threads())
            lanes = [lane for lane, x in zip(lanes, taken, strict=True) if x]
            yield from filter(None, taken)


def _raise_for_non_finite(paths: Sequence[str], feature: Feature) -> None:
    """Find the first NaN or infinity of a feature, and raise an error that names its row."""
    for path in paths:
        before = 0
        for (values,) in batches(path, [feature]):
            if not (finite := np.isfinite(values).ravel()).all():
                place = int(np.argmin(finite))
                row = (before + place) // math.prod(feature.shape)
                raise BadFileError(
                    path,
                    f"{feature.name} has {values.flat[place]} in row {row:,}, which no statistics "
                    "can normalize; repair or delete its episode",
                )
            before += values.size
