"""Finding where wanted ranks lie, once the keys around each bracket have been counted."""

from ogive.kernels.compiler.arguments import OtherKernel, call_kernel
from ogive.kernels.compiler.kernel import compiled_with
from ogive.kernels.compiler.machine import Passes
from ogive.kernels.cpu.annotations import Ints, IntTable, Keys
from ogive.kernels.tables import BELOW, HIGH, INSIDE, LOW, ON_HIGH, ON_LOW

SETTLED = -1
"""Stands for a rank whose key is known, or not needed because its slice is empty."""


@compiled_with(Passes.UNROLL)
def settle(
    sizes: Ints, bounds: IntTable, about: IntTable, ranks: IntTable, inner: IntTable, keys: IntTable
) -> int:
    """Place the two `ranks` of each bracket, and return how many lie outside their bounds.

    A rank that falls on a bound gets its key in `keys`. For any other, `inner` gets its rank among
    the keys inside the bracket. `sizes` has the number of keys in each slice.
    """
    missed = 0
    for i in range(len(bounds)):
        for side in range(2):
            inner[i, side] = SETTLED
            if ranks[i, side] == SETTLED or sizes[i * len(sizes) // len(bounds)] == 0:
                continue
            rank = ranks[i, side] - about[i, BELOW] - about[i, ON_LOW]
            if rank < -about[i, ON_LOW] or rank >= about[i, INSIDE] + about[i, ON_HIGH]:
                missed += 1
            elif rank < 0 or rank >= about[i, INSIDE]:
                keys[i, side] = bounds[i, LOW if rank < 0 else HIGH]
            else:
                inner[i, side] = rank
    return missed


@compiled_with(Passes.CLEAN_UP)
def select_inside(
    select_in_buckets: OtherKernel,
    collected: Keys,
    starts: Ints,
    inner: IntTable,
    keys: IntTable,
    spare: Keys,
    work: Ints,
) -> None:
    """Fill the `keys` that `settle` left open. Each bracket's `collected` keys begin at its start.

    This overwrites `inner` and `collected`.
    """
    for i in range(len(inner)):
        first, end = int(inner[i, 0] == SETTLED), 2 - (inner[i, 1] == SETTLED)
        inner[i, 0] += starts[i]
        inner[i, 1] += starts[i]
        if first < end:
            ranks, out = inner[i][first:end], keys[i][first:end]
            call_kernel(select_in_buckets, 0, collected, starts[i : i + 2], ranks, out, spare, work)
