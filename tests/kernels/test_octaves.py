"""Counting rounded keys in windows gives the counters that looking up each key's page does."""

import numpy as np
import pytest
from oracles import noise

import ogive as og
from ogive.core import dtypes
from ogive.core.block import Block
from ogive.kernels import paged, rounding

LENGTH = 5003


def kinds(dtype):
    """Yield slices that stay in their window, leave it, or put it at an end of the range."""
    normal = noise(dtype, LENGTH, kind="normal")
    yield from (normal, np.sort(normal), noise(dtype, LENGTH), noise(dtype, LENGTH, kind="ties"))
    yield np.where(np.arange(LENGTH) < 2000, 0, normal).astype(dtype)
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        powers = np.ldexp(np.ones(1, dtype), np.arange(LENGTH) % 90 - 70)
        yield np.concatenate([powers[::2], -np.nextafter(powers[1::2], 0)])
        yield normal * info.smallest_normal
        yield np.resize(np.array([info.max, np.inf, -np.inf, -info.max, np.nan], dtype), LENGTH)
        yield np.where(np.arange(LENGTH) < 2000, np.nan, normal).astype(dtype)


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize(("rtol", "strays"), [(0.1, 1500), (0.005, 100_000)])
def test_windows_count_as_pages_do(dtype, absolute, rtol, strays, monkeypatch):
    monkeypatch.setattr(paged, "_STRAYS", strays)  # A short list fills up.
    monkeypatch.setattr(paged, "_WINDOW_COUNTERS", 1 << 13)  # The slices take several turns.
    rows = np.stack(list(kinds(dtype)))
    grid = rounding.rounded(dtypes.of(rows.dtype), rtol)
    interleaved, keep = rows.T.copy()[:, :, None], noise(bool, (LENGTH, len(rows), 1))
    for values, mask in (rows[None], None), (interleaved, keep):
        block = Block(values=values, mask=mask, dtype=dtypes.of(rows.dtype), first=1)
        found, wanted = (paged.Paged(grid, len(rows) + 1) for _ in range(2))
        assert found._add_in_windows(block, absolute)
        for tile in paged.scan.runs(block):
            wanted._add_keys(tile, absolute)
        np.testing.assert_array_equal(found.counts, wanted.counts)
        np.testing.assert_array_equal(found.occupied(), wanted.occupied())


@pytest.mark.parametrize("rtol", [0.3, 1e-3, 1e-4, 1e-5])
def test_a_long_batch_is_within_rtol_of_a_sort(rtol):
    x, q = noise("f4", 600_000, kind="normal"), np.linspace(0, 1, 101)
    meter = og.Meter(quantiles=q, rtol=rtol, method="lower")
    meter.update(x)
    wanted = np.quantile(x, q, method="lower")
    np.testing.assert_allclose(meter.compute().quantiles, wanted, rtol=rtol)
