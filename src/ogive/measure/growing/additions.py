"""Finding the samples that a state has yet to count, and refusing inputs that have changed."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ogive.core.errors import DataError
from ogive.core.messages import argument
from ogive.inputs.attached import forms
from ogive.inputs.spec import InputSpec
from ogive.measure.growing.listing import Lister, Listing, plain_spelling
from ogive.measure.growing.state import Input, Record
from ogive.sources import urls
from ogive.sources.archives.outline import Outline, outline_key
from ogive.sources.catalog import Catalog
from ogive.sources.chunked import Unreadable
from ogive.sources.faults import note
from ogive.sources.filesystem import name_exists
from ogive.sources.formats import File
from ogive.sources.sample import Sample

_START_AGAIN = "its old values cannot be taken out, so measure all the data into a new state"


class Additions:
    """The samples under some paths that a record lacks, with their partners in other files.

    What a file gives seldom depends on other files, so only new ones are opened. If it may, as for
    a new slice of a DICOM study or an HDF5 file with links, the headers of all are read.
    """

    def __init__(
        self, record: Record | None, lister: Lister, companions: Mapping[str, Any]
    ) -> None:
        """`companions` has those of `where`, `weights` and `by` that were given."""
        self._record, self._counted = record, record.counted if record else {}
        self._whole = record is None or record.linked
        """Whether every file is opened."""
        self._list(lister, companions)
        self.linked = self._is_linked()
        known = record.families if record else set()
        if not self._whole and (self.linked or any(x.family in known for x in self.listed)):
            self._whole = True
            self._list(lister, companions)
            self.linked = self._is_linked()
        self._keys = {x: [*map(self.data.key, x.files)] for x in self.listed}
        self.samples = [sample for sample in self.listed if self._is_new(sample)]
        self.partners: dict[str, dict[Sample, Catalog]] = {}
        """For each argument that names files, the partner of each sample."""
        self.inputs = self._inputs()
        """What to record of each input that gives a sample."""
        self._check_not_moved()

    @property
    def listed(self) -> Sequence[Sample]:
        """The samples of the files that were opened."""
        return self.data.catalog.samples

    def keys_of(self, sample: Sample) -> list[str]:
        return self._keys[sample]

    @property
    def left_out(self) -> dict[str, list[Any]]:
        """What to record of the files that were opened in vain, other than broken ones."""
        data = self.data
        broken = {data.key(error.path) for error in data.catalog.skipped}
        return {
            key: [*data.stamp(file.path), file.name]
            for key, file in data.files.items()
            if not (key in data.unopened or key in self.inputs or key in broken)
        }

    @property
    def outlines(self) -> dict[str, Outline]:
        listings = self.data, *self._others.values()
        return {key: own for listing in listings for key, own in listing.outlines.items()}

    @property
    def outdated(self) -> str | None:
        """An unchanged input that now gives other samples, because of the new files."""
        broken = {self.data.key(error.path) for error in self.data.catalog.skipped}
        for key in self._counted.keys() & self.data.files.keys() - broken if self._whole else ():
            if key not in self.inputs or self.inputs[key].samples != self._counted[key].samples:
                return key
        return None

    def _list(self, lister: Lister, companions: Mapping[str, Any]) -> None:
        kind = self._record.kind if self._record else None
        outlines = self._record.archives if self._record else {}
        self.data = data = Listing(lister, self._is_seen, outlines, kind)
        if kind and data.found.kind != kind:
            raise DataError(
                f"the state holds {kind} files, but these paths give "
                f"{data.found.kind} files; give " + argument("kind", kind)
                + ", or another state"
            )  # fmt: skip
        self._check_archives(outlines)
        self._check_not_displaced()
        used = {(x[0], x[1]) for own in self._counted.values() for x in own.partners}
        of_files = set() if data.found.kind == "table" else set(companions)
        if data.catalog.in_rows and self.listed:
            of_files -= forms.columns_beside_rows(data.catalog, InputSpec(**companions)).keys()
        elif data.catalog.in_rows:
            of_files &= {keyword for keyword, _ in used}

        def is_used(keyword: str, _: Listing, key: str, file: File) -> bool:
            return not self._whole and (keyword, key) in used

        self._others = {
            keyword: Listing(
                partial(forms.opened, keyword, paths, data.catalog.skip, data=data.catalog),
                partial(is_used, keyword),
                outlines,
            )
            for keyword, paths in companions.items()
            if keyword in of_files
        }

    def _is_seen(self, listing: Listing, key: str, file: File) -> bool:
        if (own := self._counted.get(key)) is None:
            now = [*listing.stamp(file.path), file.name]
            return not self._whole and bool(self._record and self._record.left_out.get(key) == now)
        self._check_unchanged(listing, key, file.path)
        for other in own.beside:
            self._check_unchanged(listing, other, other)
        return not self._whole

    def _check_unchanged(self, listing: Listing, key: str, path: str) -> None:
        (size, version), before = listing.stamp(path), self._counted[key]
        if (size, version) != before[:2]:
            how = f"it had {before.size:,} bytes, and now has {size:,}"
            how = how if size != before.size else "its modification time or ETag differs"
            raise DataError(f"{path} has changed since it was counted ({how}); {_START_AGAIN}")

    def _check_archives(self, before: Mapping[str, Outline]) -> None:
        """Refuse an archive with counted members that has changed, or that now gives way."""
        now, closed = self.data.outlines, set(map(outline_key, self.data.found.closed))
        for key, outline in before.items():
            changed = key in now and now[key].version != outline.version
            if not (changed or key in closed):
                continue
            if any(f"{key}/{name}" in self._counted for name in outline.sizes):
                if changed:
                    raise DataError(f"{key} has changed since it was counted; {_START_AGAIN}")
                raise _displaced(key, self.data.found.files[0])

    def _check_not_displaced(self) -> None:
        """A search reads only the preferred format or copy, which may have come later."""
        data = self.data
        if len(data.found.every) == len(data.files):
            return
        chosen = {file.path for file in data.found.files}
        for file in data.found.every:
            key = None if file.path in chosen else data.key(file.path)
            if key in self._counted and key not in data.files:
                raise _displaced(file.path, data.found.files[0])

    def _is_linked(self) -> bool:
        """Tell whether the samples that were listed, or their pairing, depend on other files."""
        if any(sample.depends_on_others for sample in self.listed):
            return True
        for listing in (self.data, *self._others.values()) if self._others else ():
            # Files are paired by the names of their samples, which must be those of the files.
            names = {file.path: file.name for file in listing.files.values()}
            samples = listing.catalog.samples
            if any(names.get(x.path) != x.name or len(x.files) > 1 for x in samples):
                return True
        return False

    def _is_new(self, sample: Sample) -> bool:
        pairs = zip(self._keys[sample], sample.files, strict=True)
        seen = [(key, path) for key, path in pairs if key in self._counted]
        for key, path in seen:
            self._check_unchanged(self.data, key, path)
        if 0 < len(seen) < len(sample.files):
            raise DataError(f"{sample.name} has gained files since it was counted; {_START_AGAIN}")
        return not seen

    def _inputs(self) -> dict[str, Input]:
        data, partners = self.data, self._paired()
        counts = Counter(key for keys in self._keys.values() for key in keys)
        inputs = {}
        for sample, keys in self._keys.items():
            beside = [] if keys[0] not in data.files else [x for x in keys if x not in data.files]
            for key, path in zip(keys, sample.files, strict=True):
                inputs[key] = Input(*data.stamp(path), counts[key], beside, partners.get(key, []))
        return inputs

    def _paired(self) -> dict[str, list[list[Any]]]:
        """Pair all the samples as one call would, and return the partners of each input."""
        if not self._others:
            return {}
        seen = {_named(x): [key] for key, x in self.data.unopened.items() if key in self._counted}
        keys: dict[Sample, list[str]] = seen | self._keys
        found: dict[str, set[tuple[Any, ...]]] = defaultdict(set)
        for keyword, listing in self._others.items() if keys else ():
            unopened = map(_named, listing.unopened.values())
            others = replace(listing.catalog, samples=(*unopened, *listing.catalog.samples))
            paired = forms.paired(list(keys), others, keyword)
            self.partners[keyword] = dict(zip(keys, paired, strict=True))
            for sample, partner in self.partners[keyword].items():
                files = partner.samples[0].files
                found[keys[sample][0]] |= {
                    (keyword, listing.key(x), *listing.stamp(x)) for x in files
                }
        partners = {key: list(map(list, sorted(own))) for key, own in found.items()}
        for key in sorted(partners.keys() & self._counted.keys()):
            _check_same_partners(key, self._counted[key].partners, partners[key])
        return partners

    def _check_not_moved(self) -> None:
        """A file that was moved keeps its name, size and version, and must not count twice."""
        data, absent = self.data, self._counted.keys() - self.data.files.keys()
        earlier = {(os.path.basename(x), *self._counted[x][:2]): x for x in absent}
        spellings, links = {plain_spelling(x): x for x in absent if urls.is_url(x)}, []
        for key in self.inputs.keys() - self._counted.keys() if self._counted else ():
            if urls.is_url(key):
                if old := spellings.get(plain_spelling(key)):
                    raise DataError(
                        f"{key} is {old}, which has been counted; spell the URL in the same way "
                        "in every run"
                    )
                continue
            old = earlier.get((os.path.basename(key), *self.inputs[key][:2]))
            if old and not urls.is_url(old) and not name_exists(data.found.fs, old):
                raise DataError(
                    f"{key} seems to be {old}, which was counted and has been moved; move it back "
                    "or measure into a new state, or touch the file if it does hold other data"
                )
            if os.path.islink(key) and os.path.realpath(key) in self._counted:
                links.append(key)
        if links:
            note(
                f"{min(links)} is a link to a file that has been counted; as in one call on both, "
                "its values count again"
            )


def _displaced(path: str, preferred: File) -> DataError:
    return DataError(
        f"{path} has been counted, but {preferred.name} now comes first and may hold the same "
        "data; give a glob for the files to add, or measure into a new state"
    )


def _named(file: File) -> Sample:
    """Return what stands for an unopened file when samples are paired by name."""
    return Unreadable(file.name, file.path, "it is the partner of data that was counted earlier")


def _check_same_partners(key: str, before: list[list[Any]], now: list[list[Any]]) -> None:
    if not (different := [x for x in now if x not in before]):
        return
    keyword, path, *_ = different[0]
    old = next((x[1] for x in before if x[0] == keyword), None)
    fault = (
        "has changed since" if any(x[1] == path for x in before) else f"is not {old}, with which"
    )
    raise DataError(
        f"{path} in " + argument(keyword) + f" {fault} {key} was counted; {_START_AGAIN}"
    )
