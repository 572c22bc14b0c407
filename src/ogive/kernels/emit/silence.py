"""The kernel that finds the first and last windows of a clip whose energy reaches a threshold.

One pass sums the squares of each block of the clip. The blocks that a window touches bound its
energy from above, so only the few blocks near the peak and near the two answers are examined value
by value. Energies are float64 sums with no subtraction, so a loud passage cannot spoil a quiet one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ogive.core.dtypes import FLOAT64, INT32, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, maximum, minimum, pick, where

LANES = 16
_MARGIN = 1 + 2.0**-30
"""The factor on a bound that covers its rounding, which differs from that of the energies."""


@generated
def silence_kernel(dtype: DType) -> Code:
    """Write the start and length of each clip's loud region, as int32.

    The threshold is a job's `level`, times the greatest energy of a window if it is `relative`.
    """
    code = Code(5)
    table, count, working, output, source = code.arguments
    with code.rows(table, count) as fields:
        output, clip = output + next(fields), _Clip(code, dtype, source, working, fields)
        level, relative = next(fields).bits(FLOAT64), next(fields).ne(0)
        clip.measure()
        threshold = code.choose(relative, lambda: [level * _peak(clip)], lambda: [level])[0]
        first, last = code.variable(clip.size), code.variable(code.constant(-1))

        def note(end: Value, energy: Value) -> None:
            with code.when(energy >= threshold):
                first.set(minimum(first.get(), end))
                last.set(maximum(last.get(), end))

        # Search from the front and then from the back, each time up to the first loud window.
        with code.loop(0, 2) as backwards:
            found = code.variable(code.constant(0))
            with code.loop(0, clip.blocks) as i, code.when(found.get().eq(0)):
                block = where(backwards.ne(0), clip.blocks - 1 - i, i)
                with code.when(~(clip.bound(block) < threshold)), clip.windows(block) as window:
                    note(*window)
                    found.set(found.get() | (window[1] >= threshold).to(block.dtype))
        start = where(last.get() < 0, 0, maximum(first.get() - clip.window + 1, 0))
        store(output, start.to(INT32))
        store(output + 4, (last.get() + 1 - start).to(INT32))
    return code


def _peak(clip: "_Clip") -> Value:
    """Return the greatest energy of a window that is not NaN."""
    code = clip.code
    highest, best = code.variable(code.constant(0, FLOAT64)), code.variable(code.constant(0))
    with code.loop(0, clip.blocks) as block, code.when(clip.bound(block) > highest.get()):
        highest.set(clip.bound(block))
        best.set(block)
    # Start at the most promising block, whose peak then rules out most of the others.
    peak = code.variable(code.constant(0, FLOAT64))
    with code.loop(best.get(), best.get() + clip.blocks) as turn:
        block = where(turn < clip.blocks, turn, turn - clip.blocks)
        with code.when(~(clip.bound(block) <= peak.get())), clip.windows(block) as (_, energy):
            peak.set(maximum(energy, peak.get()))
    return peak.get()


class _Clip:
    """A clip, in blocks that are no longer than a window. It is preceded by zeros."""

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

    @contextmanager
    def windows(self, block: Value) -> Iterator[tuple[Value, Value]]:
        """Repeat the body with the last index and the energy of each window that ends in a block.

        A window is a middle part that all of them share, a tail before that, and a head after it.
        """
        code, step = self.code, self._step
        begin, whole = block * step, self.window / step - 1
        middle = begin + step - self.window
        shared = self._energy(maximum(middle, 0), begin - whole * step) + self._total(
            block - whole, block, lambda at, lanes: load(self._sums + 8 * at, FLOAT64, lanes)
        )
        tail = code.variable(code.constant(0, FLOAT64))
        with code.loop(1, step + 1) as back:
            store(self._tails + 8 * (step - back), tail.get())
            with code.when(middle >= back):
                tail.set(tail.get() + self._square(middle - back))
        head = code.variable(shared)
        with code.loop(0, minimum(step, self.size - begin)) as i:
            head.set(head.get() + self._square(begin + i))
            yield begin + i, head.get() + load(self._tails + 8 * i, FLOAT64)
