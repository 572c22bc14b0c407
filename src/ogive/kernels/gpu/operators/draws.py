"""Random draws, from the bits and by the methods of `emit.distributions`, which explains them."""

import math
from typing import Any

import triton
import triton.language as tl

from ogive.core import dtypes, hashing
from ogive.core.dtypes import Array, DType
from ogive.kernels.emit import distributions
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, bits_of, deferred, job
from ogive.kernels.gpu.operators.numbers import (
    convert,
    from_field,
    from_memory,
    like,
    pointer,
    root,
    stored,
)
from ogive.kernels.stages.draws import Distribution

_BLOCK = tl.constexpr(1024)
_GAMMA, _ROUNDS, _LAST_SHIFT, _PI = map(
    tl.constexpr, (hashing.GAMMA, hashing.ROUNDS, hashing.LAST_SHIFT, math.pi)
)
_LARGE_RATE = tl.constexpr(distributions.LARGE_RATE)
_HUGE_RATE = tl.constexpr(distributions.HUGE_RATE)
_MOST_EVENTS = tl.constexpr(distributions.MOST_EVENTS)
_STIRLING = tl.constexpr(distributions.STIRLING)


@triton.jit
def _scrambled(bits: tl.tensor) -> tl.tensor:
    for i in tl.static_range(2):
        bits = (bits ^ bits >> _ROUNDS[i][0]) * like(bits, _ROUNDS[i][1])
    return bits ^ bits >> _LAST_SHIFT


@triton.jit
def _bits(key: tl.tensor, at: tl.tensor) -> tl.tensor:
    return _scrambled(key + at.to(tl.uint64) * like(key, _GAMMA))


@triton.jit
def _closed_unit(key: tl.tensor, at: tl.tensor) -> tl.tensor:
    return (_bits(key, at) >> 12 | like(key, 0x3FF << 52)).to(tl.float64, bitcast=True) - 1


@triton.jit
def _open_unit(key: tl.tensor, at: tl.tensor) -> tl.tensor:
    return _closed_unit(key, at) + 2.0**-53


@triton.jit
def _index(bits: tl.tensor, count: tl.tensor) -> tl.tensor:
    half = like(count, 2**32 - 1)
    middle = (bits >> 32) * (count & half) + ((bits & half) * (count & half) >> 32)
    carry = (bits & half) * (count >> 32) + (middle & half)
    return (bits >> 32) * (count >> 32) + (middle >> 32) + (carry >> 32)


@triton.jit
def _weighted_index(unit: tl.tensor, cumulative: tl.tensor, length: tl.tensor) -> tl.tensor:
    low = tl.zeros(unit.shape, tl.int64)
    while length > 1:
        half = length >> 1
        low += tl.where(tl.load(cumulative + (low + half - 1)) <= unit, half, 0)
        length -= half
    return low


@triton.jit
def _normal_pairs(key: tl.tensor, at: tl.tensor, real: tl.constexpr) -> tl.tensor:
    bits = _bits(key, at)
    if real == "float64":
        negative, unit = (bits & 1) != 0, _open_unit(key, at)
        turn = _open_unit(_scrambled(key), at) - 0.5
    else:
        negative, low = (bits >> 32 & 1) != 0, bits.to(tl.int32)
        fine = (low & 0xFF).to(tl.float32) * 2.0**-39 + 2.0**-40
        unit = (bits >> 33).to(tl.float32) * 2.0**-31 + fine
        turn = (low >> 8).to(tl.float32) * 2.0**-24 + 2.0**-25
    radius, angle = root(tl.log(unit) * -2), turn * like(turn, _PI)
    return tl.where(negative, -radius, radius) * tl.cos(angle), radius * tl.sin(angle)


@triton.jit
def _log_gamma_draw(
    key: tl.tensor, at: tl.tensor, waiting: tl.tensor, shape: tl.tensor
) -> tl.tensor:
    d = tl.where(shape < 1, shape + 1, shape) - like(shape, 1 / 3)
    c, result, number = 1 / root(d * 9), tl.zeros(at.shape, tl.float64), like(key, 0)
    while tl.max(waiting.to(tl.int32)) > 0:
        number += 1
        stream = _scrambled(key + number)
        z, _ = _normal_pairs(stream, at, "float64")
        unit = _open_unit(_scrambled(stream + 1), at)
        base, square = tl.maximum(c * z + 1, like(z, 1e-100)), z * z
        v = base * base * base
        log_v = tl.log(v)
        likely = unit < 1 - square * square * like(z, 0.0331)
        result = tl.where(waiting, log_v, result)
        waiting &= ~(likely | (tl.log(unit) < square * 0.5 + d * (1 - v + log_v)))
    return result + tl.log(d) + tl.where(shape < 1, tl.log(_open_unit(key, at)) / shape, 0)


@triton.jit
def _small_poisson(key: tl.tensor, at: tl.tensor, rate: tl.tensor) -> tl.tensor:
    chance, events, count = tl.exp(-rate), tl.zeros(at.shape, tl.float64), like(rate, 0)
    rest = _closed_unit(key, at) - chance
    while (tl.max(rest) >= 0) & (count < _MOST_EVENTS):
        count += 1
        events = tl.where(rest >= 0, count, events)
        chance *= rate * (1 / count)
        rest -= chance
    return events


@triton.jit
def _large_poisson(key: tl.tensor, at: tl.tensor, rate: tl.tensor, waiting: tl.tensor) -> tl.tensor:
    b = root(rate) * like(rate, 2.53) + like(rate, 0.931)
    a = b * like(b, 0.02483) - like(b, 0.059)
    area = like(b, 1.1328) / (b - like(b, 3.4)) + like(b, 1.1239)
    squeeze = like(b, 0.9277) - like(b, 3.6224) / (b - 2)
    result, number = tl.zeros(at.shape, tl.float64), like(key, 0)
    while tl.max(waiting.to(tl.int32)) > 0:
        number += 1
        stream = _scrambled(key + number)
        u, v = _open_unit(stream, at) - 0.5, _open_unit(_scrambled(stream), at)
        edge = 0.5 - tl.abs(u)
        over_edge = 1 / edge
        k = tl.floor((a * 2 * over_edge + b) * u + rate + like(b, 0.43))
        n = tl.maximum(k, 0) + 1
        over_n = 1 / n
        hat = v * area * root(n * like(b, 2 * _PI)) / (a * over_edge * over_edge + b)
        excess, square = (rate - n) * over_n, over_n * over_n
        ratio = tl.maximum(excess + 1, like(b, 0.01))
        log_ratio = tl.log(ratio) + tl.where(ratio > 0.5, excess - (ratio - 1), 0) / ratio
        series = like(b, _STIRLING[1]) + square * like(b, _STIRLING[2])
        bound = k * log_ratio + (n - rate) - over_n * (like(b, _STIRLING[0]) + square * series)
        likely = (edge >= like(b, 0.07)) & (v <= squeeze)
        result = tl.where(waiting, k, result)
        waiting &= ~(likely | (k >= 0) & (excess > like(b, -0.99)) & (tl.log(hat) <= bound))
    return result


@triton.jit
def _shot(
    key: tl.tensor, at: tl.tensor, values: tl.tensor, factor: tl.tensor, dtype: tl.constexpr
) -> tl.tensor:
    rate = convert(values, "float64") / tl.where(factor == 0, 1, factor)
    noisy = (rate < _HUGE_RATE) & (factor != 0)
    large = noisy & (rate >= _LARGE_RATE)
    few = _small_poisson(key, at, tl.where(noisy & ~large & (rate > 0), rate, 0))
    many = _large_poisson(key, at, tl.where(large, rate, _LARGE_RATE), large)
    return tl.where(noisy, convert(tl.where(large, many, few) * factor, dtype), values)


@Kernel
def draw(
    table: tl.tensor,
    width: tl.tensor,
    share: tl.tensor,
    dtype: tl.constexpr,
    real: tl.constexpr,
    name: tl.constexpr,
) -> None:
    """Write draws from the distribution `name`. Normal ones are computed in the dtype `real`."""
    fields, tile, exists = job(table, width, share)
    if exists:
        at = tile.to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
        live, key = at < tl.load(fields + 1), from_field(fields + 2, "uint64")
        source, first = tl.load(fields + 3), from_field(fields + 4, "float64")
        if name == "uniform":
            value = first + from_field(fields + 5, "float64") * _closed_unit(key, at)
            value = tl.minimum(value, from_field(fields + 6, "float64"))
        elif name == "coin":
            value = _closed_unit(key, at) < first
        elif name == "index":
            value = _index(_bits(key, at), from_field(fields + 4, "uint64"))
        elif name == "weighted_index":
            cumulative = pointer(source, "float64")
            value = _weighted_index(_closed_unit(key, at), cumulative, tl.load(fields + 4))
        elif name == "normal":
            even, odd = _normal_pairs(key, at >> 1, real)
            stddev = from_field(fields + 5, "float64").to(even.dtype)
            value = tl.where((at & 1) == 0, even, odd) * stddev + first.to(even.dtype)
        elif name == "beta":
            a = _log_gamma_draw(_scrambled(key), at, live, first)
            b = _log_gamma_draw(_scrambled(key + 1), at, live, from_field(fields + 5, "float64"))
            value = 1 / (tl.exp(b - a) + 1)
        else:
            values = from_memory(tl.load(pointer(source, dtype) + at, live, 0), dtype)
            value = _shot(key, at, values, first, dtype)
        drawn = convert(value, dtype).to(stored(dtype))
        tl.store(pointer(tl.load(fields), dtype) + at, drawn, live)


@deferred
def plan_draws(
    output: Any, keys: Array, sizes: Array, offsets: Array, dtype: DType, distribution: Distribution
) -> None:
    name, parameters, source = distribution
    jobs = Jobs(len(sizes), offsets + output.data_ptr(), sizes, bits_of(keys))
    if source is None:
        jobs.add(0)
    else:
        jobs.add_address(source)
    jobs.add(*map(bits_of, parameters))
    real = dtypes.work(dtype).name
    tiles = -(-sizes // _BLOCK.value)
    jobs.launch(draw, output.device, tiles, dtype=dtype.name, real=real, name=name)
