"""Meters give what a sort and rational arithmetic give for all their batches together."""

import threading
import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import METHODS, assert_moments, assert_quantiles, noise, numbers

import ogive as og
from ogive.inputs import batch_buffer
from ogive.stats.plans import tail

Q = [0, 0.001, 0.3, 0.5, 0.97, 1]
KEEPING = {
    "values": {},
    "spilled": {"memory": "1MiB"},
    "tails": {"max_count": 400_000, "quantiles": [0.002, 0.999]},
    "rounded": {"rtol": 0.01},
}


def metered(batches, **options):
    meter = og.Meter(**options)
    for batch in batches:
        meter.update(batch)
    return meter


@pytest.fixture(params=KEEPING)
def keeping(request):
    return {"quantiles": Q} | KEEPING[request.param]


def assert_like(stats, whole):
    """Compare with one call on all the data."""
    for name in "count", "nans", "masked", "min", "max":
        np.testing.assert_array_equal(getattr(stats, name), getattr(whole, name), strict=True)
    np.testing.assert_allclose([stats.mean, stats.std], [whole.mean, whole.std], 1e-11, 1e-12)
    np.testing.assert_allclose(stats.quantiles, whole.quantiles, stats.rtol, strict=True)
    np.testing.assert_equal(stats.histogram, whole.histogram)


@settings(max_examples=120)
@given(
    dtype=st.sampled_from(["f4", "f8", "i8", "u1", "i2", "?", ml_dtypes.bfloat16]),
    kind=st.sampled_from(["bits", "normal", "ties", "sorted"]),
    sizes=st.lists(st.integers(0, 500), min_size=1, max_size=6).filter(sum),
    q=st.lists(st.sampled_from([0, 0.004, 0.1, 0.5, 0.93, 0.999, 1]), min_size=1, max_size=3),
    method=st.sampled_from(METHODS),
    absolute=st.booleans(),
    limited=st.booleans(),
    memory=st.sampled_from([256, 1 << 19]),
)
def test_any_batching_and_merging_is_exact(
    dtype, kind, sizes, q, method, absolute, limited, memory
):
    x = noise(dtype, sum(sizes), len(sizes), kind)
    x = x[np.argsort(x.astype("f8"))] if kind == "sorted" else x
    batches = np.split(x, np.cumsum(sizes)[:-1])
    options = {"quantiles": q, "method": method, "abs": absolute}
    options["max_count"] = len(x) if limited else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tail, "_WORTH_PRUNING", 0)
        patch.setattr(batch_buffer, "_BUFFER_BYTES", memory)
        patch.setattr(batch_buffer, "_BUFFER_LENGTH", 1)
        meter = metered(batches[::2], **options)
        meter.merge(metered(batches[1::2], **options))
        stats = meter.compute()
    values = numbers(x, absolute)
    assert_quantiles(stats.quantiles, values, q, method)
    assert_moments(stats, values)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u8"])
@pytest.mark.parametrize("rtol", [0.9, 0.01, 2**-10, 1e-5])
def test_every_order_statistic_is_within_rtol(dtype, rtol):
    x = noise(dtype, 300)
    if x.dtype.kind == "f":
        info = np.finfo(dtype)
        odd = [
            0,
            -0.0,
            np.inf,
            info.max,
            info.tiny,
            *info.smallest_subnormal * 3 ** np.arange(14.0),
        ]
        x = np.concatenate([x, odd * 2, np.negative(odd * 2)]).astype(dtype)
    else:
        x = np.concatenate([x, x >> 20, x % 50, np.array([np.iinfo(dtype).max] * 2, dtype)])
    for absolute in False, True:
        values = numbers(x, absolute)
        q = (np.arange(len(values)) + 0.5) / len(values)
        options = {"quantiles": q, "method": "inverted_cdf", "rtol": rtol, "abs": absolute}
        stats = metered([x], **options).compute()
        found = stats.quantiles.tolist()
        assert (stats.rtol, found[0], found[-1]) == (rtol, values[0], values[-1])
        assert found == sorted(found)
        for got, true in zip(found, values, strict=True):
            assert got == true or abs(Fraction(got) / Fraction(true) - 1) <= rtol


@pytest.mark.parametrize(("shape", "per"), [((-1, 3), 1), ((-1, 2, 3, 50), (1, 2)), ((-1,), None)])
def test_channels_masks_and_nodata(keeping, shape, per):
    x = noise("f4", 300_000, kind="normal").round(1).reshape(shape)
    x.flat[::101], wanted = np.nan, np.random.default_rng(1).random(x.shape) < 0.8
    options = {"per": per, "nodata": 0.1, "histogram": True, "method": "higher"}
    meter = og.Meter(**options, **keeping)
    for i, part in enumerate(np.split(np.arange(len(x)), [1, 3, 9, len(x) * 3 // 4])):
        if i == 1:
            wanted[part] = True
            meter.update(x[part].astype(">f4"))
        elif i == 2:
            meter.update(np.ma.array(x[part], mask=~wanted[part]))
        else:
            meter.update(np.asfortranarray(x[part]), where=wanted[part])
    whole = og.summarize(x, quantiles=keeping["quantiles"], where=wanted, **options)
    assert_like(meter.compute(), whole)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, "i2", "u1"])
@pytest.mark.parametrize("absolute", [False, True])
def test_long_runs_of_narrow_data(dtype, absolute):
    x = noise(dtype, (2, 2, 70_001))
    x[0, 0, ::2] = 0
    options = {"per": 1, "quantiles": Q, "abs": absolute, "nodata": 2, "histogram": True}
    stats = metered([x, x[:1, :, :9]], rtol=0.1, **options).compute()
    assert stats.rtol == 0
    for channel in 0, 1:
        own = np.append(x[:, channel], x[0, channel, :9])
        values = numbers(own[own.astype("f4") != 2], absolute)
        assert_quantiles(stats.quantiles[:, channel], values, Q)
    assert_like(stats, og.summarize([x, x[:1, :, :9]], **options))


@pytest.mark.parametrize("dtype", ["f4", "u1", "i2"])
def test_slices_with_nothing_to_count(keeping, dtype):
    x = noise(dtype, (40, 3), kind="normal")
    meter = og.Meter(1, **keeping)
    meter.update(x, where=[False, True, False])
    whole = og.summarize(x, per=1, quantiles=keeping["quantiles"], where=[False, True, False])
    assert_like(meter.compute(), whole)


def test_more_retained_slices_than_memory_takes_at_once():
    x = noise("f4", (900, 20, 30), kind="normal")
    meter = metered(np.split(x, 3), per=(1, 2), quantiles=[0.3], method="lower", memory="1MiB")
    np.testing.assert_array_equal(
        meter.compute().quantiles, np.quantile(x, [0.3], 0, method="lower")
    )


@pytest.mark.parametrize("order", ["rising", "falling", "constant", "infinite"])
def test_tails_of_awkward_streams(order):
    x = np.arange(600_000, dtype="f4")
    x = {"rising": x, "falling": -x, "constant": 0 * x + 3}.get(order)
    if x is None:
        x = np.tile(np.array([np.inf, 1, -np.inf], "f4"), 200_000)
    q = [0.001, 0.9999]
    stats = metered(np.split(x, 2), quantiles=q, method="lower", max_count=len(x), disk=0).compute()
    np.testing.assert_array_equal(stats.quantiles, np.quantile(x, q, method="lower"))


@pytest.mark.parametrize(
    ("shape", "per"),
    [((300_007,), None), ((5, 3, 20_011), 1), ((90_001, 3), 1), ((50, 9, 8, 70), (0, 2))],
)
def test_long_batches_of_one_shape(shape, per):
    batches = list(np.random.default_rng(0).standard_normal((4, *shape), np.float32))
    batches[2].flat[::1000], batches[3].flat[::77] = np.nan, 9
    for nodata, absolute in (9, False), (None, False), (None, True):
        options = {"per": per, "quantiles": [0.001, 0.9995], "nodata": nodata, "abs": absolute}
        found = metered(batches, max_count=4 * batches[0].size, **options).compute()
        assert_like(found, og.summarize(batches, **options))


def test_hard_cases():
    def exact(batches, q, **options):
        batches = [np.asarray(batch, "f4") for batch in batches]
        return metered(batches, quantiles=q, **options).compute().quantiles.tolist()

    assert exact(np.split(np.arange(12), 6), [0.5]) == [5.5]
    assert exact(np.split(np.arange(1, 101), 10), [0.25, 0.5, 0.75]) == [25.75, 50.5, 75.25]
    assert exact([[10] * 900, [50] * 100], [0.99]) == [50]
    assert exact([[0] * 99 + [1], [2]], [0.01, 0.99]) == [0, 1]
    flood = [np.arange(2048), *[np.full(1 << 20, 0.5, "f4")] * 32]
    for options in {}, {"max_count": 1 << 26}, {"rtol": 0.01}:
        assert exact(flood, [0.9999], **options) == [0.5]
    assert metered(np.split(1e9 + np.array([0, 0, 1, 1, 1, 0]), 2)).compute().std == 0.5
    busy, idle = metered([np.array([[1.0, 2.0], [3.0, 6.0]])], per=1), og.Meter(1)
    busy.merge(idle)
    idle.merge(busy)
    assert busy.compute().mean.tolist() == idle.compute().mean.tolist() == [2, 4]


def test_moments_of_many_merges():
    x = 1e9 + noise("f8", 1200, kind="normal")
    assert_moments(metered(np.split(x, 600), nan_policy="raise").compute(), numbers(x))


def test_threads_and_looking_change_no_bit(keeping):
    batches = np.split(noise("f4", 400_000, kind="normal"), [7, 399_000])
    watched = og.Meter(threads=3, **keeping)
    for batch in batches:
        watched.update(batch)
        watched.compute()
        watched.state_dict()
    assert watched.compute() == metered(batches, threads=1, **keeping).compute()


def test_no_reference_to_a_batch_is_kept(keeping):
    x, meter = noise("f4", 200_000, kind="normal"), og.Meter(**keeping)
    for part in np.split(x, [50, 190_000]):
        meter.update(buffer := part.copy())
        buffer[:] = 7
    assert_like(meter.compute(), og.summarize(x, quantiles=keeping["quantiles"]))


def test_tensors_collections_and_widths():
    meter = og.Meter("C", layout="NC", quantiles=[0.5])
    meter.update(torch.tensor([[1.0, 2.0]], requires_grad=True))
    meter.update({"a": torch.tensor([[3.0, 4.0]]).bfloat16(), "b": np.array([[5, 6]], "f4")})
    meter.update([np.full((2, 2), 9, "f4"), np.ones((0, 2), "f4")], where=[[True, False], None])
    assert meter.compute().quantiles.tolist() == [[5, 4]]
    moments = metered([np.array([1], "f4"), np.array([1e300]), np.array([2], "f4")])
    moments.merge(metered([np.array([3], "f4")]))
    assert (moments.compute().dtype, moments.compute().count) == ("float64", 4)


def test_threads_may_share_a_meter():
    meter, x = og.Meter(quantiles=[0.5]), np.arange(4000, dtype="f4")
    threads = [
        threading.Thread(target=lambda: [meter.update(part) for part in np.split(x, 200)])
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    meter.merge(meter)
    assert (meter.compute().count, meter.compute().quantiles[0]) == (32_000, 1999.5)


def test_empty_and_reset():
    meter = metered([np.empty((0, 5), "f8")], per=1)
    for batch in np.ones((2, 3), "f4"), np.ones((2, 4), "u1"):
        with pytest.raises(og.NotComputableError, match=r"Meter.compute: .* call update"):
            meter.compute()
        meter.update(batch)
        assert meter.compute().count.tolist() == [2] * batch.shape[1]
        meter.reset()


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {"histogram": True}),
        ("i2", {"quantiles": Q}),
        ("f4", {"quantiles": Q, "rtol": 0.01}),
        ("f4", {"quantiles": [0.9999], "max_count": 10**7}),
        ("f4", {"quantiles": Q, "memory": "2MiB"}),
    ],
)
def test_memory_does_not_grow(dtype, options):
    x = noise(dtype, 250_000, kind="normal")
    metered([x], **options).compute()
    tracemalloc.start()
    try:
        metered([x] * 40, **options).compute()
        assert tracemalloc.get_traced_memory()[1] < 4e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"rtol": -1}, ValueError, "rtol must be 0"),
        ({"rtol": 1e-9}, ValueError, "from 1e-06"),
        ({"rtol": "1%"}, TypeError, "rtol must be a number"),
        ({"max_count": 2.5}, ValueError, "whole number"),
        ({"max_count": 9, "rtol": 0.1}, ValueError, "not both"),
        ({"disk": "lots"}, ValueError, "disk is bytes"),
        ({"spill_dir": "no/such/folder"}, ValueError, "not a folder"),
        ({"per": (0, "C")}, ValueError, "layout"),
        ({"quantiles": [99]}, ValueError, "0.99"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=f"Meter: .*{message}"):
        og.Meter(**options)
