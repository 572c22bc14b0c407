"""Retained values in memory: the slabs that hold them, and the sample that is drawn from them."""

import numpy as np
import pytest

import ogive as og
from ogive.inputs import retained, store
from ogive.stats.plans import bracket, choice, gather

Q = [0.01, 0.5, 0.99]


@pytest.fixture(autouse=True)
def _small_thresholds(monkeypatch):
    monkeypatch.setattr(store, "_SMALLEST_SLAB", 1 << 10)
    monkeypatch.setattr(retained, "_WORTH_SAMPLING", 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("memory", ["1GiB", "6MiB"])
def test_a_sample_of_the_chunks_brackets_the_quantiles(axis, memory, monkeypatch):
    for module in bracket, choice:  # Neither another plan nor a miss may give the answer.
        monkeypatch.delattr(module, "HistogramSelect")
    monkeypatch.delattr(gather.Gather, "finish")
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3, 150_001), np.float32) + np.linspace(0, 9, 150_001, dtype="f4")
    x[rng.random(x.shape) < 0.1] = -5
    where = rng.random(x.shape) < 0.6
    where[:, :40_000] = True
    meter = og.Meter(per=axis, quantiles=Q, method="lower", nodata=-5, memory=memory)
    for part in np.split(np.arange(x.shape[1]), [40_000, 40_007, 100_000]):
        batch, mask = (np.moveaxis(each[:, part], 0, axis).copy() for each in (x, where))
        meter.update(batch, where=None if mask.all() else mask)
    for k, found in enumerate(meter.compute().quantiles.T):
        values = x[k][where[k] & (x[k] != -5)]
        np.testing.assert_array_equal(found, np.quantile(values, Q, method="lower"))


def filled_store():
    kept = store.Store(store.Budget(1 << 20, 0, None), "advice")
    tables = [np.full((3, 101), i, "f8" if i % 2 else "i1") for i in range(40)]
    return kept, tables, [kept.keep(table, kept.begin()) for table in tables]


def test_tables_that_share_a_slab_are_aligned_copies():
    _, tables, copies = filled_store()
    assert copies[-1].base is copies[-2].base is not None
    for table, copy in zip(tables, copies, strict=True):
        assert copy.flags.aligned
        np.testing.assert_array_equal(copy, table, strict=True)


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_failed_change_gives_back_its_room_unless_it_may_still_write(interrupted):
    kept, tables, copies = filled_store()
    mark = kept.mark
    failed = kept.keep(np.ones(4), kept.begin())
    assert failed.base is copies[-1].base
    kept._slab.writers += interrupted
    kept.rewind(mark)
    assert np.shares_memory(kept.keep(np.zeros(4), kept.begin()), failed) != interrupted
    np.testing.assert_array_equal(copies[-1], tables[-1])


def test_an_emptied_store_does_not_overwrite_what_it_gave_out():
    kept, tables, copies = filled_store()
    kept.rewind()
    for table in tables:
        kept.keep(-table, kept.begin())
    np.testing.assert_array_equal(copies, tables)
