"""What the first release computed and stored. `tests/data/pickles-1` was written by it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import recorded_calls

import ogive as og
from ogive import fn
from ogive.kernels.compiler import target

DATA = Path(__file__).parent / "data"
PICKLED = np.arange(60).reshape(20, 3) * 7 % 23
METERS = {
    "moments": ("f4", {"histogram": True}),
    "values": ("f4", {"quantiles": [0.5]}),
    "counters": ("i2", {"quantiles": [0.5]}),
    "tails": ("f8", {"quantiles": [0.9], "max_count": 100}),
    "rounded": ("f4", {"quantiles": [0.5], "rtol": 0.01}),
}


def unpickled(name):
    return pickle.loads((DATA / "pickles-1" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("dtype", recorded_calls.DTYPES)
def test_results_keep_their_bits(dtype):
    """The moments were recorded with AVX2, to which `make test-targets` holds any x86 host."""
    parts = 2 if target.has_feature("avx2") and not target.has_feature("avx512f") else 1
    recorded = json.loads((DATA / "result-bits.json").read_text())[dtype]
    found = recorded_calls.digests(dtype)
    assert {name: x.split()[:parts] for name, x in found.items()} == {
        name: x.split()[:parts] for name, x in recorded.items()
    }


def test_pickled_stats():
    old = unpickled("stats")
    new = og.summarize(PICKLED.astype("f4"), per=1, quantiles=[0.5], histogram=True)
    assert old == new == old
    assert (repr(old), old.to_dict()) == (repr(new), new.to_dict())


def test_a_pickled_batch():
    batch = unpickled("batch")
    assert batch.layout == "HW"
    np.testing.assert_array_equal((batch + 1)[0], PICKLED + 1)


def test_pickled_functions():
    statistics = [og.summarize, og.quantile, og.median]
    assert unpickled("functions") == [*statistics, fn.flip, fn.random.uniform, fn.decoders.image]


@pytest.mark.parametrize("name", METERS)
def test_a_pickled_meter_goes_on(name):
    dtype, settings = METERS[name]
    old, new = unpickled(f"meter-{name}"), og.Meter(per=1, **settings)
    new.update(PICKLED.astype(dtype))
    assert old.compute() == new.compute()
    for meter in old, new:
        meter.update(PICKLED[:5].astype(dtype) * 2)
    found, expected = old.compute(), new.compute()
    np.testing.assert_array_equal(found.quantiles, expected.quantiles)
    np.testing.assert_allclose([found.mean, found.std], [expected.mean, expected.std], rtol=1e-14)
