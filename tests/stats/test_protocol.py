"""Plans and tallies pickle, and memory stays within its bounds."""

import pickle
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from oracles import forced, noise

import ogive as og
from ogive.core import scratch
from ogive.executors import threads
from ogive.kernels import pages


@pytest.mark.parametrize("dtype", ["f4", "u2"])
def test_a_pass_may_run_on_copies_of_its_plans(dtype, plan, monkeypatch):
    def copied(value):
        return pickle.loads(pickle.dumps(value))

    def run_apart(plans, source, chunking, *_):
        tallies = [plan.start() for plan in plans]
        for piece in source.pieces(chunking):
            for block in piece.blocks:
                for plan, total in zip(copied(plans), tallies, strict=True):
                    plan.scan(tally := plan.start(), block)
                    total.merge(copied(tally))
        return tallies

    x = noise(dtype, (9000, 2), kind="normal")
    monkeypatch.setattr(threads, "scan_pieces", run_apart)
    stats = og.summarize(x, per=1, quantiles=[0.3], method="lower", histogram=True)
    np.testing.assert_array_equal(stats.quantiles, np.quantile(x, [0.3], 0, method="lower"))
    np.testing.assert_allclose(stats.std, x.std(0, np.float64), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gather", "Gather"),
        ("bracket", "Bracket"),
        ("narrow", "HistogramSelect"),
        ("count", "Count"),
    ],
)
def test_a_forced_plan_is_the_one_that_runs(name, expected, monkeypatch):
    ran, scan = [], threads.scan_pieces
    monkeypatch.setattr(threads, "scan_pieces", lambda x, *rest: ran.append(x) or scan(x, *rest))
    with forced(name):
        og.median(noise("i2", 100))
    assert type(ran[0][0]).__name__ == expected


def peak(call):
    call()
    pages.forget()
    scratch.forget()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).standard_normal(1 << 25, dtype="f4")


PERCENTILES = np.arange(1, 100) / 100
CALLS = {
    "median": lambda x: og.median(x, threads=2),
    "percentiles": lambda x: og.quantile(x, PERCENTILES, threads=2),
    "summary": lambda x: og.summarize(x, quantiles=[0.01, 0.99], histogram=True, threads=2),
    "strided": lambda x: og.median(x.reshape(4096, -1).T[:, ::-1][1:], threads=2),
    "channels": lambda x: og.median(x.reshape(-1, 4), per=1, threads=2),
    "frames": lambda x: og.median(list(x.reshape(512, 256, 256)), axis=0, threads=2),
    "short slices": lambda x: og.median(x.reshape(-1, 256), axis=1, threads=2),
    "collection": lambda x: og.median(np.array_split(x.view(ml_dtypes.bfloat16), 99), threads=2),
}


@pytest.mark.parametrize("name", CALLS)
def test_extra_memory_is_under_a_tenth_of_the_input(name, large):
    assert peak(lambda: CALLS[name](large)) < large.nbytes / 10


@pytest.mark.parametrize("q", [0.5, PERCENTILES], ids=["median", "percentiles"])
def test_memory_is_a_bound(q, large, tmp_path):
    np.save(tmp_path / "x.npy", x := large[: 1 << 24])
    for data in x, tmp_path:
        assert peak(lambda: og.quantile(data, q, memory="4MiB", threads=8)) < 4 << 20  # noqa: B023
