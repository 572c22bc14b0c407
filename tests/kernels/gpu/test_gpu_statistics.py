"""What is particular to statistics on a GPU, and every dtype on inputs small enough to interpret.

The host's answers are the oracle here: its own tests compare them with a sort and with fractions.
"""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from oracles import DTYPES, FLOATS, assert_moments, forced, noise, numbers
from statistics_fixtures import placed
from torch.utils._python_dispatch import TorchDispatchMode

import ogive as og
import ogive.torch
from ogive.compat import caffe2, paddle
from ogive.core import adopt, devices
from ogive.kernels.gpu import bracketing, layout, ordering, selection
from ogive.kernels.gpu.launch import Kernel
from ogive.stats.plans import bracket, gpu

Q = [0.02, 0.5]


def assert_alike(found, expected):
    for name in "count", "nans", "masked", "min", "max", "quantiles":
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), strict=True)
    with np.errstate(all="ignore"):
        slack = 2e-12 * np.nan_to_num(np.abs(expected.mean) + expected.std, posinf=0).max(initial=0)
    np.testing.assert_allclose(found.mean, expected.mean, 0, slack)
    np.testing.assert_allclose(found.std, expected.std, 2e-12)
    np.testing.assert_equal(found.histogram, expected.histogram)


def compare(x, plan="chosen", **options):
    with forced(plan):
        found = og.summarize([*map(placed, x)] if type(x) is list else placed(x), **options)
    assert_alike(found, og.summarize(x, **options))


def metered(batches, **options):
    meter = og.Meter(**options)
    for batch in batches:
        meter.update(batch)
    return meter


@pytest.fixture
def launches(monkeypatch):
    names, run = [], Kernel.run
    monkeypatch.setattr(Kernel, "run", lambda k, *rest: names.append(k.name) or run(k, *rest))
    return names


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("absolute", [False, True])
def test_every_dtype_in_every_plan(dtype, absolute):
    x = noise(dtype, 1501, kind="ties" if absolute else "bits")
    compare(x, "bracket", quantiles=[0.3], abs=absolute, histogram=True)
    compare(x[:200], "count", quantiles=[0.3], abs=absolute, nodata=1)
    x = noise(dtype, (7, 24))
    compare(x, quantiles=[0.3], abs=absolute, per=1)
    options = {"abs": absolute, "method": "lower", "return_index": True, "nan_policy": "omit"}
    found = og.median(placed(x), 1, **options)
    for tensor, expected in zip(found, og.median(x, 1, **options), strict=True):
        values = tensor.float() if dtype in FLOATS and dtype.itemsize < 4 else tensor
        np.testing.assert_array_equal(values.cpu().numpy(), expected)


@pytest.mark.parametrize("dtype", ["f4", "u8", "f2"])
@pytest.mark.parametrize("crowded", [0, 1 << 16])
def test_selection_in_rounds(dtype, crowded, monkeypatch, launches):
    monkeypatch.setattr(selection, "_IN_REGISTERS", 0)
    monkeypatch.setattr(selection, "_CROWDED", crowded)
    for kind in "bits", "ties":
        compare(noise(dtype, 3001, kind=kind), "bracket", quantiles=Q)
    assert "_conclude" in launches


def test_sorted_data_fills_many_regions_alike(launches):
    x = np.sort(noise("f4", 70_000, kind="normal"))
    assert og.median(placed(x)).item() == np.median(x)
    assert launches.count("_bracket") == 1


def test_a_full_region_is_tried_again_and_past_memory_falls_to_narrow(monkeypatch, launches):
    monkeypatch.setattr(bracketing, "room_for", lambda *_: 3)
    x = noise("f4", 3001, kind="normal")
    compare(x, "bracket", quantiles=Q)
    assert (launches.count("_bracket"), launches.count("_count_bins")) == (2, 0)
    monkeypatch.setattr(bracketing, "nbytes", lambda *_: 1 << 40)
    compare(x, "bracket", quantiles=Q)
    assert "_count_bins" in launches


def test_a_miss_falls_to_narrow(monkeypatch, launches):
    monkeypatch.setattr(bracket, "DEVIATIONS", 0.0)
    monkeypatch.setattr(gpu, "_design", gpu._design.__wrapped__)
    compare(noise("f4", 5001, kind="normal"), "bracket", quantiles=[0.3, 0.6])
    assert "_count_bins" in launches


def test_slices_longer_than_a_block(monkeypatch):
    monkeypatch.setattr(layout, "LONGEST", 700)
    x = noise("f4", (900, 2), kind="ties")
    for plan in "bracket", "narrow":
        compare(x, plan, quantiles=[0.4], per=1)
    x = np.arange(1800, dtype="f4")
    with forced("bracket"):
        assert og.median(placed(x), method="lower", return_index=True)[1].item() == 899


@pytest.mark.parametrize("start", range(1, 4))
def test_a_tensor_may_start_and_end_within_a_vector(start, device):
    x = torch.full((64,), 1e9, device=device)
    x[start : start + 9] = torch.arange(9.0)
    for plan in "chosen", "bracket":
        with forced(plan):
            stats = og.summarize(x[start : start + 9], quantiles=[1])
            _, index = og.median(x[start : start + 9], method="lower", return_index=True)
        assert (stats.count, stats.mean, stats.quantiles[0], index.item()) == (9, 4, 8, 4)


def test_one_launch_serves_many_tensors(launches):
    arrays = [noise("f2", size, size, "normal") for size in range(990, 1010)]
    cut = og.quantile([*map(placed, arrays)], 0.9, abs=True, method="inverted_cdf")
    assert cut.item() == og.quantile(arrays, 0.9, abs=True, method="inverted_cdf")
    assert (launches.count("_draw"), launches.count("_bracket")) == (1, 1)


@pytest.mark.parametrize("plan", ["chosen", "bracket", "narrow"])
@pytest.mark.parametrize("kinds", [("f2", "f4", FLOATS[4]), ("f4", "f8"), ("u1", "i4", "u4")])
def test_mixed_widths(kinds, plan):
    arrays = [noise(kind, (70, 2), kind="ties") for kind in kinds]
    compare(arrays, plan, quantiles=[0.3], per=1, nodata=1)


def test_some_of_a_collection_and_its_masks_may_be_on_the_host(device):
    a, b = noise("f4", 300, 1, "normal"), noise("f4", 200, 2, "ties")
    masks = [a > -9, b != 1]
    found = og.summarize([placed(a), b], quantiles=Q, where=[masks[0], placed(masks[1])])
    assert_alike(found, og.summarize([a, b], quantiles=Q, where=masks))
    assert og.median([a, placed(a)]).device == device


@pytest.mark.parametrize("length", [3, 100, 300, 1500, 5000])
def test_rows_by_sorting_and_by_halving(length):
    x = noise("f4", (5, length), kind="ties" if length == 300 else "normal")
    for q in [0.5], np.linspace(0, 1, 7):
        for data, axis in (x, 1), (x.T.copy(), 0):
            found = og.quantile(placed(data), q, axis, nan_policy="omit").cpu().numpy()
            np.testing.assert_array_equal(found, og.quantile(data, q, axis, nan_policy="omit"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [128, 256, 1000, 2048, 4096, layout.SHORT])
def test_the_rows_that_are_slowest_to_compile(dtype, length):
    """The widest that are unrolled, sorted and halved, and the tallest tiles between them."""
    x = noise(dtype, (3, length), kind="normal")
    x[1, ::3] = np.nan
    q = np.linspace(0.01, 0.99, 99 if length <= 4096 else 2)
    for data, axis in (x, 1), (x.T.copy(), 0):
        found = og.quantile(placed(data), q, axis, nan_policy="omit", method="lower")
        np.testing.assert_array_equal(found.cpu(), np.nanquantile(data, q, axis, method="lower"))
        found = og.quantile(placed(data), q, axis, nan_policy="omit")
        np.testing.assert_array_equal(found.cpu(), og.quantile(data, q, axis, nan_policy="omit"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_largest_sample_and_selection_that_registers_hold(dtype, monkeypatch, launches):
    most = ordering.MOST_KEYS * 4 // np.dtype(dtype).itemsize
    monkeypatch.setattr(bracket, "sample_size", lambda _: most)
    monkeypatch.setattr(bracketing, "room_for", lambda *_: most)
    monkeypatch.setattr(gpu, "_design", gpu._design.__wrapped__)
    x = noise(dtype, layout.SHORT + 1, kind="normal")
    assert og.median(placed(x)).item() == np.median(x)
    assert launches == ["_draw", "_bound", "_bracket", "_in_registers"]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("axis", [0, 1])
def test_gradients_are_shared_among_ties(dtype, axis, device):
    rows = torch.tensor([[1, -2, 2, 4, np.nan], [5, 6, 7, -8, 9]], dtype=dtype, device=device)
    x = (rows if axis else rows.T.contiguous()).requires_grad_()
    og.quantile(x, 0.75, axis, abs=True, nan_policy="omit").sum().backward()
    expected = [[0, -0.375, 0.375, 0.25, 0], [0, 0, 0, -1, 0]]
    assert (x.grad if axis else x.grad.T).tolist() == expected


def test_moments_far_from_zero_and_from_the_first_value():
    for dtype, offset in ("f8", 1e15), ("f8", 1e-290), ("f4", 1e4), ("i8", 2**62):
        x = (noise(dtype, 20_000, kind="normal") * (offset if offset < 1 else 1) + offset).astype(
            dtype
        )
        x[0] = 0
        assert_moments(og.summarize(placed(x)), numbers(x))


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("f4", {}),
        ("f4", {"quantiles": Q, "histogram": True}),
        ("f4", {"quantiles": [0.002, 0.99], "max_count": 2000}),
        ("i8", {"quantiles": [0.99], "max_count": 2000}),
        ("f4", {"quantiles": Q, "rtol": 0.01}),
        ("f8", {"quantiles": Q, "rtol": 0.001}),
        ("u4", {"quantiles": Q, "rtol": 0.01}),
        ("u1", {"quantiles": Q}),
        (FLOATS[3], {"quantiles": Q, "abs": True}),
    ],
    ids=str,
)
def test_meters(dtype, options):
    batches = [
        noise(dtype, (300, 5), seed, kind) for seed, kind in enumerate(["ties", "normal"] * 2)
    ]
    options = options | {"per": 1, "nodata": 2}
    meter = metered([placed(batches[0]), batches[1], placed(batches[2])], **options)
    meter.merge(metered([placed(batches[3])], **options))
    expected = metered(batches, **options).compute()
    assert_alike(meter.compute(), expected)
    assert_alike(pickle.loads(pickle.dumps(meter)).compute(), expected)


def test_retained_values_spill_past_memory(tmp_path):
    x, where = noise("f4", (600, 2), kind="normal"), ~noise(bool, (600, 2))
    meter = og.Meter(per=1, quantiles=Q, spill_dir=tmp_path)
    meter._budget.memory = 7000
    for _ in range(2):
        meter.update(placed(x), where)
    assert all(meter._reducer.stores[0].mark)
    assert_alike(meter.compute(), og.summarize([x, x], per=1, quantiles=Q, where=where))


def test_streams(device):
    arrays = [noise("f4", 500, seed, "ties") for seed in range(3)]
    expected = og.summarize(arrays, quantiles=Q)
    assert_alike(og.summarize(map(placed, arrays), quantiles=Q), expected)
    later = [arrays[0], *map(placed, arrays[1:])]
    assert_alike(og.summarize(lambda: iter(later), quantiles=Q), expected)
    assert og.median(lambda: map(placed, arrays)).device == device
    seeds = iter(range(99))
    with pytest.raises(ValueError, match="changed between"):
        og.median(lambda: [placed(noise("f4", 500, next(seeds), "normal"))])


def test_watch(device, launches):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU()).to(device)
    x = torch.randn(50, 3, generator=torch.manual_seed(0)).to(device)
    with ogive.torch.watch(model, select="1", per=1, quantiles=Q) as watch:
        y = model(x)
    assert_alike(watch.compute()["1"], og.summarize(y.detach().cpu().numpy(), per=1, quantiles=Q))
    assert "_sum" in launches


def test_the_seeds_calls(device):
    x = torch.tensor([[7.0, 1, 4, 2]], device=device)
    results = *paddle.median(x, 1, mode="min"), caffe2.summarize(x), caffe2.quantile([x, -x], 0.6)
    assert [y.device for y in results] == [device] * 4
    assert [y.tolist()[:3] for y in results] == [[2], [3], [1, 7, 3.5], [4]]


class Offered:
    """As CuPy and JAX offer their arrays."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    __dlpack__ = None


def test_other_libraries_arrays_give_numpy(device, monkeypatch):
    monkeypatch.setattr(adopt, "_offers_cuda", lambda x: isinstance(x, Offered))
    x = Offered(torch.arange(3.0, device=device))
    assert type(found := og.median(x)) is np.float32
    assert found == 1
    found = og.median([np.float32([4, 6, 5]), x], axis=1)
    assert (type(found), found.tolist()) == (np.ndarray, [5, 1])


def test_the_compiler_keeps_quantiles_out_of_cuda_graphs():
    from ogive.measure import autograd  # noqa: F401

    for operator in torch.ops.ogive.quantile, torch.ops.ogive.quantile_backward:
        assert torch.Tag.cudagraph_unsafe in operator.default.tags


def test_without_triton_the_error_says_what_to_install():
    program = """
import sys
sys.modules["triton"] = None
import torch, ogive as og
from ogive.core import devices
devices.GPU = "cpu"
og.median(torch.ones(3))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert 'median: CUDA tensors need Triton: run `pip install ".[cuda]"`' in done.stderr


class Transfers(TorchDispatchMode):
    """Counts the bytes that reach the host."""

    nbytes = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if any(map(devices.on_gpu, args)) and isinstance(result, torch.Tensor) and result.is_cpu:
            self.nbytes += result.nbytes
        return result


@pytest.mark.hardware
def test_only_tallies_reach_the_host(device):
    x = torch.randn(1 << 26, device=device)
    with Transfers() as few:
        og.summarize(x, quantiles=Q, histogram=True)
        og.median(x.view(-1, 16), 1, method="lower", return_index=True)
    with Transfers() as many:
        og.quantile(x, np.arange(100) / 100)
    assert 0 < few.nbytes < 1 << 14
    assert 0 < many.nbytes < x.nbytes / 50


@pytest.mark.hardware
def test_a_meter_of_moments_and_medians_of_rows_never_wait(device):
    x, meter = torch.randn(64, 8, 999, device=device), og.Meter(per=1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(300):
            meter.update(x, x > -9)
        values, _ = og.median(x, 2, method="lower", return_index=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(values, x.median(2).values)
    np.testing.assert_allclose(meter.compute().std, og.summarize(x.cpu(), per=1).std, 2e-12)


@pytest.mark.hardware
def test_work_follows_the_current_stream(device):
    x, meter = torch.zeros(1 << 22, device=device), og.Meter(quantiles=[0.5])
    for value in 1.0, 3.0:  # The first round compiles, which would give the other stream time.
        meter.reset()
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            x.fill_(value)
            assert og.median(x).item() == value
            torch.cuda._sleep(200_000_000)
            meter.update(x + 1)
        stats = meter.compute()
        assert (stats.mean, stats.quantiles[0]) == (value + 1, value + 1)


@pytest.mark.hardware
def test_past_32_bits(device):
    x = torch.zeros((1 << 32) + 1001, dtype=torch.int8, device=device)
    x[: len(x) // 2], x[-1] = -5, 9
    stats = og.summarize(x, quantiles=[0.25, 1], histogram=True)
    assert (stats.count, stats.max, stats.quantiles.tolist()) == (len(x), 9, [-5, 9])
    assert og.summarize(x).mean == pytest.approx((9 - 5 * (len(x) // 2)) / len(x), rel=1e-14)
    found = og.median(x, method="lower", return_index=True)
    assert [y.item() for y in found] == [0, len(x) // 2]
    rows = x[: 1 << 32].view(-1, 1024)
    assert torch.equal(og.median(rows, 1, method="higher")[[0, -1]].cpu(), torch.tensor([-5, 0]))


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_large_tensors_give_the_same_every_time(dtype, device):
    x = torch.randn(1 << 27, device=device).to(dtype)
    for data in x, x.relu(), x.sort().values:
        q = torch.tensor([0.1, 0.5, 0.999], dtype=torch.float64)
        expected = data.sort().values[(q * (len(x) - 1)).long()]
        means = {og.summarize(data).mean for _ in range(10)}
        assert len(means) == 1
        assert all(torch.equal(og.quantile(data, q, method="lower"), expected) for _ in range(10))
