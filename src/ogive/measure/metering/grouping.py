"""The groups of a meter, which grow as batches bring new labels."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ogive.core.companions import Companions
from ogive.executors import threads
from ogive.inputs.numbering import Numbering
from ogive.inputs.source import Source
from ogive.stats.accumulators.placement import Placement
from ogive.stats.groups import Groups, check_alike, check_count
from ogive.stats.plan import Plan
from ogive.stats.plans.grouped import FindLabels, Grouped
from ogive.stats.request import Request


class Grouping(NamedTuple):
    """Groups are numbered by first appearance, so that new ones only append slices to tallies.

    It is as good as immutable. Those derived from it share its `numbering`, but only add to that.
    """

    step: int
    """How many slices a group has."""
    numbering: Numbering
    known: int
    """How many labels of the numbering it has. Any others are from a change that failed."""
    tallied: Groups
    """The groups for which the accumulators have slices. The buffer may hold values of more."""

    @classmethod
    def empty(cls, step: int) -> Self:
        return cls(step, Numbering(), 0, Groups(()))

    @property
    def labels(self) -> list[Any]:
        return self.numbering.labels[: self.known]

    @property
    def width(self) -> int:
        """How many groups the accumulators have room for. They need one even without a label."""
        return max(1, len(self.tallied))

    def numbered(self, companions: Sequence[Companions]) -> tuple[Self, list[Companions]]:
        """Return it with the labels of a small batch, and the companions with numbers for those."""
        self.numbering.truncate(self.known)
        numbered = self.numbering.numbered(companions)
        return self._checked(), numbered

    def with_source(self, batch: Source, request: Request) -> Self:
        """Return it with the labels of a batch of any size, which are not copied."""
        (found,) = threads.scan([FindLabels(self.step)], batch.labels_only(), request)
        check_alike(labels := found.labels())
        # In sorted order, consecutive integers can serve as their own numbers.
        return self.with_labels(sorted(labels))[0]

    def with_labels(self, labels: Collection[Any]) -> tuple[Self, Placement]:
        """Return it with distinct labels, and where the slices of their groups belong."""
        self.numbering.truncate(self.known)
        numbers = np.array(self.numbering.numbers_of(labels) or [0])
        return self._checked(), Placement(numbers, self.step)

    def _checked(self) -> Self:
        """Return it with all the labels of the numbering, or raise if those cannot be groups."""
        labels = self.numbering.labels
        if len(labels) == self.known:
            return self
        check_count(len(labels), self.step)
        check_alike([labels[0], *labels[self.known :]])
        return self._replace(known=len(labels))

    @property
    def is_behind(self) -> bool:
        return len(self.tallied) < self.known

    def in_place(self) -> Placement:
        """Return where the slices of the accumulators belong when those grow."""
        return Placement(np.arange(self.width), self.step)

    def caught_up(self) -> Self:
        """Return it for accumulators that have slices for all its groups."""
        return self._replace(tallied=Groups(self.labels)) if self.is_behind else self

    def wrapped(self, plan: Plan[Any]) -> Plan[Any]:
        """Return an accumulator's plan for blocks that have labels."""
        return Grouped(plan, self.tallied, range(self.width), self.step, False)

    def in_order(self) -> tuple[Groups, Placement]:
        """Return the groups of a result, which are sorted, and where its own slices go there."""
        labels = self.labels
        order = sorted(range(self.known), key=labels.__getitem__)
        return Groups(map(labels.__getitem__, order)), Placement(np.argsort(order), self.step)
