"""Telling apart the forms of `where`, `weights` and `by` for files: arrays, columns or paths."""

import glob
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ogive.core.companions import Companions, Labels, unbroadcast
from ogive.core.errors import ArgumentError, ArgumentTypeError, MissingFileError
from ogive.core.messages import argument
from ogive.inputs.attached.paired import Paired
from ogive.inputs.attached.partner import Partner
from ogive.inputs.companions import check_flat_lists, companions_for, on_host
from ogive.inputs.given import for_entries, refuse_expressions
from ogive.inputs.libraries import holds_labelled
from ogive.inputs.spec import InputSpec
from ogive.sources import dataset, urls
from ogive.sources.catalog import Catalog, Sieve
from ogive.sources.filesystem import remote_of
from ogive.sources.formats import format_of
from ogive.sources.listing import as_paths
from ogive.sources.locations import located
from ogive.sources.options import Options
from ogive.sources.pairing import partners_of
from ogive.sources.sample import Sample, Slab


class Attached(NamedTuple):
    samples: tuple[Sample, ...]
    """They read what was given as columns or files."""
    arrays: list[Companions]
    """What was given as arrays, for each sample or once for all."""
    group_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Matched:
    """Files of masks, weights or labels that are paired already, with one for each sample."""

    partners: list[Catalog]


def attach(catalog: Catalog, spec: InputSpec, layout: str | None) -> Attached:
    """Return the samples of the data with their companions. `layout` is that of the samples."""
    samples, given = catalog.samples, _given(spec)
    refuse_expressions(**given)
    of_rows, group_names = _of_rows(catalog, spec)
    given |= of_rows
    if catalog.tables and (named := _named_columns(spec)):
        from ogive.inputs.attached import columns

        samples, group_names = columns.attach(catalog.tables, named)
        given |= dict.fromkeys(named)
    if found := _partners(catalog, given):
        partners = ([Partner(key, x, layout) for x in own] for key, own in found.items())
        pairs = zip(samples, *partners, strict=True)
        samples = tuple(Paired(sample, own, spec.memory) for sample, *own in pairs)
        given |= dict.fromkeys(found)
    if catalog.tables and any(map(holds_labelled, given.values())):
        from ogive.inputs.attached import frames

        given = frames.aligned_with(samples, given)
    check_flat_lists(given, len(samples))
    names = [sample.name for sample in samples]
    arrays = companions_for(given["where"], given["weights"], given["by"], names)
    return Attached(samples, list(map(on_host, arrays)), group_names)


def labels_alone(
    samples: Sequence[Sample], arrays: Sequence[Companions]
) -> tuple[Sample, ...] | None:
    """Return samples that have all the labels and none of the data, if there are such."""
    if given := {id(x.labels): x.labels for x in arrays if x.labels is not None}:
        return tuple(map(_GivenLabels, given.values()))
    alone = tuple(filter(None, (sample.labels_alone() for sample in samples)))
    return alone if len(alone) == len(samples) else None


class _GivenLabels(Sample):
    name = path = "by"

    def __init__(self, labels: Labels) -> None:
        self._labels = labels._replace(codes=unbroadcast(labels.codes))
        self.nbytes = self._labels.codes.nbytes

    def load(self) -> Slab:
        return Slab.of_labels(self._labels)


def specs_of_entries(spec: InputSpec, keys: Sequence[Any]) -> list[InputSpec]:
    """Return for each entry of a collection the options with which it is measured by itself."""
    return [spec.replace(**own) for own in for_entries(spec.where, spec.weights, spec.by, keys)]


def specs_of_samples(catalog: Catalog, spec: InputSpec) -> dict[Sample, InputSpec]:
    """Like `specs_of_entries`, for files other than tables. They are paired once, all together."""
    spec = spec.replace(**_of_rows(catalog, spec)[0])
    found = _partners(catalog, _given(spec))
    rest = spec.replace(**dict.fromkeys(found))
    check_flat_lists(_given(rest), len(catalog.samples))
    specs = specs_of_entries(rest, [sample.name for sample in catalog.samples])
    return {
        sample: own.replace(**{key: dataset.Dataset(x[i]) for key, x in found.items()})
        for i, (sample, own) in enumerate(zip(catalog.samples, specs, strict=True))
    }


def column_names(spec: InputSpec) -> tuple[str, ...]:
    """Return the names that would be those of columns, if the data were tables."""
    return tuple(name for names in _named_columns(spec).values() for name in names)


def _given(spec: InputSpec) -> dict[str, Any]:
    return {"where": spec.where, "weights": spec.weights, "by": spec.by}


def _named_columns(spec: InputSpec) -> dict[str, list[str]]:
    named = {key: [x] for key, x in _given(spec).items() if _is_name(x)}
    if isinstance(by := spec.by, list | tuple) and by and all(map(_is_name, by)):
        named["by"] = list(by)
    return named


def _of_rows(catalog: Catalog, spec: InputSpec) -> tuple[dict[str, Any], tuple[str, ...]]:
    """For samples in the rows of tables, return what the named columns give, as `resolved` does."""
    if not (catalog.in_rows and (named := columns_beside_rows(catalog, spec))):
        return {}, ()
    from ogive.inputs.attached import rows

    return rows.resolved(catalog, named)


def columns_beside_rows(catalog: Catalog, spec: InputSpec) -> dict[str, list[str]]:
    """For samples in the rows of tables, return the arguments that name columns and not files."""
    from ogive.sources.tables.media import place_of

    table, _ = place_of(catalog.samples[0])
    return {
        keyword: names
        for keyword, names in _named_columns(spec).items()
        if names[0] in table.places
        or not (os.sep in names[0] or _is_file(names[0]) or _finds_files(names[0]))
    }


def _is_name(given: Any) -> bool:
    return isinstance(given, str) and not urls.is_url(given)


def _names_files(keyword: str, given: Any) -> bool:
    """Text in a list or a dict is a path if it looks like one. Otherwise `by` has labels."""
    if isinstance(given, Mapping) and (path := next(filter(_is_file, given.values()), None)):
        raise ArgumentTypeError(
            argument(keyword) + f" is a dict that holds the path {urls.shown(os.fspath(path))!r}, "
            "but a dict holds arrays or labels; give a folder or a list of paths, which are "
            "paired by name"
        )
    if not isinstance(given, list | tuple):
        return isinstance(given, str | os.PathLike | dataset.Dataset | Matched)
    if not given or not all(isinstance(x, str | os.PathLike) for x in given):
        return False
    has_url = any(urls.is_url(os.fspath(x)) for x in given)
    if keyword != "by" or has_url or all(map(_is_file, given)):
        return True
    if all(map(_finds_files, given)):
        raise ArgumentError(
            argument("by") + f" lists {urls.shown(os.fspath(given[0]))!r}, which may be a label or "
            "a path; to pair files give a folder or a glob without a list, and to label samples a "
            "dict by name"
        )
    return False


def _is_file(given: Any) -> bool:
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    return format_of(os.path.basename(urls.shown(given))) is not None


def _finds_files(path: Any) -> bool:
    """Tell whether a path or a glob matches anything."""
    return next(glob.iglob(os.fspath(path), recursive=True), None) is not None


def _partners(catalog: Catalog, given: Mapping[str, Any]) -> dict[str, list[Catalog]]:
    """For each argument that names files, return each sample's partner in a catalog of its own."""
    return {
        keyword: paths.partners if isinstance(paths, Matched) else _listed(catalog, keyword, paths)
        for keyword, paths in given.items()
        if _names_files(keyword, paths)
    }


def _listed(catalog: Catalog, keyword: str, paths: Any) -> list[Catalog]:
    if catalog.tables:
        raise ArgumentTypeError(
            argument(keyword) + " names files, but the data is a table; name one of its columns"
        )
    others = dataset.catalog_of(opened(keyword, paths, catalog.skip, data=catalog))
    return paired(catalog.samples, others, keyword)


def paired(samples: Sequence[Sample], others: Catalog, keyword: str) -> list[Catalog]:
    """Return each sample's partner among `others`, in a catalog of its own."""
    if others.tables:
        raise ArgumentError(
            argument(keyword) + f" names the table {others.samples[0].path}, but the data is no "
            "table; name files that have a value for each of the data's, such as images or arrays"
        )
    partners = partners_of(samples, others, keyword)
    return [replace(others, samples=(partner,), skipped=()) for partner in partners]


def opened(
    keyword: str, paths: Any, skip: bool, sieve: Sieve | None = None, data: Catalog | None = None
) -> dataset.Dataset:
    """List the files that the argument `keyword` names, as partners of `data`."""
    if isinstance(paths, dataset.Dataset):
        return paths
    try:
        paths = as_paths(paths)
        fs, paths = located(paths, _storage_options(paths, data) if data and data.samples else None)
        on_error = "skip" if skip else "raise"
        return dataset.listed(paths, options=Options(fs=fs), on_error=on_error, sieve=sieve)
    except MissingFileError as error:
        raise MissingFileError("in " + argument(keyword) + ", " + error._message) from None


def _storage_options(paths: list[str], data: Catalog) -> Mapping[str, Any] | None:
    """Partners get the data's storage options, unless that would send them to another host."""
    for fs, _ in data.samples[0].stored_in():
        if remote := remote_of(fs):
            found = [remote.options_for(urls.shown(path)) for path in paths if urls.is_url(path)]
            return found[0] if found and all(found) else None
    return None
