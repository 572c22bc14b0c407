"""The order of a pass over samples that lie in archives, or whose partners do."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from ogive.inputs.attached.paired import Paired
from ogive.inputs.spec import InputSpec
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.sample import Sample

if TYPE_CHECKING:
    from ogive.sources.archives.order import Side


def for_pass(catalog: Catalog, memory: int) -> list[int] | None:
    """Return the order in which to read the samples, or None for their own. They may be paired."""
    return _arranged(_sides(catalog), memory)


def for_each(catalog: Catalog, specs: Mapping[Sample, InputSpec], memory: int) -> list[int] | None:
    """Like `for_pass`, for samples that are measured apart, each with its partners in `specs`."""
    sides: list[Side] = [(catalog.archives, catalog.samples)]
    for keyword in "where", "weights", "by":
        given = [getattr(specs[sample], keyword) for sample in catalog.samples]
        if isinstance(given[0], Dataset):
            partners = [catalog_of(x).samples[0] for x in given]
            sides.append((catalog_of(given[0]).archives, partners))
    return _arranged(sides, memory)


def swept(catalog: Catalog, order: Sequence[int] | None) -> dict[int, bool]:
    """Return the samples that need a sweep of a compressed tar, and whether all end with each."""
    if not order:
        return {}
    from ogive.sources.archives.order import swept

    return swept(_sides(catalog), order)


def _sides(catalog: Catalog) -> "list[Side]":
    if not isinstance(catalog.samples[0], Paired):
        return [(catalog.archives, catalog.samples)]
    pairs = cast(Sequence[Paired], catalog.samples)
    sides: list[Side] = [(catalog.archives, [pair.sample for pair in pairs])]
    for i, first in enumerate(pairs[0].partners):
        sides.append((first.archives, [pair.partners[i].sample for pair in pairs]))
    return sides


def _arranged(sides: "list[Side]", memory: int) -> list[int] | None:
    if not any(archives for archives, _ in sides):
        return None
    from ogive.sources.archives.order import arrange

    return arrange(sides, memory)
