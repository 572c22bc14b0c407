"""Vectors of draws from each distribution of the draw stage.

A draw is a function of its sample's key and its position alone. A method that rejects some attempts
gives each attempt a stream of its own, so a lane's result does not depend on the other lanes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from llvmlite import ir

from ogive.core import dtypes
from ogive.core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT8, UINT64, DType
from ogive.core.hashing import GAMMA, scrambled
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.memory import gather, load, store
from ogive.kernels.compiler.values import Value, fma, intrinsic, maximum, minimum, pick, where
from ogive.kernels.emit.exponentials import exp, log
from ogive.kernels.emit.series import polynomial

LARGE_RATE = 32.0
"""From this Poisson rate on, rejection is faster than adding up probabilities."""
HUGE_RATE = 2.0**100
"""From this rate on, the noise is too small for float64 to hold."""
MOST_EVENTS = 128
"""A rate below `LARGE_RATE` gives more events than this with a probability below 1e-36."""
STIRLING = (1 / 12, -1 / 360, 1 / 1260)
"""log Γ(n) = (n - ½) log n - n + ½ log 2π + P(1 / n²) / n."""


class Positions(NamedTuple):
    """The `lanes` consecutive positions from `at` on in a sample, of which `live` exist."""

    code: Code
    key: Value
    at: Value
    lanes: int
    live: Value
    source: Value
    """The address of the values that the distribution reads for this sample."""
    dtype: DType
    """The output's dtype."""

    def bits(self) -> Value:
        """Return 64 random bits for each position: those behind `core.hashing.uniform`."""
        steps = self.code.constant([i * GAMMA % 2**64 for i in range(self.lanes)], UINT64)
        bits: Value = scrambled(steps + (self.key.bits(UINT64) + self.at.bits(UINT64) * GAMMA))
        return bits

    def stream(self, number: Value | int) -> "Positions":
        """Return the same positions in another, independent stream."""
        offset = number if isinstance(number, Value) else self.code.constant(number)
        return self._replace(key=scrambled((self.key + offset).bits(UINT64)).bits(INT64))

    def closed_unit(self) -> Value:
        """Return float64 draws from [0, 1)."""
        return (self.bits() >> 12 | 0x3FF << 52).bits(FLOAT64) - 1

    def open_unit(self) -> Value:
        """Return float64 draws from (0, 1), whose logarithms are finite."""
        return self.closed_unit() + 2.0**-53


def _any(mask: Value) -> Value:
    builder, flags = mask.builder, ir.IntType(mask.lanes)
    return mask.new(builder.icmp_unsigned("!=", builder.bitcast(mask.raw, flags), flags(0)))


def _repeat(code: Code, body: Callable[[Value], Value]) -> None:
    """Emit `body(0)`, `body(1)` and so on, for as long as it returns true."""
    counter, builder = code.variable(code.constant(0)), code.builder
    again, after = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(again)
    builder.position_at_end(again)
    index = counter.get()
    counter.set(index + 1)
    builder.cbranch(body(index).raw, again, after)
    builder.position_at_end(after)


def _first_accepted(
    at: Positions, wanted: Value, attempt: Callable[[Positions], tuple[Value, Value]]
) -> Value:
    """Repeat `attempt`, which gives values and a mask, until it accepts all the lanes `wanted`."""
    result, waiting = (
        at.code.variable(x) for x in (at.code.constant(0, FLOAT64, at.lanes), wanted)
    )

    def body(number: Value) -> Value:
        values, accepted = attempt(at.stream(number + 1))
        result.set(where(waiting.get(), values, result.get()))
        waiting.set(waiting.get() & ~accepted)
        return _any(waiting.get())

    _repeat(at.code, body)
    return result.get()


def _uniform(at: Positions, *fields: Value) -> Value:
    low, span, top = (field.bits(FLOAT64) for field in fields)
    return minimum(low + span * at.closed_unit(), top)


def _coin(at: Positions, probability: Value) -> Value:
    return at.closed_unit() < probability.bits(FLOAT64)


def _index(at: Positions, count: Value) -> Value:
    """Return integers below `count`: the upper half of its 128-bit product with random bits."""
    bits, factor, half = at.bits(), count.bits(UINT64), 2**32 - 1
    middle = (bits >> 32) * (factor & half) + ((bits & half) * (factor & half) >> 32)
    carry = (bits & half) * (factor >> 32) + (middle & half)
    return (bits >> 32) * (factor >> 32) + (middle >> 32) + (carry >> 32)


def _weighted_index(at: Positions, count: Value) -> Value:
    """Return integers below `count`, by binary search in the source's cumulative probabilities."""
    code, unit = at.code, at.closed_unit()
    low, length = code.variable(code.constant(0, INT64, at.lanes)), code.variable(count)

    def halve(_: Value) -> Value:
        half = length.get() >> 1
        last = at.source + (maximum(half, 1) - 1) * 8
        bounds = gather([last + low.get().lane(i) * 8 for i in range(at.lanes)], FLOAT64)
        low.set(low.get() + where(bounds <= unit, half, 0))
        length.set(length.get() - half)
        return length.get() > 1

    _repeat(code, halve)
    return low.get()


def _box_muller(unit: Value, turn: Value) -> tuple[Value, Value]:
    """Return two independent normal draws, except that the first is never negative.

    `unit` is uniform on (0, 1], and `turn`, an angle in half turns, on (-½, ½).
    """
    terms = 7 if unit.dtype is FLOAT32 else 11
    taylor = [(-1) ** (n // 2) * math.pi**n / math.factorial(n) for n in range(2 * terms)]
    radius, square = intrinsic("sqrt", log(unit) * -2), turn * turn
    cos, sin_over_turn = polynomial(square, taylor[::2]), polynomial(square, taylor[1::2])
    return radius * cos, radius * turn * sin_over_turn


def _normal_pairs(at: Positions, real: DType) -> tuple[Value, Value]:
    """Return two independent standard normal draws for each position."""
    if real is FLOAT64:
        signs, unit, turn = at.bits(), at.open_unit(), at.stream(0).open_unit() - 0.5
        signs = signs << 63
    else:
        # The radius takes 39 bits, which reach 7.4 standard deviations, and the angle the other 25.
        bits = at.bits()
        high, low = (bits >> 32).to(dtypes.UINT32), bits.to(dtypes.UINT32).bits(INT32)
        fine = fma((low & 0xFF).to(real), 2.0**-39, 2.0**-40)
        signs, unit = high << 31, fma((high >> 1).bits(INT32).to(real), 2.0**-31, fine)
        turn = fma((low >> 8).to(real), 2.0**-24, 2.0**-25)
    first, second = _box_muller(unit, turn)
    return (first.bits(signs.dtype) ^ signs).bits(real), second


def _normal(at: Positions, *fields: Value) -> Value:
    real, half = dtypes.work(at.dtype), at.lanes // 2
    mean, stddev = (field.bits(FLOAT64).to(real) for field in fields)
    pairs = _normal_pairs(at._replace(at=at.at >> 1, lanes=half), real)
    return fma(pick(pairs, [i // 2 + i % 2 * half for i in range(at.lanes)]), stddev, mean)


def _log_gamma_draw(at: Positions, shape: Value) -> Value:
    """Return the logarithms of gamma draws, by the method of Marsaglia and Tsang.

    For a small shape, the draws themselves would underflow.
    """
    d = where(shape < 1, shape + 1, shape) - 1 / 3
    c = 1 / intrinsic("sqrt", d * 9)

    def attempt(at: Positions) -> tuple[Value, Value]:
        z, unit = _normal_pairs(at, FLOAT64)[0], at.stream(1).open_unit()
        root, square = maximum(c * z + 1, 1e-100), z * z
        v = root * root * root
        log_v = log(v)
        likely = unit < 1 - square * square * 0.0331
        return log_v, likely | (log(unit) < square * 0.5 + d * (1 - v + log_v))

    result = _first_accepted(at, _existing(at), attempt) + log(d.spread(at.lanes))
    return at.code.choose(
        shape < 1, lambda: [result + log(at.open_unit()) / shape], lambda: [result]
    )[0]


def _existing(at: Positions) -> Value:
    return at.code.constant(range(at.lanes)) < at.live


def _beta(at: Positions, *fields: Value) -> Value:
    a, b = (_log_gamma_draw(at.stream(i), field.bits(FLOAT64)) for i, field in enumerate(fields))
    return 1 / (exp(b - a) + 1)


def _small_poisson(at: Positions, rate: Value) -> Value:
    """Return Poisson draws by subtracting each count's probability from a uniform draw."""
    code, first = at.code, exp(-rate)
    chance, rest = code.variable(first), code.variable(at.closed_unit() - first)
    events = code.variable(rate.like(0))

    def step(index: Value) -> Value:
        for i in range(1, 5):
            events.set(events.get() + where(rest.get() >= 0, rate.like(1), 0))
            chance.set(chance.get() * (rate * (1 / (index * 4 + i).to(FLOAT64))))
            rest.set(rest.get() - chance.get())
        return _any(rest.get() >= 0) & (index < MOST_EVENTS // 4 - 1)

    _repeat(code, step)
    return events.get()


def _large_poisson(at: Positions, rate: Value, wanted: Value) -> Value:
    """Return Poisson draws by Hörmann's transformed rejection, PTRS."""
    b = intrinsic("sqrt", rate) * 2.53 + 0.931
    a, area, squeeze = b * 0.02483 - 0.059, 1.1328 / (b - 3.4) + 1.1239, 0.9277 - 3.6224 / (b - 2)

    def attempt(at: Positions) -> tuple[Value, Value]:
        u, v = at.open_unit() - 0.5, at.stream(0).open_unit()
        edge = 0.5 - abs(u)
        over_edge = 1 / edge
        k = intrinsic("floor", (a * 2 * over_edge + b) * u + rate + 0.43)
        n = maximum(k, 0) + 1
        over_n = 1 / n
        hat = v * area * intrinsic("sqrt", n * (2 * math.pi)) / (a * over_edge * over_edge + b)
        # k log(rate / n) nearly cancels n - rate, so the quotient's rounding error is added back.
        excess = (rate - n) * over_n
        ratio = maximum(excess + 1, 0.01)
        log_ratio = log(ratio) + where(ratio > 0.5, excess - (ratio - 1), 0) / ratio
        bound = k * log_ratio + (n - rate) - over_n * polynomial(over_n * over_n, STIRLING)
        surely = (edge >= 0.07) & (v <= squeeze)
        return k, surely | (k >= 0) & (excess > -0.99) & (log(hat) <= bound)

    return _first_accepted(at, wanted, attempt)


def _loaded(at: Positions) -> Value:
    """Return the source's values at the positions, without reading past its end."""
    code, size, stored = at.code, at.dtype.itemsize, UINT8 if at.dtype is BOOL else at.dtype
    address, room = at.source + at.at * size, code.buffer(at.lanes * size)
    with code.when(at.live < at.lanes, likely=False):
        store(room, code.constant(0, stored, at.lanes))
        with code.loop(0, at.live) as i:
            store(room + i * size, load(address + i * size, stored))
    return load(where(at.live < at.lanes, room, address), at.dtype, at.lanes)


def _shot(at: Positions, field: Value) -> Value:
    """Return `factor` times Poisson draws, whose rates are the source's values over `factor`."""
    values, factor = _loaded(at), field.bits(FLOAT64)
    rate = convert(values, FLOAT64) / factor
    noisy = (rate < HUGE_RATE) & factor.ne(0)
    large = noisy & (rate >= LARGE_RATE)
    small, events = noisy & ~large, at.code.variable(rate.like(0))
    with at.code.when(_any(small)):
        events.set(_small_poisson(at, where(small, maximum(rate, 0), 0)))
    with at.code.when(_any(large)):
        drawn = _large_poisson(at, where(large, rate, LARGE_RATE), large)
        events.set(where(large, drawn, events.get()))
    return where(noisy, convert(events.get() * factor, at.dtype), values)


DISTRIBUTIONS: dict[str, tuple[Callable[..., Value], int, int]] = {
    "uniform": (_uniform, 16, 3),
    "coin": (_coin, 16, 1),
    "index": (_index, 16, 1),
    "weighted_index": (_weighted_index, 8, 1),
    "normal": (_normal, 32, 2),
    "beta": (_beta, 8, 2),
    "shot": (_shot, 8, 1),
}
"""Each distribution's function, the lanes that it computes at once, and its count of parameters."""
