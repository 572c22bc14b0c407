"""The paged plans, whose tallies have a bounded size however much they count.

Data of at most 16 bits is counted exactly, which answers everything. Wider data is rounded first.
"""

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block
from ogive.core.dtypes import Array
from ogive.kernels import finish, rounding
from ogive.kernels.coding import coding
from ogive.kernels.paged import Paged
from ogive.kernels.tables import COUNT, GREATEST, LEAST
from ogive.stats.count import summed
from ogive.stats.counters import locate
from ogive.stats.plan import Findings, Plan, Question

_AT_A_TIME = 1 << 18
"""About how many counters are laid out in order at once."""
_RESERVED = 1 << 25
"""The most counters that a tally has room for in advance. Untouched, they cost nothing."""


class Coded(Plan[Paged]):
    def __init__(self, question: Question, grid: rounding.Grid) -> None:
        self.question, self.grid = question, grid
        # Data seldom spans more than twenty powers of two, with either sign.
        self._likely = min(grid.pages, 40)
        self.footprint = question.slices * (4 * grid.pages + (8 * self._likely << grid.bits))

    def start(self) -> Paged:
        slices = self.question.slices
        return Paged(self.grid, slices, min(slices * self._likely, _RESERVED >> self.grid.bits))

    def scan(self, tally: Paged, block: Block) -> None:
        tally.add(block, self.question.absolute)

    def _groups(self, counters: int) -> list[range]:
        slices, step = range(self.question.slices), max(1, _AT_A_TIME // counters)
        return [slices[start : start + step] for start in slices[::step]]

    def _codes(self, tally: Paged, ranks: Array) -> Array:
        """Return the codes at `ranks[slice, i]`; those of an empty slice are zero's."""
        bits, width, zero = self.grid[:3]
        codes = np.full_like(ranks, zero)
        for group in self._groups(self._likely << bits):
            entries, totals = tally.pages(group)
            rows = np.flatnonzero(tally.counts[COUNT, group.start : group.stop])
            if len(rows):
                starts = np.searchsorted(entries, rows * width)[:, None] << bits
                at = starts + locate(totals.ravel(), starts, ranks[group.start + rows])[0]
                codes[group.start + rows] = (entries[at >> bits] % width << bits) + at % (1 << bits)
        return codes


class Exact(Coded):
    def __init__(self, question: Question) -> None:
        super().__init__(question, rounding.exact(question.dtype, question.absolute))

    def finish(self, tally: Paged) -> Findings:
        question, counts, (bits, width) = self.question, tally.counts, self.grid[:2]
        parts = []
        for group in self._groups(width << bits) if question.moments else ():
            entries, pages = tally.pages(group)
            totals = np.zeros((len(group) * width, 1 << bits), np.int64)
            totals[entries] = pages
            own, found = question._replace(slices=len(group)), Findings(counts[:, group])
            parts.append(summed(own, totals.reshape(len(group), -1), found))
        ranks, weights = question.positions(counts)
        found = question.answered(counts, self._codes(tally, ranks) + question.code.low, weights)
        for name, axis in ("moments", 1), ("bins", 0), ("grids", 1):
            if parts and getattr(parts[0], name) is not None:
                setattr(found, name, np.concatenate([getattr(x, name) for x in parts], axis))
        return found


class Rounded(Coded):
    def __init__(self, question: Question, rtol: float, moments: Array | None = None) -> None:
        """To `finish` takes the same data's table of `moments`, for its extremes."""
        super().__init__(question, rounding.rounded(question.dtype, rtol))
        self._moments = moments

    def finish(self, tally: Paged) -> Findings:
        assert self._moments is not None
        question, code, counts = self.question, self.question.code, tally.counts
        ranks, weights = question.positions(counts)
        values = rounding.values_of(self._codes(tally, ranks), self.grid)
        least, greatest = (self._moments[row, :, None] for row in (LEAST, GREATEST))
        if code.floating:
            code = coding(dtypes.FLOAT64, False)
            keys, least, greatest = map(_float_keys, (values.view(np.int64), least, greatest))
        else:
            keys = np.vectorize(int, [object])(values) - abs(code.bias)
        # The extremes are known exactly, and no other rank may pass them.
        keys = np.minimum(np.maximum(keys, least), greatest).astype(np.int64)
        keys = np.where(ranks == counts[COUNT, :, None] - 1, greatest, keys)
        keys = np.where(ranks == 0, least, keys)
        return Findings(counts, answers=finish.answers(code, question.method, keys, weights))


def _float_keys(bits: Array) -> Array:
    keys: Array = bits ^ (bits >> 63 & np.iinfo(np.int64).max)
    return keys
