"""Meters that count many slices keep to `memory`, stay exact, and never refuse for want of room."""

import errno
import gc
import os
import pickle
import tempfile
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracles import noise
from test_meter import assert_like, metered

import ogive as og
from ogive.core import dtypes
from ogive.inputs import store
from ogive.kernels import rounding
from ogive.kernels.paged import Paged

BFLOAT16 = ml_dtypes.bfloat16
Q = [0, 0.001, 0.5, 0.999, 1]
OPTIONS = {"per": 1, "quantiles": Q, "method": "lower"}


def check(stats, x):
    assert_array_equal(stats.count, len(x))
    assert_array_equal(stats.quantiles, np.quantile(x.astype("f8"), Q, 0, method="lower"))


def peak_of(call):
    """Return the most bytes that a call takes, once it has compiled its kernels."""
    call()
    gc.collect()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("dtype", "kind"), [(BFLOAT16, "normal"), (BFLOAT16, "bits"), ("f2", "normal"), ("i2", "bits")]
)
def test_how_counters_are_kept_changes_no_bit(dtype, kind):
    """The batches are staged, kept as values, packed at once, compacted, spilled and merged."""
    x = noise(dtype, (70_000, 9), kind=kind)
    wanted = noise(bool, x.shape)
    wanted[:, 3], wanted[:2000] = False, np.arange(9) != 3
    options = OPTIONS | {"nodata": 1, "histogram": True, "abs": kind == "bits"}
    dense = og.Meter(**options)
    dense.update(x, wanted)
    expected = dense.compute()
    assert_like(expected, og.summarize(x, where=wanted, **options))
    for memory, threads, ends in [
        ("1MiB", 1, [1, 9, 2000, 65_000]),
        ("4MiB", 3, range(1400, len(x), 1400)),
    ]:
        meters = [og.Meter(**options, memory=memory, threads=threads) for _ in range(2)]
        for i, part in enumerate(np.split(np.arange(len(x)), ends)):
            meters[i % 3 == 0].update(x[part], wanted[part])
        meters[0].merge(pickle.loads(pickle.dumps(meters[1])))
        assert meters[0].compute() == expected


@pytest.mark.parametrize("dtype", [BFLOAT16, "u1", "?"])
@pytest.mark.parametrize(("shape", "per"), [((2, 600, 10, 30), (2, 3)), ((4, 300, 900), 1)])
def test_many_slices_in_any_layout(dtype, shape, per):
    batches = [noise(dtype, shape, seed, "normal") for seed in range(3)]
    options = OPTIONS | {"per": per}
    assert_like(
        metered(batches, **options, memory="2MiB").compute(), og.summarize(batches, **options)
    )


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 0.3), ("f8", 0.01), ("i4", 0.001)])
def test_rounded_counters_give_the_same_however_they_are_kept(dtype, rtol):
    x, options = noise(dtype, (6000, 40), kind="normal"), OPTIONS | {"rtol": rtol}
    stats = metered(np.split(x, [5, 50, 3000, 5000]), **options, memory="1MiB").compute()
    alone = [metered([x[:, [i]]], **options).compute().quantiles for i in range(40)]
    assert_array_equal(stats.quantiles, np.hstack(alone))
    assert_like(stats, og.summarize(x, **OPTIONS))


@pytest.mark.parametrize("rtol", [0.9, 0.05, 0.01, 0.001])
def test_packing_keeps_counts_of_any_size(rtol):
    grid, random = rounding.rounded(dtypes.FLOAT32, rtol), np.random.default_rng(0)
    codes = grid.pages << grid.bits
    places = np.unique(random.integers(0, 2 * codes, 300))  # The third slice is empty.
    totals = 1 + (random.integers(0, 1 << 54, len(places)) >> random.integers(0, 54, len(places)))
    counts = np.zeros((3, 3), np.int64)
    np.add.at(counts[0], places // codes, totals)
    packed, twice = Paged.of(grid, counts, places, totals).packed(), Paged(grid, 4)
    assert packed.is_valid(grid)
    for _ in range(2):
        twice.add_packed(1, packed)
    assert_array_equal(twice.occupied(), (places + codes, 2 * totals))


@pytest.mark.parametrize(
    ("dtype", "shape", "options"),
    [
        (BFLOAT16, (512, 1024), {}),
        (BFLOAT16, (3000, 256), {"max_count": 10}),
        ("f2", (512, 256), {}),
        ("f2", (1, 4096), {}),
        ("i1", (100, 8192), {}),
        ("?", (100, 8192), {}),
        ("f4", (256, 512), {"rtol": 0.002}),
    ],
)
def test_memory_holds(dtype, shape, options):
    """Dense counters would take from 16 to over 100 MiB."""
    batches, options = [noise(dtype, shape, kind="normal")] * 6, OPTIONS | options
    options |= {"memory": 4 << 20}
    meter = metered(batches, **options)
    assert peak_of(lambda: metered(batches, **options).compute()) < 4 << 20
    assert peak_of(lambda: og.Meter(**options).merge(meter)) < 4 << 20
    assert peak_of(meter.state_dict) < 2 * sum(x.nbytes for x in batches) + (1 << 20)


def test_memory_holds_for_a_stream_that_is_read_once():
    x, found = noise(BFLOAT16, (6, 512, 1024), kind="normal"), []
    assert peak_of(lambda: found.append(og.summarize(iter(x), **OPTIONS, memory=4 << 20))) < 4 << 20
    check(found[0], x.reshape(-1, 1024))


@pytest.mark.parametrize("max_count", [None, 6000])
def test_16_bits_take_no_more_memory_than_float32(max_count):
    x = noise("f4", (1500, 1024), kind="normal")
    options = {"per": 1, "quantiles": [0.001, 0.999], "max_count": max_count, "threads": 1}
    wide, *narrow = (
        peak_of(lambda y=y: metered([y] * 4, **options))
        for y in (x, x.astype("f2"), x.astype(BFLOAT16))
    )
    assert max(narrow) < max(wide, 10 << 20)  # A few MiB are not worth saving.


def no_space(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("disk", "broken", "reason"),
    [
        (0, None, "disk=0 bytes"),
        ("8GiB", (os, "pwritev", no_space), "No space"),
        ("8GiB", (tempfile, "TemporaryFile", no_space), "No space"),
        ("8GiB", (store, "_MOST_FILES", 0), "0 files"),
    ],
)
def test_with_no_room_it_goes_on_and_says_so_once(disk, broken, reason, monkeypatch, caplog):
    if broken:
        monkeypatch.setattr(*broken)
    x = noise(BFLOAT16, (3000, 500), kind="normal")
    check(metered(np.split(x, 6), **OPTIONS, memory="1MiB", disk=disk, max_count=9).compute(), x)
    (note,) = caplog.messages
    assert "more than its memory" in note
    assert reason in note


@pytest.mark.parametrize("length", [3, 3000])
def test_nan_is_refused_whether_values_are_kept_or_counted(length):
    x = noise(BFLOAT16, (length, 40), kind="normal")
    meter, spoiled = metered([x], **OPTIONS, nan_policy="raise", memory="1MiB"), x.copy()
    spoiled[1, 33] = np.nan
    with pytest.raises(ValueError, match="holds NaN"):
        meter.update(spoiled)
    check(meter.compute(), x)
    meter.update(spoiled, where=spoiled == spoiled)
    assert meter.compute().masked.sum() == 1


def test_compacting_is_all_or_nothing_and_frees_the_old_file(monkeypatch):
    files, make, pack = [], tempfile.TemporaryFile, Paged.packed
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: files.append(make(**k)) or files[-1])
    x = noise(BFLOAT16, (2000, 400), kind="normal")
    meter = metered([x], **OPTIONS, memory="1MiB", threads=1)  # No thread outlives the interrupt.

    def interrupted(paged):
        if len(files) > 1:
            raise KeyboardInterrupt
        return pack(paged)

    with monkeypatch.context() as patch:
        patch.setattr(Paged, "packed", interrupted)
        with pytest.raises(KeyboardInterrupt):
            meter.update(x)
    assert [file.closed for file in files] == [False, True]
    check(meter.compute(), x)
    meter.update(x)
    assert [file.closed for file in files] == [True, True, False]
    check(meter.compute(), np.vstack([x, x]))
    meter.reset()
    assert files[-1].closed
