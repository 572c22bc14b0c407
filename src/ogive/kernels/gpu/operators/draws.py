"""Random draws. The kernel computes what `core.hashing.uniform` does."""

from typing import Any

import triton.language as tl

from ogive.core import hashing
from ogive.core.dtypes import Array, DType
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.gpu.operators.jobs import Jobs, bits_of, deferred, job
from ogive.kernels.gpu.operators.numbers import convert, from_field, like, pointer, stored

_BLOCK = tl.constexpr(1024)
_GAMMA, _ROUNDS, _LAST_SHIFT = map(
    tl.constexpr, (hashing.GAMMA, hashing.ROUNDS, hashing.LAST_SHIFT)
)


@Kernel
def draw(
    table: tl.tensor, width: tl.tensor, share: tl.tensor, dtype: tl.constexpr, coin: tl.constexpr
) -> None:
    """Write `min(low + span * u, top)` for uniform u, or for a `coin` whether that is negative."""
    fields, tile, exists = job(table, width, share)
    if exists:
        at = tile.to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
        key = from_field(fields + 2, "uint64")
        bits = key + at.to(tl.uint64) * like(key, _GAMMA)
        for i in tl.static_range(2):
            bits = (bits ^ bits >> _ROUNDS[i][0]) * like(key, _ROUNDS[i][1])
        bits ^= bits >> _LAST_SHIFT
        unit = (bits >> 12 | like(key, 0x3FF << 52)).to(tl.float64, bitcast=True) - 1
        low, span = from_field(fields + 3, "float64"), from_field(fields + 4, "float64")
        value = tl.minimum(low + span * unit, from_field(fields + 5, "float64"))
        drawn = convert(value < 0 if coin else value, dtype).to(stored(dtype))
        tl.store(pointer(tl.load(fields), dtype) + at, drawn, at < tl.load(fields + 1))


@deferred
def plan_draws(
    output: Any,
    keys: Array,
    sizes: Array,
    offsets: Array,
    dtype: DType,
    scale: list[Array],
    coin: bool,
) -> None:
    jobs = Jobs(len(sizes), offsets + output.data_ptr(), sizes, *map(bits_of, (keys, *scale)))
    jobs.launch(draw, output.device, -(-sizes // _BLOCK.value), dtype=dtype.name, coin=coin)
