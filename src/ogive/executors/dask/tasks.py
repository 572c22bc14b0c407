"""What workers do: scan a partition, merge tallies, and finish a pass.

Tasks exchange pickled bytes, because merging changes a tally and Dask may run a task twice on the
same input. A task that meets a sample of a wider dtype returns its `Depth` in place of a tally,
and the tasks after it pass that on to the client, which starts again.
"""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

from ogive.executors import driver, tallies
from ogive.executors.tallies import MergeTree
from ogive.inputs.dask.files import FilePartition
from ogive.inputs.dask.source import compressed, decompressed
from ogive.inputs.depth import Depth
from ogive.inputs.source import Restart, Source
from ogive.stats.plan import Plan, PlanOutput

Scan: TypeAlias = Callable[[Sequence[Plan[Any]], Source], list[Any]]
"""Makes a pass on the worker."""


class PackedPlans(NamedTuple):
    """The plans of a job's next pass, pickled, as the client has no need to look at them."""

    data: bytes
    exact: int
    ordered: int
    """The bytes in the tallies that merge in any order, and in those that merge in a fixed one."""

    @classmethod
    def of(cls, plans: Sequence[Plan[Any]]) -> Self:
        ordered = sum(plan.footprint for plan in plans if plan.ordered)
        return cls(compressed(plans), sum(plan.footprint for plan in plans) - ordered, ordered)


@dataclass
class _Subtotal:
    tallies: list[Any] | None
    """None if a file broke after some of it had been counted. Ordered ones are in a `MergeTree`."""
    failed: dict[str, str]

    def merge(self, other: Self) -> None:
        self.failed |= other.failed
        if self.tallies is None or other.tallies is None:
            self.tallies = None
            return
        for own, theirs in zip(self.tallies, other.tallies, strict=True):
            own.merge(theirs)


class PassResult(NamedTuple):
    """What the last task of a job's pass returns."""

    outputs: list[PlanOutput]
    following: PackedPlans | None
    failed: dict[str, str]
    void: bool = False
    """Whether a file broke after some of it had been counted, so that all must start again."""


def scan(
    run: Scan,
    limit: int,
    plans_data: bytes,
    index: int,
    opener: Callable[..., Source],
    *chunks: Any,
) -> bytes | Depth:
    plans, source = decompressed(plans_data), opener(*chunks)
    subtotal = _Subtotal(None, source.failed if isinstance(source, FilePartition) else {})
    try:
        pairs = zip(plans, run(plans, source), strict=True)
        subtotal.tallies = [MergeTree({(0, index): x}) if plan.ordered else x for plan, x in pairs]
    except Restart:
        if isinstance(source, FilePartition) and (depth := source.wider_depth()):
            return depth
    return tallies.dumps(subtotal, limit)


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
    return total if isinstance(total, Depth) else tallies.dumps(total, limit)


def finish(plans_data: bytes, *parts: bytes | Depth) -> PassResult | Depth:
    total = _merged(parts)
    if isinstance(total, Depth):
        return total
    if total.tallies is None:
        return PassResult([], None, total.failed, True)
    totals = [x.total() if isinstance(x, MergeTree) else x for x in total.tallies]
    outcomes = list(driver.finish(decompressed(plans_data), totals))
    following = [outcome for outcome in outcomes if isinstance(outcome, Plan)]
    outputs = [outcome for outcome in outcomes if isinstance(outcome, PlanOutput)]
    return PassResult(outputs, PackedPlans.of(following) if following else None, total.failed)
