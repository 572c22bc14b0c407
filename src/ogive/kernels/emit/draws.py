"""The kernel of random draws: a vectorised form of `core.hashing.uniform`."""

from ogive.core.dtypes import FLOAT64, UINT64, DType
from ogive.core.hashing import GAMMA, scrambled
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.conversions import convert
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import store
from ogive.kernels.compiler.values import Value, minimum

_LANES = 16


@generated
def draw_kernel(dtype: DType, coin: bool) -> Code:
    """Write `min(low + span * u, top)` for uniform u, or for a `coin` whether that is negative."""
    code = Code(4)
    table, count, _, output = code.arguments
    with code.rows(table, count) as fields:
        address, begin, end, key = output + next(fields), next(fields), next(fields), next(fields)
        low, span, top = (next(fields).bits(FLOAT64) for _ in range(3))

        def draw(at: Value, steps: Value) -> None:
            bits = scrambled(steps + (key.bits(UINT64) + at.bits(UINT64) * GAMMA))
            value = minimum(low + span * ((bits >> 12 | 0x3FF << 52).bits(FLOAT64) - 1), top)
            store(address + at * dtype.itemsize, convert(value < 0 if coin else value, dtype))

        whole = end - (end - begin) % _LANES
        with code.loop(begin, whole, _LANES) as at:
            draw(at, code.constant([i * GAMMA % 2**64 for i in range(_LANES)], UINT64))
        with code.loop(whole, end) as at:
            draw(at, code.constant(0, UINT64))
    return code
