"""Drawing a random sample of each slice's keys."""

from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import get, prefetch, put
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Keys
from ogive.kernels.cpu.bracketing import to_keys
from ogive.kernels.cpu.loading import View

_AHEAD = 24
"""How many draws ahead to prefetch, since nearly every one misses the cache."""


@inline
def _address(view: View, k: int, j: int, stratum: float) -> int:
    """Return where a random value of the stratum `j` of slice `k` lies."""
    values = view.values
    outer, _, inner = values.shape
    noise = wrapped((j + 1) * 0x9E3779B97F4A7C15)
    noise = wrapped((noise ^ noise >> 29) * 0x3C79AC492BA7B653) >> 40 & 0xFFFFFF
    place = min(int((j + noise / (1 << 24)) * stratum), outer * inner - 1)
    o = place // inner if outer > 1 else 0
    return int(
        o * values.strides[0] + k * values.strides[1] + (place - o * inner) * values.strides[2]
    )


@compiled_with(Passes.SIMPLIFY)
def draw(view: View, k: int, count: int, out: Keys) -> int:
    """Draw one value from each of `count` strata of slice `k`, and return how many are not NaN.

    Their keys go to `out`, which needs a vector's room beyond them. The view may have any strides,
    but no mask or nodata. A fixed stride instead could hit the same channel or column every time.
    """
    stratum = view.values.shape[0] * view.values.shape[2] / count
    for j in range(count):
        prefetch(view.values, _address(view, k, j + _AHEAD, stratum))
        put(out, j, get(view.values, _address(view, k, j, stratum)))
    return to_keys(view, out, count)
