"""The kernel of a reduce stage, which reduces the middle axis of `(outer, reduced, inner)` samples.

There are three loops, which differ in the axis that their vectors lie along. A sample's own shape
chooses its loop, so the order of a float sum depends on neither the batch nor the threads.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT8, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, prefetch, store
from ogive.kernels.compiler.values import Value, fma, intrinsic, maximum, minimum, pick, where
from ogive.kernels.emit.jobs import StageCode

MOST_NARROW = 1 << 15
"""This many 16-bit integers, or squares of 8-bit ones, can be summed in 32 bits."""
_TILE_BYTES = 16 << 10
"""The accumulators that `_columns` keeps in memory, which fit the first-level cache."""
_AHEAD = 2048


class Reduction(NamedTuple):
    """What is computed for each slice."""

    name: str
    """One of "min", "max", "sum" and "squares", the sum of squares. Extremes skip NaN."""
    source: DType
    total: DType
    """The dtype in which the result is accumulated."""
    result: DType
    """The output's dtype. A float total is truncated toward zero to become an integer."""
    centre: DType | None = None
    """The dtype of the number for each slice that is subtracted from its values, if any."""
    divides: bool = False
    """Whether the total is divided by a number that is given for each sample."""
    root: bool = False
    """Whether the square root of that quotient is taken."""

    @property
    def narrow(self) -> DType:
        """The smallest dtype that can accumulate up to `MOST_NARROW` values."""
        small = self.source.itemsize <= (2 if self.name == "sum" else 1)
        summed = self.name in ("sum", "squares") and self.total.kind != "f"
        return INT32 if small and summed else self.total

    @property
    def identity(self) -> float:
        """The total of no values."""
        if self.name not in ("min", "max"):
            return 0
        if self.total.kind == "f":
            return np.inf if self.name == "min" else -np.inf
        limits = np.iinfo(self.total.numpy)
        return int(limits.max if self.name == "min" else limits.min)


def total_dtype(name: str, source: DType, integers: bool) -> DType:
    """Return the dtype in which to accumulate. Sums that could overflow wrap only if `integers`."""
    if name in ("min", "max"):
        return {BOOL: UINT8, FLOAT16: FLOAT32}.get(source, source)
    if source.kind == "f" or source.itemsize > (1 if name == "squares" else 8 if integers else 4):
        return FLOAT64
    return source if source.itemsize == 8 else INT64


class Loop(NamedTuple):
    """One way to traverse a sample."""

    along: str
    """The axis of the vectors: "outer", "reduced" or "inner"."""
    lanes: int
    """The length of a vector, or 0 for single values."""
    accumulator: DType
    reduced: int = 0
    """The length of the reduced axis, if it is compiled in."""
    inner: int = 0
    """The length of the inner axis, if it is compiled in."""


@generated
def reduce_kernel(reduction: Reduction, loops: tuple[Loop, ...]) -> Code:
    """Build a kernel whose jobs each name one of `loops`. `_Job` lists a job's fields."""
    code = StageCode(1 + (reduction.centre is not None))
    table, count, _, *bases = code.operands
    with code.rows(table, count) as fields:
        job = _Job(code, reduction, fields, bases)
        for number, loop in enumerate(loops):
            with code.when(job.loop.eq(number)):
                {"outer": _short_rows, "reduced": _rows, "inner": _columns}[loop.along](job, loop)
    return code


class _Job:
    """A row of the job table, and the arithmetic that all loops share. Indices count values."""

    def __init__(
        self, code: Code, reduction: Reduction, fields: Iterator[Value], bases: Sequence[Value]
    ) -> None:
        self.code, self.reduction = code, reduction
        self.begin, self.end, self.left, self.right = (next(fields) for _ in range(4))
        self.loop, self.reduced, self.inner = (next(fields) for _ in range(3))
        self.divisor = next(fields).to(FLOAT64)
        self._output, self._source, *self._centres = (base + next(fields) for base in bases)

    def values(self, index: Value, lanes: int) -> Value:
        dtype = self.reduction.source
        values = load(self._source + index * dtype.itemsize, dtype, lanes)
        return values.to(UINT8) if dtype is BOOL else values

    def prefetch(self, index: Value, count: int, ahead: Value | int = _AHEAD) -> None:
        """Prefetch what lies `ahead` bytes past `count` values."""
        size = self.reduction.source.itemsize
        for at in range(0, count * size, 64):
            prefetch(self._source + index * size + ahead + at)

    def centres(self, index: Value, lanes: int) -> Value:
        """Load the centres of some slices, or return a placeholder if there are none."""
        if (dtype := self.reduction.centre) is None:
            return self.code.constant(0, FLOAT64, lanes)
        return convert(load(self._centres[0] + index * dtype.itemsize, dtype, lanes), FLOAT64)

    def identity(self, dtype: DType, lanes: int) -> Value:
        return self.code.constant(self.reduction.identity, dtype, lanes)

    def added(self, total: Value, values: Value, centres: Value) -> Value:
        """Return `total` with `values` from the source included."""
        values = convert(values, total.dtype)
        if self.reduction.centre is not None:
            values -= centres
        if self.reduction.name != "squares":
            return self.merged(total, values)
        return fma(values, values, total) if total.dtype.kind == "f" else total + values * values

    def merged(self, total: Value, other: Value) -> Value:
        """Combine two totals. If `other` is NaN, an extreme is `total`."""
        extreme = {"min": minimum, "max": maximum}.get(self.reduction.name)
        return extreme(other, total) if extreme else total + other

    def write(self, index: Value, total: Value) -> None:
        """Turn totals into results, and store them."""
        dtype = self.reduction.result
        if self.reduction.divides:
            total = total.to(FLOAT64) / self.divisor
        if self.reduction.root:
            total = intrinsic("sqrt", total)
        if total.dtype.kind == "f" and dtype.kind in "iu":
            total = intrinsic("trunc", total)
        store(self._output + index * dtype.itemsize, convert(total, dtype))


def _short_rows(job: _Job, loop: Loop) -> None:
    """Reduce a few interleaved values, such as a pixel's channels, with a lane for each slice."""
    code, (_, lanes, dtype, reduced, inner) = job.code, loop
    with code.sweep(job.end - job.begin, lanes) as outer:
        first = (job.begin + outer) * inner
        job.prefetch(first * reduced, reduced * inner * lanes)
        vectors = [job.values(first * reduced + i * lanes, lanes) for i in range(reduced * inner)]
        for at in range(0, inner * lanes, lanes):
            starts = [i // inner * reduced * inner + i % inner for i in range(at, at + lanes)]
            total, centres = job.identity(dtype, lanes), job.centres(first + at, lanes)
            for row in range(reduced):
                total = job.added(total, pick(vectors, [i + row * inner for i in starts]), centres)
            job.write(first + at, total)


def _rows(job: _Job, loop: Loop) -> None:
    """Reduce long runs of a few interleaved slices, in vectors that are folded at the end."""
    code, (_, lanes, dtype, _, inner) = job.code, loop
    width, length, wide = inner * lanes, job.reduced * inner, job.reduction.total
    starts, chunk = range(0, width, lanes), MOST_NARROW // 2 * inner
    whole = (job.reduced & -lanes) * inner
    with code.loop(job.begin, job.end) as outer:
        each = [job.centres(outer * inner + i, 0).spread(lanes) for i in range(inner)]
        centres = [pick(each, [(at + i) % inner * lanes for i in range(lanes)]) for at in starts]
        totals = [code.variable(job.identity(wide, 0)) for _ in starts]
        # Vectors come from the two halves of the run in turn, which gives a core more bandwidth.
        middle = (job.reduced + lanes & -2 * lanes) / 2 * inner
        this, other = code.variable(outer * length), code.variable(outer * length + middle)
        with code.loop(0, whole, chunk) as first:
            last = minimum(first + chunk, whole)
            partials = [code.variable(job.identity(dtype, lanes)) for _ in starts]
            with code.loop(first, last, width):
                here = this.get()
                this.set(other.get())
                other.set(here + width)
                job.prefetch(here, width)
                for at, partial, centre in zip(starts, partials, centres, strict=True):
                    partial.set(job.added(partial.get(), job.values(here + at, lanes), centre))
            with code.when(last.eq(whole) & (whole < length)):
                # The last vectors end with the run, and skip the lanes that were already added.
                seen = (width - (length - whole)).to(INT32)
                for at, partial, centre in zip(starts, partials, centres, strict=True):
                    values = job.values((outer + 1) * length - width + at, lanes)
                    fresh = code.constant(range(at, at + lanes), INT32) >= seen
                    partial.set(
                        where(fresh, job.added(partial.get(), values, centre), partial.get())
                    )
            for total, value in zip(totals, _folded(job, [x.get() for x in partials]), strict=True):
                total.set(job.merged(total.get(), value.to(wide)))
        for i, total in enumerate(totals):
            job.write(outer * inner + i, total.get())


def _folded(job: _Job, vectors: list[Value]) -> list[Value]:
    """Halve `n` vectors that interleave `n` slices, until each slice has one total."""
    count = len(vectors)
    while lanes := vectors[0].lanes // 2:
        halves = [pick(vectors, range(i * lanes, (i + 1) * lanes)) for i in range(2 * count)]
        vectors = list(map(job.merged, halves[:count], halves[count:]))
    return [vector.lane(0) for vector in vectors]


def _columns(job: _Job, loop: Loop) -> None:
    """Reduce down the columns from `left` to `right`, a band of rows and a vector at a time."""
    code, lanes, dtype = job.code, loop.lanes, loop.accumulator
    step, tile, kept = max(lanes, 1), _TILE_BYTES // dtype.itemsize, code.buffer(_TILE_BYTES)
    # The processor follows only a few streams of addresses, so distant rows make short bands.
    row_bytes = job.inner * job.reduction.source.itemsize
    band = maximum(4096 / row_bytes, 8)
    ahead = where(row_bytes > _AHEAD, 256, band * row_bytes)
    with (
        code.loop(job.begin, job.end) as outer,
        code.loop(job.left, job.right, tile) as left,
        code.loop(0, maximum(job.reduced, 1), band) as top,
    ):
        bottom = minimum(top + band, job.reduced)
        first, last = ((outer * job.reduced + row) * job.inner for row in (top, bottom))
        with code.loop(0, minimum(job.right - left, tile), step) as at:
            column, place = minimum(left + at, job.right - step), kept + at * dtype.itemsize
            centres = job.centres(outer * job.inner + column, lanes)
            (start,) = code.choose(
                top.eq(0), lambda: [job.identity(dtype, lanes)], lambda: [load(place, dtype, lanes)]
            )
            total = code.variable(start)
            with code.loop(first + column, last + column, job.inner) as here:
                job.prefetch(here, lanes, ahead)
                total.set(job.added(total.get(), job.values(here, lanes), centres))
            store(place, total.get())
            with code.when(bottom.eq(job.reduced)):
                job.write(outer * job.inner + column, total.get())
