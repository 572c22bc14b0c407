"""Pairing the samples of the data with their partners in other files, by name."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence

from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.sources.catalog import Catalog
from ogive.sources.chunked import Unreadable
from ogive.sources.faults import counted, note, some
from ogive.sources.formats import DICOM, extension_of, format_of
from ogive.sources.sample import Sample


def partners_of(samples: Sequence[Sample], others: Catalog, keyword: str) -> list[Sample]:
    """Return the partner of each sample among `others`, which the argument `keyword` gave.

    Names agree without their extensions. Failing that, a last `_word` that all names of a side
    share is dropped: from the data, then from the partners, and then from both.
    """
    partners = [*others.samples, *_broken(others)]
    if _is_dicom(samples[0]) != _is_dicom(partners[0]) and others.kind == "volume":
        note(
            "DICOM's axes are slices, rows and columns, while those of NIfTI and NRRD are usually "
            "the reverse; " + argument(keyword) + " is paired by index, and is not turned to fit"
        )
    if len(samples) == len(partners) == 1:
        return partners
    by_file = all(len({x.path for x in side}) == len(side) for side in (samples, partners))
    own, theirs = _stems(samples, by_file), _stems(partners, by_file)
    ways = [(a, b) for b in (theirs, _shortened(theirs)) for a in (own, _shortened(own))]
    own, theirs = max(ways, key=lambda way: sum(map(set(way[1]).__contains__, way[0])))
    data, candidates = _by_stem(own, samples), _by_stem(theirs, partners)
    if lacking := [x for stem, x in zip(own, samples, strict=True) if stem not in candidates]:
        raise _no_partner(lacking, partners, keyword)
    for stem, alike in data.items():
        for rivals in alike, candidates[stem]:
            if len(rivals) > 1:
                raise DataError(
                    f"{rivals[0].path} and {rivals[1].path} have the same name but for the "
                    "extension, so " + argument(keyword) + " cannot be paired with the data by "
                    "name; rename one, or give a glob that leaves it out"
                )
    if unused := [x.name for stem, x in zip(theirs, partners, strict=True) if stem not in data]:
        note(
            f"left out {counted(len(unused), 'partner')} in "
            + argument(keyword)
            + f" that no data is paired with ({some(unused)})"
        )
    return [candidates[stem][0] for stem in own]


def _is_dicom(sample: Sample) -> bool:
    return sample.own_name and format_of(sample.name) in (DICOM, None)


def _broken(catalog: Catalog) -> list[Sample]:
    """Return the files that the listing skipped, so that their data is skipped and not unpaired."""
    first = catalog.samples[0]
    folder = first.path.removesuffix(_file_and_key(first)[0])
    return [_Broken(x.path.removeprefix(folder), x.path, x.reason) for x in catalog.skipped]


class _Broken(Unreadable):
    def __init__(self, name: str, path: str, reason: str) -> None:
        super().__init__(name, path, reason)
        self._reason = reason


def _file_and_key(sample: Sample) -> tuple[str, str]:
    """Return the name of a sample's file, and its name within that if the file is a container."""
    if sample.own_name:
        return sample.name, ""
    base = os.path.basename(sample.path)
    file, colon, key = sample.name.partition(base + ":")
    if colon:
        return file + base, key
    return (sample.name, "") if os.path.basename(sample.name) == base else (base, sample.name)


def _stems(samples: Sequence[Sample], by_file: bool) -> list[str]:
    """Return the names that are compared.

    Unless it is `by_file`, those of a container's arrays count too, without the groups that all
    share. They stand alone if there is only one container.
    """
    files, keys = zip(*map(_file_and_key, samples), strict=True)
    stems = [x[: -len(extension_of(x))] if format_of(x) else x for x in files]
    if by_file or not any(keys):
        return stems
    shared = posixpath.commonpath([posixpath.dirname(key.lstrip("/")) for key in keys])
    keys = tuple(key.lstrip("/").removeprefix(shared + "/") for key in keys)
    if len(set(files)) == 1:
        return list(keys)
    return [f"{stem}/{key}" for stem, key in zip(stems, keys, strict=True)]


def _shortened(stems: list[str]) -> list[str]:
    """Drop the last `_word`, if all the names have the same."""
    start, mark, word = os.path.basename(stems[0]).rpartition("_")
    if start and word and all(stem.endswith(mark + word) for stem in stems):
        return [stem.removesuffix(mark + word) for stem in stems]
    return stems


def _by_stem(stems: Sequence[str], samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    found = defaultdict(list)
    for stem, sample in zip(stems, samples, strict=True):
        found[stem].append(sample)
    return found


def _no_partner(lacking: Sequence[Sample], partners: Sequence[Sample], keyword: str) -> DataError:
    names = [sample.name for sample in lacking]
    return DataError(
        f"{some(names)} {'has' if len(names) == 1 else 'have'} no partner in "
        + argument(keyword)
        + f", which has {some([x.name for x in partners])}; names must agree but for the "
        "extension and a last _word that all of one side share, so add or rename files, or "
        + argument("exclude")
        + " that data"
    )
