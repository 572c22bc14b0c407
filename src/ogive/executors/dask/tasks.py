"""What workers do: scan a share, merge tallies, finish a pass.

A task that meets a deeper sample gives its `Depth` instead, and so does every task after it.
"""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from ogive.executors.dask.parcels import packed, unzipped, zipped
from ogive.executors.threads import Tree
from ogive.inputs.dask.files import FileShare
from ogive.inputs.depth import Depth
from ogive.inputs.source import Restart, Source
from ogive.stats.plan import Plan, PlanOutput

Scan: TypeAlias = Callable[[Sequence[Plan[Any]], Source], list[Any]]
"""Makes a pass on the worker."""


class Plans(NamedTuple):
    """The plans of a group's next pass, which the client has no need to open."""

    parcel: bytes
    exact: int
    ordered: int
    """The bytes in the tallies that merge in any order, and in those that merge in a fixed one."""

    @classmethod
    def of(cls, plans: Sequence[Plan[Any]]) -> Self:
        ordered = sum(plan.footprint for plan in plans if plan.ordered)
        return cls(zipped(plans), sum(plan.footprint for plan in plans) - ordered, ordered)


@dataclass
class _Subtotal:
    tallies: list[Any] | None
    """None if a file broke after some of it had been counted. Ordered ones are in a `Tree`."""
    failed: dict[str, str]

    def merge(self, other: Self) -> None:
        self.failed |= other.failed
        if self.tallies is None or other.tallies is None:
            self.tallies = None
            return
        for own, theirs in zip(self.tallies, other.tallies, strict=True):
            own.merge(theirs)


class Outcome(NamedTuple):
    """Of one pass over one group."""

    findings: list[PlanOutput]
    following: Plans | None
    failed: dict[str, str]
    void: bool = False


def scan(
    run: Scan, limit: int, parcel: bytes, index: int, opener: Callable[..., Source], *chunks: Any
) -> bytes | Depth:
    plans, source = unzipped(parcel), opener(*chunks)
    subtotal = _Subtotal(None, source.failed if isinstance(source, FileShare) else {})
    try:
        tallies = zip(plans, run(plans, source), strict=True)
        subtotal.tallies = [Tree({(0, index): x}) if plan.ordered else x for plan, x in tallies]
    except Restart:
        if isinstance(source, FileShare) and (depth := source.deeper()):
            return depth
    return packed(subtotal, limit)


def _merged(parts: Sequence[bytes | Depth]) -> _Subtotal | Depth:
    total = None
    for part in parts:
        if isinstance(part, Depth):
            return part
        if total is None:
            total = pickle.loads(part)
        else:
            total.merge(pickle.loads(part))
    assert isinstance(total, _Subtotal)
    return total


def merge(limit: int, *parts: bytes | Depth) -> bytes | Depth:
    total = _merged(parts)
    return total if isinstance(total, Depth) else packed(total, limit)


def finish(parcel: bytes, *parts: bytes | Depth) -> Outcome | Depth:
    total = _merged(parts)
    if isinstance(total, Depth):
        return total
    if total.tallies is None:
        return Outcome([], None, total.failed, True)
    outcomes = [
        plan.finish(tally.total() if plan.ordered else tally)
        for plan, tally in zip(unzipped(parcel), total.tallies, strict=True)
    ]
    following = [outcome for outcome in outcomes if isinstance(outcome, Plan)]
    findings = [outcome for outcome in outcomes if isinstance(outcome, PlanOutput)]
    return Outcome(findings, Plans.of(following) if following else None, total.failed)
