"""The loader of records, against NumPy's indexing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ogive.core import dtypes
from ogive.core.block import Block, GroupRange
from ogive.core.errors import DataError
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.cpu.annotations import FloatTable, IntTable
from ogive.kernels.cpu.records import RecordView, Tile, fetch_records, record_count, tile_length
from ogive.kernels.records import record_views
from ogive.kernels.tables import COUNT, MASKED, NANS


@Kernel
def add_up(view: RecordView, tile: Tile, counts: IntTable, sums: FloatTable) -> None:
    place = 0
    while place < record_count(view):
        count = tile_length(view, place)
        n, only = fetch_records(view, place, count, tile, counts)
        for i in range(n):
            s = only if only >= 0 else tile.slices[i]
            counts[COUNT, s] += 1
            sums[0, s] += tile.weights[i] * (tile.keys[i] >> 16)
        place += count


def scanned(block, slices):
    counts, sums = np.zeros((3, slices), np.int64), np.zeros((1, slices))
    for view, tile in record_views(block, False):
        add_up[dtypes.INT32](view, tile, counts, sums)
    return counts, sums[0]


@pytest.mark.parametrize("shape", [(1, 1, 1300), (1, 3, 700), (1, 90, 12), (5, 2, 70), (40, 3, 1)])
@pytest.mark.parametrize("label_type", [None, np.uint8, np.int16, np.int32, np.int64])
@pytest.mark.parametrize("spread", [None, 1, 2])
def test_records_reach_their_own_slices(shape, label_type, spread):
    rng, kept = np.random.default_rng(0), shape[1]
    small = tuple(1 if axis == spread else size for axis, size in enumerate(shape))
    values = rng.random(shape, np.float32)
    values[values < 0.05] = np.nan
    mask = rng.random(shape) < (0.9 if spread else 2)
    weights = np.broadcast_to(rng.integers(0, 9, small).astype("f4" if spread else "f8"), shape)
    block = Block(values=values, mask=mask, dtype=dtypes.FLOAT32, weights=weights)
    groups = np.zeros(shape, int)
    if label_type:
        labels = np.broadcast_to(rng.integers(0, 7, small).astype(label_type), shape)
        block, groups = block.replace(labels=labels, groups=GroupRange(2, 4, kept)), labels - 2.0
    counts, sums = scanned(block, 4 * kept)

    def total(chosen, terms=1):
        chosen = chosen & (groups >= 0) & (groups < 4)
        slices = (groups * kept + np.arange(kept)[:, None]).astype(int)
        return np.bincount(slices[chosen], np.broadcast_to(terms, shape)[chosen], 4 * kept)

    wanted, nan = mask & (weights > 0), np.isnan(values)
    assert_array_equal(counts[COUNT], total(wanted & ~nan))
    assert_array_equal(counts[NANS], total(wanted & nan))
    assert_array_equal(counts[MASKED], total(~wanted))
    assert_array_equal(sums, total(wanted & ~nan, weights * (values.view(np.int32) >> 16)))


@pytest.mark.parametrize("bad", [-1.5, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("at", [3, 1002])
def test_a_bad_weight_is_named(bad, at):
    values, weights = np.ones((1, 1, 1003), np.float32), np.ones((1, 1, 1003))
    weights[0, 0, at] = bad
    with pytest.raises(DataError, match=f"weights holds {bad}"):
        scanned(Block(values=values, dtype=dtypes.FLOAT32, weights=weights), 1)
