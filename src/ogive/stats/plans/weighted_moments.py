"""The plan for the moments of data that has weights or labels."""

from typing import TYPE_CHECKING

from ogive.core.block import Block
from ogive.stats.plan import ORDERED_TALLIES, Plan, PlanChoice, PlanOutput, Reduction

if TYPE_CHECKING:
    from ogive.kernels.weighted_moments import WeightedSums

_VALUES_PER_CELL, _LEAST_PIECE = 512, 1 << 20
"""A piece of grouped data has so many values for each slice, and in all.

A new tally is slow for each slice's first values, which are often new extremes.
"""


class WeightedMoments(Plan["WeightedSums"]):
    ordered = True
    scatters = True

    def __init__(self, name: str, reduction: Reduction, *, higher: bool) -> None:
        """`name` is that of the statistic, and `higher` asks for the third and fourth moments."""
        self._name, self._reduction, self._higher = name, reduction, higher
        self.footprint = _bytes_per_slice(reduction, higher) * reduction.slices
        if reduction.groups:
            self.least_piece = max(_LEAST_PIECE, _VALUES_PER_CELL * reduction.slices)

    @classmethod
    def choice(cls, name: str, reduction: Reduction, *, higher: bool) -> PlanChoice:
        tallies = ORDERED_TALLIES + bool(reduction.groups)  # The labels' own tables need room too.
        nbytes = tallies * _bytes_per_slice(reduction, higher)
        return PlanChoice(lambda part, _: cls(name, part, higher=higher), nbytes)

    def start(self) -> "WeightedSums":
        from ogive.kernels.weighted_moments import WeightedSums

        return WeightedSums(self._reduction.code.floating, self._reduction.slices, self._higher)

    def scan(self, tally: "WeightedSums", block: Block) -> None:
        tally.add(block, self._reduction.absolute)

    def finish(self, tally: "WeightedSums") -> PlanOutput:
        return PlanOutput(tally.counts, {self._name: tally.table})


def _bytes_per_slice(reduction: Reduction, higher: bool) -> int:
    from ogive.kernels.weighted_moments import WeightedSums

    return WeightedSums.bytes_per_slice(higher, reduction.groups > 0)
