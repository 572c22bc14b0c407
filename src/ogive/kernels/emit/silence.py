"""The kernel that finds the first and last windows of a clip whose energy reaches a threshold.

One pass sums the squares of each block of the clip. The blocks that a window touches bound its
energy from above, so only the few blocks near the peak and near the two answers are examined value
by value. Energies are float64 sums with no subtraction, so a loud passage cannot spoil a quiet one.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ogive.core.dtypes import BOOL, FLOAT64, INT32, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, maximum, minimum, pick, where
from ogive.kernels.emit.jobs import StageCode

LANES = 16
_MARGIN = 1 + 2.0**-30
"""The factor on a bound that covers its rounding, which differs from that of the energies."""


@generated
def silence_kernel(dtype: DType) -> Code:
    """Write the start and length of each clip's loud region, as int32.

    The threshold is a job's `level`, times the greatest energy of a window if it is `relative`.
    """
    code = StageCode()
    table, count, working, output, source = code.operands
    with code.rows(table, count) as fields:
        output, clip = output + next(fields), _Clip(code, dtype, source, working, fields)
        level, relative = next(fields).bits(FLOAT64), next(fields).ne(0)
        clip.measure()
        best, highest = clip.highest_bound()
        peak = code.variable((~relative).to(FLOAT64))
        ceiling, settled = where(relative, highest, 1), code.variable(code.constant(0, BOOL))
        # The peak lies between that of the most promising block and the highest bound. Only if the
        # answer could change in between does a second attempt look for the peak in all blocks.
        with code.loop(0, 2) as attempt, code.when(~settled.get()):
            begin = where(attempt.eq(0), best, 0)
            end = where(attempt.eq(0), minimum(best + 1, clip.blocks), clip.blocks)
            with code.loop(begin, where(relative, end, 0)) as block:
                promising = ~(clip.bound(block) <= peak.get())
                with code.when(promising), clip.windows(block) as (_, energy):
                    peak.set(maximum(energy, peak.get()))
            first, last, weaker = _loud_ends(clip, level * peak.get())
            settled.set(weaker >= level * ceiling)
            start = where(last < 0, 0, maximum(first - clip.window + 1, 0))
            store(output, start.to(INT32))
            store(output + 4, (last + 1 - start).to(INT32))
    return code


def _loud_ends(clip: "_Clip", threshold: Value) -> tuple[Value, Value, Value]:
    """Return where the first and last loud windows end, or -1, and the lesser of their energies."""
    code, answers = clip.code, []
    for backwards in (False, True):
        found, strength = code.variable(code.constant(-1)), code.variable(threshold.like(math.inf))
        with code.loop(0, clip.blocks) as i, code.when(found.get() < 0):
            block = clip.blocks - 1 - i if backwards else i
            with code.when(~(clip.bound(block) < threshold)), clip.windows(block) as (end, energy):
                loud = energy >= threshold
                with code.when(loud if backwards else loud & (found.get() < 0)):
                    found.set(end)
                    strength.set(energy)
        answers.append((found.get(), strength.get()))
    (first, onset), (last, decay) = answers
    return first, last, minimum(onset, decay)


class _Clip:
    """A clip in blocks, which is preceded by zeros."""

    def __init__(
        self, code: Code, dtype: DType, source: Value, working: Value, fields: Iterator[Value]
    ) -> None:
        self.code, self._dtype, self._source = code, dtype, source + next(fields)
        self.size, self.window, self._step, self.blocks = (next(fields) for _ in range(4))
        self._reach = (self.window + self._step - 2) / self._step
        """How many earlier blocks the windows that end in a block touch."""
        self._tails, self._bounds = working, working + 8 * self._step
        self._sums = self._bounds + 8 * (self.blocks + LANES + self._reach)

    def _values(self, index: Value, lanes: int = 0) -> Value:
        place = self._source + index * self._dtype.itemsize
        return convert(load(place, self._dtype, lanes), FLOAT64)

    def _square(self, index: Value) -> Value:
        value = self._values(index)
        return value * value

    def _total(self, begin: Value, end: Value, term: Callable[[Value, int], Value]) -> Value:
        """Return the sum of `term(index, lanes)` over a range."""
        code, whole = self.code, begin + (maximum(end - begin, 0) & -LANES)
        lanes = code.variable(code.constant(0, FLOAT64, LANES))
        with code.loop(begin, whole, LANES) as at:
            lanes.set(lanes.get() + term(at, LANES))
        folded = lanes.get()
        while half := folded.lanes // 2:
            folded = pick([folded], range(half)) + pick([folded], range(half, 2 * half))
        total = code.variable(folded.lane(0))
        with code.loop(whole, end) as at:
            total.set(total.get() + term(at, 0))
        return total.get()

    def _energy(self, begin: Value, end: Value) -> Value:
        def squares(at: Value, lanes: int) -> Value:
            prefetch(self._source + at * self._dtype.itemsize + 2048)
            values = self._values(at, lanes)
            return values * values

        return self._total(begin, end, squares)

    def measure(self) -> None:
        """Find each block's energy, and a bound on that of the windows that end in it."""
        code = self.code
        with code.loop(-self._reach, self.blocks + LANES) as block:
            begin, end = block * self._step, minimum((block + 1) * self._step, self.size)
            store(self._sums + 8 * block, self._energy(maximum(begin, 0), end))
        with code.loop(0, self.blocks, LANES) as block:
            total = code.variable(code.constant(0, FLOAT64, LANES))
            with code.loop(block - self._reach, block + 1) as other:
                total.set(total.get() + load(self._sums + 8 * other, FLOAT64, LANES))
            store(self._bounds + 8 * block, total.get() * _MARGIN)

    def bound(self, block: Value) -> Value:
        return load(self._bounds + 8 * block, FLOAT64)

    def highest_bound(self) -> tuple[Value, Value]:
        """Return the block with the highest bound, and that bound. NaN counts as infinite."""
        code = self.code
        best, highest = code.variable(code.constant(0)), code.variable(code.constant(0, FLOAT64))
        with code.loop(0, self.blocks) as block:
            bound = minimum(self.bound(block), math.inf)
            best.set(where(bound > highest.get(), block, best.get()))
            highest.set(maximum(bound, highest.get()))
        return best.get(), highest.get()

    @contextmanager
    def windows(self, block: Value) -> Iterator[tuple[Value, Value]]:
        """Repeat the body with the last index and the energy of each window that ends in a block.

        The windows are taken in groups no longer than one of them. Each is then a middle part that
        the group shares, a tail before that, and a head after it.
        """
        code, step = self.code, self._step
        group, whole = minimum(step, self.window), maximum(self.window / step - 1, 0)
        end = minimum((block + 1) * step, self.size)
        blocks = self._total(
            block - whole, block, lambda at, n: load(self._sums + 8 * at, FLOAT64, n)
        )
        with code.loop(block * step, end, group) as begin:
            middle = begin + group - self.window
            head = code.variable(self._energy(maximum(middle, 0), begin - whole * step) + blocks)
            tail = code.variable(code.constant(0, FLOAT64))
            with code.loop(1, group + 1) as back:
                store(self._tails + 8 * (group - back), tail.get())
                with code.when(middle >= back):
                    tail.set(tail.get() + self._square(middle - back))
            with code.loop(0, minimum(group, end - begin)) as i:
                head.set(head.get() + self._square(begin + i))
                yield begin + i, head.get() + load(self._tails + 8 * i, FLOAT64)
