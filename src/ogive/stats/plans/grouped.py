"""The plans behind `by`: one finds the labels, and one runs any other plan for some groups."""

from typing import Any, Self

import numpy as np

from ogive.core.block import Block, GroupRange
from ogive.core.companions import Codebook, unbroadcast
from ogive.kernels.labels import LabelTable, runs_of_groups, sorted_by_group
from ogive.stats.groups import Groups, check_count, most_groups
from ogive.stats.plan import Plan, PlanOutput, Wrapper


class FoundLabels:
    """The codes of the latest codebook stay in a hash table until another codebook comes."""

    def __init__(self) -> None:
        self._labels: set[Any] = set()
        self._codes, self._codebook, self._dtype = LabelTable(), Codebook(), np.dtype(np.int64)

    def add(self, block: Block, slices: int) -> None:
        assert block.labels is not None
        codes, codebook, own = unbroadcast(block.labels), block.codebook, self._codebook
        alike = codebook.names is own.names and codebook.missing == own.missing
        if not alike or codes.dtype != self._dtype:
            check_count(len(self.labels()), slices)
            self._codebook, self._dtype = codebook, codes.dtype
        by_stride = sorted(range(3), key=lambda i: (codes.shape[i] > 1, -abs(codes.strides[i])))
        self._codes.add(codes.transpose(by_stride), most_groups(slices) + 1)
        check_count(len(self._codes) - 1, slices)  # One code may be that of missing labels.

    def labels(self) -> set[Any]:
        if len(self._codes):
            codes, names = self._codes.keys().astype(self._dtype), self._codebook.names
            present = codes[codes != self._codebook.missing].tolist()
            self._labels.update(present if names is None else map(names.__getitem__, present))
            self._codes = LabelTable()
        return self._labels

    def merge(self, other: Self) -> None:
        self._labels |= other.labels()


class FindLabels(Plan[FoundLabels]):
    """Its output has the set of the labels that occur."""

    def __init__(self, slices: int) -> None:
        """`slices` is how many each group will have."""
        self._slices = slices

    def start(self) -> FoundLabels:
        return FoundLabels()

    def scan(self, tally: FoundLabels, block: Block) -> None:
        tally.add(block, self._slices)

    def finish(self, tally: FoundLabels) -> PlanOutput:
        return PlanOutput(None, {"labels": tally.labels()})


class Grouped(Wrapper):
    """The inner plan has `slices` slices for each of the `wanted` groups, group after group."""

    def __init__(
        self, inner: Plan[Any], groups: Groups, wanted: range, slices: int, verify: bool
    ) -> None:
        """With `verify`, a label that is not among the groups raises an error."""
        super().__init__(inner)
        self._groups, self._wanted, self._slices, self._verify = groups, wanted, slices, verify

    def scan(self, tally: Any, block: Block) -> None:
        assert block.labels is not None
        numbers, low = self._groups.numbered(block.labels, block.codebook, self._verify)
        groups = GroupRange(low + self._wanted.start, len(self._wanted), self._slices)
        block = block.replace(labels=numbers, groups=groups)
        parts = runs_of_groups(block)
        for part in parts or ([block] if self.inner.scatters else sorted_by_group(block)):
            self.inner.scan(tally, part)

    def finish(self, tally: Any) -> PlanOutput | Plan[Any]:
        outcome = super().finish(tally)
        if isinstance(outcome, PlanOutput):
            outcome.groups = self._wanted
        return outcome
