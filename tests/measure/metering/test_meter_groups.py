"""Meters with weights and labels give what one call gives for all their batches together."""

import ast
import copy
import io
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import ogive as og
from ogive.executors.ranks import Ranks
from ogive.measure.metering.distributed import distributed_stats
from ogive.stats import groups as limits

Q = [0, 0.02, 0.5, 1]
KINDS = {
    "moments": ("f4", {"moments": 4, "histogram": [-1, 0, 5, 40]}),
    "cov": ("f8", {"cov": True}),
    "values": ("f4", {"quantiles": Q, "histogram": True}),
    "spilled": ("f8", {"quantiles": Q, "memory": "1MiB"}),
    "tails": ("f4", {"quantiles": [0.01, 0.99], "max_count": 10**5}),
    "rounded": ("f4", {"quantiles": Q, "rtol": 0.01}),
    "bytes": ("u1", {"quantiles": Q, "histogram": True, "nodata": 7}),
    "halves": (ml_dtypes.bfloat16, {"quantiles": Q, "memory": "8MiB"}),
}
WEIGHED = ["moments", "cov", "values", "spilled", "bytes"]
EXACT = "count", "nans", "masked", "min", "max"
ROUNDED = "mean", "std", "weight", "skew", "kurtosis", "cov"
STATES = ast.literal_eval((Path(__file__).parents[2] / "data/meter-format-3.txt").read_text())


def batches_of(dtype, sizes, groups, weighted=False, seed=0):
    """Return (values, companions) for two channels. Later batches bring more, and lower, labels."""
    rng, batches = np.random.default_rng(seed), []
    for i, size in enumerate(sizes):
        x, own = np.abs(rng.normal(0, 30, (size, 2))).astype(dtype), {}
        if x.dtype.kind == "f":
            x[rng.random(x.shape) < 0.01] = np.nan
        own["where"] = rng.random(x.shape) < 0.9 if i % 3 == 1 else None
        if groups:
            labels = groups - rng.integers(0, -(-groups * (i + 1) // len(sizes)), (size, 1))
            own["by"] = labels[:1] if i % 4 == 3 else labels
        if weighted:
            own["weights"] = rng.integers(0, 4, (size, 1)).astype(["u1", "f4", "f8"][i % 3])
        batches.append((x, own))
    return batches


def metered(batches, **options):
    meter = og.Meter(per=1, **options)
    for x, own in batches:
        meter.update(x, **own)
    return meter


def assert_like(stats, batches, **options):
    arrays, companions = zip(*batches, strict=True)
    lists = {key: [own[key] for own in companions] for key in companions[0]}
    options = {k: v for k, v in options.items() if k not in ("rtol", "max_count", "memory")}
    assert_same(stats, og.summarize(list(arrays), per=1, **lists, **options))


def assert_same(stats, whole):
    assert stats.groups == whole.groups
    for name in EXACT:
        assert_array_equal(getattr(stats, name), getattr(whole, name), strict=True)
    for name in ROUNDED:
        own, wanted = getattr(stats, name), getattr(whole, name)
        assert (own is None) == (wanted is None)
        if own is not None:
            assert_allclose(own, wanted, 1e-9, 1e-9)
    assert_allclose(stats.quantiles, whole.quantiles, stats.rtol or 1e-6, strict=True)
    assert_equal(stats.histogram, whole.histogram)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("groups", [3, 150])
def test_groups_may_arrive_in_any_batch(kind, groups):
    dtype, options = KINDS[kind]
    batches = batches_of(dtype, [40, 9, 40_000, 20_000, 3, 0, 900, 36_000, 11], groups)
    meter = metered(batches[:3], **options)
    assert_like(meter.compute(), batches[:3], **options)
    for x, own in batches[3:]:
        meter.update(x, **own)
    assert_like(meter.compute(), batches, **options)


@pytest.mark.parametrize("kind", WEIGHED)
@pytest.mark.parametrize("groups", [0, 20])
def test_weights(kind, groups):
    dtype, options = KINDS[kind]
    batches = batches_of(dtype, [40, 9, 36_000, 2000, 3], groups, weighted=True)
    assert_like(metered(batches, **options).compute(), batches, **options)


@settings(max_examples=60)
@given(
    dtype=st.sampled_from(["f4", "i2", "u1"]),
    shapes=st.lists(st.sampled_from([(), (2,), (30, 1), (30, 2)]), min_size=1, max_size=5),
    weighted=st.booleans(),
    scans_at_once=st.booleans(),
    cut=st.integers(0, 5),
    seed=st.integers(0, 99),
)
def test_any_batching_and_merging_matches_repeated_values(
    dtype, shapes, weighted, scans_at_once, cut, seed
):
    rng, policy = np.random.default_rng(seed), "raise" if scans_at_once else "omit"
    options = {"per": 1, "quantiles": Q, "method": "inverted_cdf", "nan_policy": policy}
    meters, rows = (og.Meter(**options), og.Meter(**options)), []
    for i, shape in enumerate(shapes):
        x, by = rng.integers(0, 99, (30, 2)).astype(dtype), rng.integers(-9, 30, shape)
        weights = rng.integers(1, 4, shapes[-1 - i]) if weighted else None
        meters[i < cut].update(x, weights=weights, by=by)
        rows.append(np.broadcast_arrays(x, by, 1 if weights is None else weights, [0, 1]))
    # Both channels of every group get a value, since integers have no NaN for an empty slice.
    x, by, weights, channel = (np.concatenate(each) for each in zip(*rows, strict=True))
    labels = np.unique(by)
    meters[0].update(
        np.ones((len(labels), 2), dtype), weights=1 if weighted else None, by=labels[:, None]
    )
    meters[0].merge(meters[1])
    stats = meters[0].compute()
    assert stats.groups == tuple(labels)
    for (group, k), _ in np.ndenumerate(stats.count):
        own = (by == labels[group]) & (channel == k)
        values = np.append(np.repeat(x[own], weights[own]), 1)
        assert stats.mean[group, k] == pytest.approx(values.mean(dtype="f8"))
        assert_array_equal(
            stats.quantiles[:, group, k], np.quantile(values, Q, method="inverted_cdf")
        )


def through_torch(meter, options):
    torch.save(meter.state_dict(), file := io.BytesIO())
    fresh = og.Meter(per=1, **options)
    fresh.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    return fresh


def on_ranks(meters):
    """Return what each meter's rank computes. The ranks are threads."""
    barrier, messages = threading.Barrier(len(meters), timeout=60), [b""] * len(meters)

    def all_gather(rank, message):
        messages[rank] = message
        barrier.wait()
        found = list(messages)
        barrier.wait()
        return found

    def work(rank):
        return Ranks(partial(all_gather, rank)).run(partial(distributed_stats, meters[rank]))

    with ThreadPoolExecutor(len(meters)) as pool:
        return list(pool.map(work, range(len(meters))))


@pytest.mark.parametrize(
    ("kind", "groups", "weighted"),
    [*((x, 40, False) for x in KINDS), ("values", 40, True), ("values", 0, True), ("cov", 3, True)],
)
def test_meters_with_other_groups_merge_and_meet_across_ranks(kind, groups, weighted):
    dtype, options = KINDS[kind]
    batches = batches_of(dtype, [300, 5, 9000, 70, 8, 2000], groups, weighted)
    meters = [metered(some, **options) for some in (batches[:3], [], batches[3:5], batches[5:])]
    before = [meter.state_dict() for meter in meters]
    stats, *others = on_ranks(meters)
    assert others == [stats] * 3
    assert_like(stats, batches, **options)
    total = pickle.loads(pickle.dumps(meters[2]))
    for meter in meters[3], meters[1], meters[0]:
        total.merge(meter)
    total = through_torch(total, options)
    total.update(batches[2][0], **batches[2][1])
    assert_like(total.compute(), [*batches, batches[2]], **options)
    assert [meter.state_dict() for meter in meters] == before


@pytest.mark.parametrize(
    "labels",
    [
        ["b", None, "a", "é"],
        [True, False, True, True],
        np.array([2**64 - 1, 0, 5, 2**63], "u8"),
        np.array(["2021-03", "NaT", "1960-01", "2020-12"], "M8[M]"),
        np.ma.array([4, 9, -2, 0], mask=[0, 1, 0, 0]),
        pd.Series(pd.Categorical(["z", None, "c", "z"], ["z", "unused", "c"]), name="kind"),
    ],
)
@pytest.mark.parametrize("nan_policy", ["omit", "raise"])
def test_labels_of_every_kind_are_saved(labels, nan_policy):
    x, meter = np.array([1.0, 2, 4, 8]), og.Meter(quantiles=[0.5], nan_policy=nan_policy)
    for part in slice(1, 2), slice(1), slice(2, 4):
        meter.update(x[part], by=labels[part])
        state = ast.literal_eval(repr(meter.state_dict()))
        meter.reset()
        meter.load_state_dict(state)
    stats, whole = meter.compute(), og.summarize(x, by=labels, quantiles=[0.5])
    assert_same(stats, whole)
    assert list(map(type, stats.groups)) == list(map(type, whole.groups))
    assert stats.to_pandas().index.names == whole.to_pandas().index.names


def test_no_label_at_all_gives_no_groups():
    meter = og.Meter(quantiles=[0.5])
    meter.update([1.0, 2.0], by=[None, None])
    for stats in meter.compute(), *on_ranks([meter, og.Meter(quantiles=[0.5])]):
        assert (stats.groups, stats.quantiles.shape) == ((), (1, 0))


def test_frames_name_their_companions():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.random(60), "b": rng.random(60), "w": rng.integers(1, 4, 60)})
    frame = frame.assign(city=rng.choice(["x", "y", "z"], 60), year=rng.integers(2020, 2022, 60))
    parts = [frame[:7], frame[7:40][frame.columns[::-1]], frame[40:]]
    named = {"weights": "w", "by": ["city", "year"]}
    meter = og.Meter(per="C", quantiles=Q)
    for part in parts:
        meter.update(part, **named)
    whole = og.summarize(frame, per="C", quantiles=Q, **named)
    streams = (
        og.summarize(x, per="C", quantiles=Q, **named) for x in (iter(parts), parts.__iter__)
    )
    for stats in pickle.loads(pickle.dumps(meter)).compute(), *streams:
        pd.testing.assert_frame_equal(stats.to_pandas(), whole.to_pandas())


@pytest.mark.parametrize("groups", [0, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_samples(groups, weighted):
    batches = batches_of("f4", [3, 500, 0, 40, 70_000], groups, weighted)
    options = {"quantiles": [0.123, 0.77], "equal_samples": True}
    meter = metered(batches[2:], **options)
    lists = {key: [own[key] for _, own in batches[:2]] for key in batches[0][1]}
    meter.update([x for x, _ in batches[:2]], **lists)
    assert_like(pickle.loads(pickle.dumps(meter)).compute(), batches, **options)


@pytest.mark.parametrize("rows", [5, 70_000])
@pytest.mark.parametrize("keywords", ["weights", "by", "equal_samples", "weights by equal_samples"])
def test_streams(rows, keywords):
    rng = np.random.default_rng(1)
    arrays = [rng.normal(size=(rows, 2)).astype(dtype) for dtype in ("f8", "f4", "f8")]
    arrays[1][::3] = np.nan
    every = {"weights": rng.random((rows, 1)), "by": rng.choice(["p", "q"], (rows, 1))}
    options = {key: every.get(key, True) for key in keywords.split()}
    options |= {"per": 1, "quantiles": [0.123, 0.77], "where": np.arange(rows)[:, None] != 1}

    def shuffled():
        return (arrays[i] for i in rng.permutation(3))

    whole = og.summarize(arrays, **options)
    assert_same(og.summarize(iter(arrays), **options), whole)
    assert_same(og.summarize(shuffled, **options), whole)


def test_a_later_batch_without_weights_has_weight_one():
    meter = og.Meter(quantiles=[0.5], method="inverted_cdf")
    meter.update([10.0], weights=[3])
    meter.update([1.0, 2.0])
    stats = meter.compute()
    assert (stats.weight, stats.mean, stats.quantiles[0]) == (5, 6.6, 10)


@pytest.mark.parametrize("size", [3, 200_000])
@pytest.mark.parametrize(
    ("companions", "message"),
    [
        ({"weights": -1.0, "by": "new"}, "weights"),
        ({"weights": np.nan, "by": "new"}, "weights"),
        ({"weights": np.inf, "by": "new"}, "weights"),
        ({"weights": np.ones(2), "by": "new"}, r"weights has shape \(2,\)"),
        ({"by": 1}, "different kinds, such as 'a' and 1"),
        ({"by": 1.5}, "by holds float"),
        ({}, "has no labels, but the data before it has labels"),
    ],
)
def test_a_failed_update_changes_nothing(size, companions, message):
    meter = og.Meter(quantiles=[0.5])
    meter.update([1.0, 2.0], weights=[1, 2], by=["a", "b"])
    before = meter.state_dict()
    companions = {key: np.array(value) for key, value in companions.items()}
    with pytest.raises(og.OgiveError, match=f"Meter.update: .*{message}"):
        meter.update(np.ones(size), **companions)
    assert meter.state_dict() == before
    meter.update([5.0], by=["c"])
    assert (meter.compute().groups, meter.compute().mean.tolist()) == (("a", "b", "c"), [1, 2, 5])


@pytest.mark.parametrize("nan_policy", ["omit", "raise"])
def test_too_many_groups_are_refused_at_once(monkeypatch, nan_policy):
    monkeypatch.setattr(limits, "MOST_GROUPS", 4)
    meter = og.Meter(nan_policy=nan_policy)
    meter.update([1, 2, 3], by=[0, 1, 2])
    with pytest.raises(ValueError, match="more than 4 distinct labels"):
        meter.update([1, 2], by=[8, 9])
    with pytest.raises(og.OgiveError, match="different kinds"):
        meter.update([1], by=[True])
    meter.update([7], by=[9])
    assert meter.compute().groups == (0, 1, 2, 9)


@pytest.mark.parametrize("memory", ["1GiB", "1MiB"])
def test_counters_of_many_groups_refuse_nan(memory):
    meter, x = og.Meter(quantiles=[0.5], nan_policy="raise", memory=memory), np.ones(40, "f2")
    meter.update(x, by=np.arange(40))
    x[7] = np.nan
    with pytest.raises(ValueError, match="holds NaN"):
        meter.update(x, by=np.arange(40) + 9)
    assert meter.compute().count.tolist() == [1] * 40


def updated(*updates, **options):
    meter = og.Meter(**options)
    for companions in updates:
        meter.update([1.0, 2.0], **companions)
    return meter


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: updated({}, {"weights": 2}), "give the first one weights=1"),
        (lambda: updated({}, {"by": 2}), "give by in every update or in none"),
        (
            lambda: updated({"weights": 2}, quantiles=Q, rtol=0.1),
            "rtol=0.1 does not work with weights",
        ),
        (lambda: updated({"weights": 2}, quantiles=Q, max_count=9), "max_count=9 does not work"),
        (lambda: updated({"weights": 2}, quantiles=Q, method="lower"), "update: .*'lower'"),
        (lambda: og.Meter(equal_samples=True, quantiles=Q, rtol=0.1), "with equal_samples"),
        (lambda: og.Meter(equal_samples=True, ddof=1), "ddof=1 has no meaning"),
        (lambda: updated({"by": 1}).merge(updated({})), "only this meter has labels"),
        (lambda: updated({}).merge(updated({"weights": 1})), "only the other meter has weights"),
        (lambda: updated({"by": 1}).merge(updated({"by": ["a"]})), "different kinds"),
        (lambda: updated({}).merge(og.Meter(equal_samples=True)), "has equal_samples=True"),
        (
            lambda: updated({"by": [1, 2]}, quantiles=[0.5], max_count=30_000, memory="1MiB"),
            "tails of max_count=30000 for 2 groups need memory=",
        ),
        (lambda: updated({"by": [1, 1]}, {"by": [2, 1]}, quantiles=Q, max_count=2), "3 values"),
        (lambda: og.summarize(iter([np.ones(2)]), by=[np.ones(2, int)]), "takes one array as by"),
        (lambda: og.summarize(iter([np.ones(2)]), weights="w"), "names a column or a file"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()


def test_only_weights_and_groups_need_the_new_format():
    meters = updated({}), updated({"by": 1}), updated({"weights": 1}), og.Meter(equal_samples=True)
    assert [meter.state_dict()["format"] for meter in meters] == [2, 3, 3, 3]


@pytest.mark.parametrize("name", STATES)
def test_stored_states_load(name):
    meter = og.Meter(**STATES[name]["settings"])
    meter.load_state_dict(STATES[name])
    stats = meter.compute()
    x = (np.arange(24).reshape(12, 2) ** 2 / 4).astype(stats.dtype)
    by = np.array(["b", "c", "a"] * 4)[:, None]
    weights = np.arange(12)[:, None] if name == "weighted" else None
    options = {k: v for k, v in STATES[name]["settings"].items() if k not in ("rtol", "max_count")}
    assert_same(stats, og.summarize(x, by=by, weights=weights, **options))


CHUNK = "kept", "values", "chunks", 0


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("weighted", ["groups"], ["b", "c"]),
        ("weighted", ["groups"], ["b", "c", "c"]),
        ("weighted", ["groups"], ["b", "c", 1.5]),
        ("weighted", ["groups"], ["b", "c", {"dtype": "O", "ticks": 1}]),
        ("weighted", ["groups"], "bca"),
        ("weighted", ["weighted"], "yes"),
        ("weighted", ["group_names"], [1]),
        ("weighted", [*CHUNK, "first"], 1),
        ("weighted", [*CHUNK, "labels", "bytes"], [b"\3" * 12]),
        ("weighted", [*CHUNK, "labels", "shape"], [3, 4]),
        ("weighted", [*CHUNK, "weights", "bytes"], [b"\xff" * 96]),
        ("weighted", [*CHUNK, "weights", "dtype"], "<i8"),
        ("weighted", [*CHUNK, "weights"], None),
        ("bytes", ["groups"], ["b", "c", "a", "d"]),
        ("bytes", ["groups"], ["b"]),
        ("tails", ["groups"], ["b"]),
    ],
)
def test_a_damaged_state_is_refused(name, path, value):
    state = copy.deepcopy(STATES[name])
    part = state["data"]
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    with pytest.raises(ValueError, match="the state is damaged"):
        og.Meter(**state["settings"]).load_state_dict(state)


def test_threads_change_no_bit():
    rng = np.random.default_rng(2)
    x, weights, by = rng.normal(size=1 << 20), rng.random(1 << 20), rng.integers(0, 5, 1 << 20)
    meters = [og.Meter(quantiles=[0.3, 0.9], threads=threads) for threads in (1, 4)]
    for meter in meters:
        meter.update(x, weights=weights, by=by)
    assert meters[0].state_dict() == meters[1].state_dict()
    assert meters[0].compute() == meters[1].compute()


def test_weights_and_labels_spill_with_their_values():
    rng, meter = np.random.default_rng(3), og.Meter(quantiles=[0.5], memory="8MiB", threads=1)
    x, weights, by = rng.normal(size=1 << 17), rng.random(1 << 17), rng.integers(0, 50, 1 << 17)
    meter.update(x, weights=weights, by=by)
    once = meter.compute()
    tracemalloc.start()
    try:
        for _ in range(11):
            meter.update(x, weights=weights, by=by)
        stats, peak = meter.compute(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 << 20
    assert_allclose(stats.quantiles, once.quantiles, atol=0.01)
    assert_allclose(stats.weight, 12 * once.weight)


@pytest.mark.parametrize("keyword", ["weights", "by"])
def test_what_cov_refuses_does_not_wait_in_the_buffer(keyword):
    meter, x = og.Meter(per=1, cov=True), np.eye(2)
    for _ in range(2):
        meter.update(x, **{keyword: np.ones((2, 1), int)})
    with pytest.raises(ValueError, match="cov needs one"):
        meter.update(x, **{keyword: np.array([1, 2])})
    assert meter.compute().count.sum() == 8


def test_lazy_batches_are_read_in_parts():
    rng, options = np.random.default_rng(4), {"quantiles": Q, "memory": "1MiB"}
    x, weights = rng.normal(size=(40_000, 2)), rng.integers(0, 4, (40_000, 1))
    by, ones = rng.integers(0, 30, (40_000, 1)), np.ones((), int)
    batches = [
        (x[:9], {"weights": weights[:9], "by": by[:9]}),
        (x, {"weights": weights, "by": -by}),
    ]
    meter = metered(batches[:1], **options)
    meter.update(zarr.array(x), weights=zarr.array(weights), by=zarr.array(-by))
    meter.update(zarr.array(x), by=by)
    with pytest.raises(ValueError, match="this batch has no labels"):
        meter.update(zarr.array(x))
    assert_like(meter.compute(), [*batches, (x, {"weights": ones, "by": by})], **options)
    with pytest.raises(ValueError, match="equal_samples makes a meter load each batch"):
        og.Meter(equal_samples=True, **options).update(zarr.array(x))


@pytest.mark.parametrize("dtype", ["f4", ml_dtypes.bfloat16])
def test_a_small_batch_with_nan_is_refused_at_once_among_buffered_ones(dtype):
    meter = og.Meter(nan_policy="raise")
    meter.update(np.array([1, 2], dtype), by=[0, 1])
    with pytest.raises(ValueError, match="holds NaN"):
        meter.update(np.array([3, np.nan], dtype), by=[0, 2])
    meter.update(np.array([5, 6], dtype), by=[0, 1])
    assert_array_equal(meter.compute().mean, [3, 4])
