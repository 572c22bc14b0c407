"""Each operator agrees with a plain formula, whatever the layout, dtype, strides and size."""

import operator

import formulas
import numpy as np
import pytest
import specimens
import torch
from random_calls import (
    EXACT,
    INEXACT,
    Call,
    Draw,
    Each,
    assert_near,
    batch_for,
    check_against_formula,
)

import ogive as og
from ogive import fn


@pytest.mark.parametrize("name", EXACT + INEXACT)
def test_random_calls(name):
    for seed in range(6 if name in ("crop", "slice", "erase", "resize") else 3):
        check_against_formula(name, seed)


@pytest.mark.parametrize("name", [*EXACT, *INEXACT, "random_resized_crop"])
def test_no_samples(name):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        batch = batch_for(rng, name)
        call = Draw(rng, batch).call(name)
        result = call(batch[:0], feed=lambda samples: og.Batch(samples)[:0])
        assert (len(result), result.ndim) == (0, batch.ndim)
        assert result.dtype == call.arguments.get("dtype", result.dtype)


def test_no_samples_to_tell_a_rank():
    with pytest.raises(og.OgiveError, match="only samples can tell"):
        fn.random.uniform(shape=og.Batch(np.zeros((0, 2), int)))


def test_samples_of_no_axes():
    numbers = og.Batch(np.int16([3, -4, 300]))
    assert fn.cast(numbers, dtype="u1").numpy().tolist() == [3, 0, 255]
    assert fn.lookup_table(numbers, keys=[300], values=[1]).numpy().tolist() == [0, 0, 1]
    assert fn.transpose(fn.pad(numbers)).numpy().tolist() == [3, -4, 300]
    assert fn.normalize(numbers, shift=2).numpy().tolist() == [2, 2, 2]
    assert (numbers * np.arange(2)).numpy().tolist() == [[0, 3], [0, -4], [0, 300]]


def test_tensors():
    tensor = torch.arange(60.0, requires_grad=True).reshape(3, 4, 5).permute(1, 2, 0)
    result = fn.crop_mirror_normalize(tensor, mirror=1, mean=torch.ones(3), dtype=torch.float16)
    assert torch.equal(result, (tensor.flip(1) - 1).permute(2, 0, 1).half())


@pytest.mark.parametrize("channels", [1, 2, 4, 5, 8, 15, 16, 17])
def test_channel_counts(channels):
    x = specimens.values(np.random.default_rng(0), (2, 37, channels), "u1")
    mean = np.arange(channels)
    expected = (x[:, ::-1] - mean).transpose(2, 0, 1)
    assert np.array_equal(fn.crop_mirror_normalize(x, mean=mean, mirror=1), expected)


def test_one_value_for_more_channels_than_any_list_has():
    batch = og.Batch([np.zeros((1, 1, 2)), np.zeros((1, 1, 9))], "HWC")
    result = fn.crop_mirror_normalize(batch, mean=og.Batch([np.array([1, 2]), np.array([3])]))
    assert [x.ravel().tolist() for x in result] == [[-1, -2], [-3] * 9]


@pytest.mark.parametrize("step", [0, -1, 3])
def test_a_window_of_one_value_beside_longer_ones(step):
    values = np.arange(600, dtype="f4")
    short = values[::step] if step else np.broadcast_to(values[:1], 200)
    for samples in ([short, values], [values, short]):
        call = Call("slice", {"axes": [0], "out_of_bounds_policy": "wrap"})
        call.arguments.update(start=Each(np.int32([[-7], [-9]])), shape=Each(np.int32([[1], [40]])))
        for starts in ([[-7], [-9]], [[50], [-9]]):
            call.arguments["start"] = Each(np.int32(starts))
            batch = og.Batch(samples)
            assert all(map(np.array_equal, call(batch), call.expected(batch)))


def test_ties_fall_as_in_dali():
    row = np.arange(10)[None]
    assert fn.crop(row, crop=[1, 5], crop_pos_x=0.9)[0, 0] == 4
    assert fn.slice(row, rel_start=[0.45], axes=[1])[0, 0] == 5
    assert fn.slice(row, [0.45], [0.2], axes=[1])[0, 0] == 4
    assert fn.slice(row, rel_start=[0.45], rel_shape=[0], axes=[1]).size == 0


def test_nearest_cells_at_exact_borders():
    batch = og.Batch([np.arange(n, dtype="u1")[None] for n in range(1, 60)])
    for size in range(1, 30):
        for n, found in enumerate(fn.resize(batch, size=[1, size], interp_type="nn"), 1):
            assert np.array_equal(found[0], (2 * np.arange(size) + 1) * n // (2 * size))


def test_resize_leaves_an_empty_axis_empty():
    batch = og.Batch([np.ones((0, 3, 3)), np.ones((1, 3, 3))])
    assert fn.resize(batch, size=2).shapes == [(0, 2, 3), (2, 2, 3)]


def test_pad_to_the_longest():
    batch = og.Batch([np.ones((2, 4)), np.ones((3, 1))])
    assert fn.pad(batch, shape=[0, -1]).shapes == [(3, 4)] * 2
    assert fn.pad(batch, axes=og.Batch(np.array([[0], [-1]]))).shapes == [(3, 4)] * 2


def test_normalize_a_batch_together():
    rng = np.random.default_rng(0)
    samples = [1e6 + rng.normal(size=(n, 3)) for n in (5, 0, 700)]
    whole = np.concatenate(samples)
    found = fn.normalize(og.Batch(samples), axes=[0], batch=True, ddof=1, dtype="f8")
    assert_near(np.concatenate(list(found)), (whole - whole.mean(0)) / whole.std(0, ddof=1), peak=0)
    assert fn.normalize(np.ones(1), mean=0, stddev=-2) == -0.5


def _toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [
        ("u1", "u1", "u1"),
        ("i1", "u1", "i2"),
        ("i4", "i4", "i4"),
        ("u4", "u2", "u4"),
        ("i8", "i8", "i8"),
        ("u8", "i4", "i8"),
    ],
)
def test_integer_arithmetic(left, right, result):
    def edges(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return [
            x for x in (low, low + 1, -7, -1, 1, 2, 7, high // 3, high - 1, high) if x and x >= low
        ]

    def wrapped(x):
        return (x - np.iinfo(result).min) % 256 ** np.dtype(result).itemsize + np.iinfo(result).min

    a, b = edges(left), edges(right)
    batches = og.Batch([np.array(a, left)[:, None]]), og.Batch([np.array(b, right)])
    exact = {operator.floordiv: _toward_zero, operator.mod: lambda x, y: x - _toward_zero(x, y) * y}
    for function in (operator.sub, operator.mul, operator.and_, *exact):
        found, formula = function(*batches), exact.get(function, function)
        assert found.dtype == result
        assert found[0].tolist() == [[wrapped(formula(wrapped(x), y)) for y in b] for x in a]
    assert (batches[0] < batches[1])[0].tolist() == [[x < y for y in b] for x in a]


def test_constants():
    pixels = og.Batch([np.uint8([200])])
    for found, expected in [
        (pixels * 2, np.int32([400])),
        (pixels + True, np.uint8([201])),
        (pixels + 2**40, np.int64([2**40 + 200])),
        (-7.0 // pixels, np.float32([-1])),
        (-7.0 % pixels, np.float32([-7])),
        (pixels**-1, np.int32([0])),
    ]:
        np.testing.assert_array_equal(found[0], expected, strict=True)


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).integers(0, 256, (1200, 1792, 3), np.uint8)


@pytest.mark.parametrize("width", [1792, 1789])
@pytest.mark.parametrize("layout", ["CHW", "HWC", "WHC"])
def test_outputs_that_pass_the_caches(large, layout, width):
    x = large[:, :width]
    found = fn.crop_mirror_normalize(x, mirror=1, output_layout=layout)
    assert np.array_equal(found, x[:, ::-1].transpose(["HWC".index(c) for c in layout]))


def test_samples_of_several_jobs(large):
    batch = og.Batch([large[:3, :5], large, large[:0], large[::-1, 700:]], "HWC")
    window = {"start": [-9, -30], "shape": [1111, 1500], "axes": [0, 1]}
    for call, given in [
        (Call("transpose", {"perm": [2, 1, 0]}), batch),
        (Call("slice", window | {"out_of_bounds_policy": "pad", "fill_values": [1, 2, 3]}), batch),
        (Call("slice", window | {"out_of_bounds_policy": "reflect"}), batch[:2]),
        (
            Call("pad", {"axes": [0], "shape": [1], "align": 999, "fill_value": 5}),
            og.Batch([large.ravel()]),
        ),
    ]:
        assert all(map(np.array_equal, call(given), call.expected(given)))
    for axes in ((0, 1), (1, 2)):
        x = large[:500].astype(float)
        expected = (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)
        assert_near(fn.normalize(large[:500], axes=axes), expected, peak=0)


@pytest.mark.parametrize(
    ("shape", "layout", "size"),
    [
        ((9, 5000, 3), "HWC", [5, -700]),
        ((5, 300, 3), "HWC", [11, 3000]),
        ((2, 2500, 900), "CHW", [90, 70]),
        ((20, 30, 400, 2), "DHWC", [9, 40, 300]),
    ],
)
def test_resizes_of_several_strips(large, shape, layout, size):
    x = large.ravel()[: np.prod(shape)].reshape(shape)
    found = fn.resize(og.Batch([x], layout), size=size, interp_type="cubic")
    assert_near(found[0], formulas.resize(x, layout, size=size, interp_type="cubic"))
