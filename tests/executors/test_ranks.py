"""Three gloo processes on loopback, one of them idle. They run once, for all the tests here."""

import os
import pickle
import socket
import subprocess
import sys

import ignite.exceptions
import numpy as np
import pytest
import rank_program
from numpy.testing import assert_allclose, assert_array_equal
from rank_program import KINDS, WORLD, metered, normal

import ogive as og
from ogive.torch import compute


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What each step gave or raised, in order of rank."""
    folder = tmp_path_factory.mktemp("ranks")
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "OMP_NUM_THREADS": "1"}
    command = [sys.executable, rank_program.__file__, folder]
    processes = [subprocess.Popen([*command, str(i)], env=environment) for i in range(WORLD)]
    try:
        assert [process.wait(280) for process in processes] == [0] * WORLD
    finally:
        for process in processes:
            process.kill()
    each = [pickle.loads((folder / f"{i}.pickle").read_bytes()) for i in range(WORLD)]
    return {name: [own[name] for own in each] for name in each[0]}


def check_kind(name, outcomes):
    x, options = KINDS[name]
    (stats, *others), untouched = zip(*outcomes, strict=True)
    assert others == [stats, stats]
    assert all(untouched)
    x = np.abs(x) if options.get("abs") else x
    for index in np.ndindex(x.shape[1:]):
        column = x[:, *index]
        values = np.sort(column[~np.isnan(column)])
        assert (stats.count[index], stats.nans[index]) == (len(values), len(x) - len(values))
        if not len(values):
            assert np.isnan(stats.quantiles[:, *index]).all()
            continue
        assert (stats.min[index], stats.max[index]) == (values[0], values[-1])
        wanted = values[(stats.q * (len(values) - 1)).astype(int)]
        assert_allclose(stats.quantiles[:, *index], wanted, rtol=options.get("rtol", 0))
        if np.isfinite(values).all():
            gaps = values.astype("f8") - float(values[0])
            assert_allclose(stats.std[index], gaps.std(ddof=stats.ddof), rtol=1e-12)
            assert_allclose(stats.mean[index], values[0] + gaps.mean(), rtol=1e-12, atol=1e-12)
        if stats.histogram:
            counts, edges = (part[index] for part in stats.histogram)
            assert_array_equal(counts, np.diff(np.searchsorted(values.astype("f8"), edges)))


def check_raised(errors, kind, *words):
    for error in errors:
        assert isinstance(error, kind), error
        assert all(word in str(error) for word in words), error


# Few tests, because each worker of pytest-xdist that gets one starts its own processes.
def test_across_ranks(outcomes, subtests):
    for name in KINDS:
        with subtests.test(name):
            check_kind(name, outcomes[name])
    for check in check_groups, check_errors, check_metrics, check_traffic:
        with subtests.test(check.__name__):
            check(outcomes)


def check_groups(outcomes):
    assert [(x.dtype, x.mean) for x in outcomes["widths"]] == [("float64", 1)] * WORLD
    assert [(stats.mean, len(mean)) for stats, mean in outcomes["inference"]] == [(1, 3)] * WORLD
    outsider, *members = outcomes["subgroup"]
    check_raised([outsider], ValueError, "holds rank 0", "only on its members")
    assert [(stats.count, stats.mean) for stats in members] == [(8, 1.5)] * 2
    for stats in outcomes["labelled"]:
        assert stats.groups == ("both", "rank 1", "rank 2")
        assert (stats.weight.tolist(), stats.quantile(0.5).tolist()) == ([3, 1, 1], [2, 10, 20])


def check_errors(outcomes):
    call = "ogive.torch.compute: "
    check_raised(outcomes["all idle"], og.NotComputableError, call, "no rank")
    check_raised(outcomes["no meter"], TypeError, call, "not a list")
    check_raised(outcomes["settings"], ValueError, call, "rank 2 has abs=True")
    check_raised(outcomes["shapes"], ValueError, call, "rank 2", "(3,)")
    check_raised(outcomes["dtypes"], TypeError, call, "rank 1", "float64")
    check_raised(outcomes["max_count"], ValueError, call, "27 values")
    check_raised(outcomes["disk"], OSError, "the disk has gone")
    assert outcomes["disk"][0].__notes__ == ["This happened on rank 1."]
    check_raised(outcomes["unpicklable"][::2], RuntimeError, "Unpicklable: very odd")
    assert outcomes["unpicklable"][1] == "very odd"
    for name in "Average", "Summary":
        check_raised(outcomes[f"{name}, all idle"], ignite.exceptions.NotComputableError, name)
    check_raised(outcomes["Average, shapes"], RuntimeError, "Average.compute", "rank 2", "(3,)")


def check_metrics(outcomes):
    x = normal(90, 3).astype("f8")
    for average in outcomes["Average"] + outcomes["Average, resumed"]:
        assert_allclose(average, x.mean(0), rtol=1e-12)
    assert [average.item() for average in outcomes["Average, scalars"]] == [1] * WORLD
    for summary in outcomes["Summary"] + outcomes["Summary, resumed"]:
        assert_allclose(summary["std"], x.std(0), rtol=1e-12)
        assert_array_equal(summary["quantiles"][0], np.sort(x, axis=0)[44])


def check_traffic(outcomes):
    """With a hundred times the data, which is then 40 MB a rank. `pytest -s` shows the bytes."""
    print(*outcomes["traffic"][0].items(), sep="\n")
    for sent in outcomes["traffic"]:
        for name in "moments", "histogram":
            assert 0 < sent[name][0] == sent[name][1] < 3000
        # 4,096 bins of four bytes, then at most three passes of a like size.
        for name in "values", "max_count":
            assert max(sent[name]) < 64 << 10
        # A counter takes a bit more each time that its count doubles.
        for name, counters in ("counts", 1 << 16), ("rtol", 1 << 12):
            assert sent[name][1] < counters * 2
            assert 0 < sent[f"{name}, 1024 times over"] - sent[name][1] < counters * 10 / 8


def test_without_a_process_group_it_is_the_meters_own():
    meter = metered(normal(100), quantiles=[0.5])
    assert compute(meter) == meter.compute()
    with pytest.raises(TypeError, match=r"ogive\.torch\.compute: meter must be an og\.Meter"):
        compute(normal(100))
    with pytest.raises(ValueError, match="call init_process_group first"):
        compute(meter, group=object())
