"""What histogram select and record select share in the passes after their first."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.kernels.tables import FEW
from ogive.stats.plan import Reduction
from ogive.stats.plans import window


def divide(
    reduction: Reduction,
    spans: Array,
    sizes: Array,
    key_bytes: int,
    bin_bytes: int = 16,
    finest: int = 16,
    collected_bins: int = 2,
) -> tuple[Array, Array, Array]:
    """Decide how a later pass treats intervals of `sizes` keys, whose ends are `spans` apart.

    It collects the smallest, as far as memory allows, unless counting would be cheaper and would
    settle them too. Return whether each is collected, its number of bins (at most 2 to the power of
    `finest`, or `collected_bins`), and the bits that a key drops to give its bin.
    """
    memory = reduction.memory
    most_bits = min(max(memory // (bin_bytes * len(sizes)), 16).bit_length() - 1, finest)
    bits = window.bit_length(spans.view(np.uint64))
    tables = 1 << np.minimum(bits, np.minimum(most_bits, window.bit_length(sizes.view(np.uint64))))
    cost = np.where((bits <= most_bits) & (sizes >= 4 * tables), memory + 1, sizes * key_bytes)
    order = np.argsort(cost, kind="stable")
    collected = np.empty(len(order), bool)
    collected[order] = np.cumsum(cost[order]) <= memory
    collected = collected & reduction.collects | (sizes <= FEW)
    tables[collected] = np.minimum(tables[collected], collected_bins)
    return collected, tables, bits - window.bit_length((tables - 1).view(np.uint64))


def changed_error() -> DataError:
    return DataError(
        "the data changed between two of the passes that exact quantiles need; "
        "measure files while nothing writes to them, and make a stream give the same "
        "values each time or pass its iterator, which is read once"
    )
