"""torchvision's colour, blur and erasing transforms."""

import colorsys
import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from jitter_cases import (
    ORDERS,
    GivenJitter,
    amounts_for,
    assert_close,
    in_form,
    picture,
    recorded_calls,
)
from PIL import Image

import ogive as og
from ogive import fn
from ogive.compat.torchvision import transforms as t
from ogive.core import hashing
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.kernels.compiler import machine

RECORDED = Path(__file__).parents[1] / "data/torchvision/jitter_pixels.npz"
KEYS = hashing.keys_of((1,), np.arange(6000))
EVERY = [
    t.ColorJitter(0.8, 0.8, 0.8, 0.2),
    t.Grayscale(),
    t.Grayscale(3),
    t.RandomGrayscale(0.5),
    t.GaussianBlur(5),
    t.RandomSolarize(100),
    t.RandomErasing(value=(1, 2, 3)),
    t.RandomErasing(value="random"),
]


def pipeline_of(transform, images, **options):
    @og.pipeline_def(batch_size=len(images), **options)
    def pipeline():
        return transform(fn.external_source(lambda: og.Batch(images, "HWC"), layout="HWC"))

    return pipeline()


def check_recorded(group):
    (image, calls), wanted = recorded_calls()[group], np.load(RECORDED)[group]
    for name, call in calls:
        found = call(image)
        assert isinstance(found, type(image))
        own, wanted = np.split(wanted, [np.asarray(found).size])
        assert_close(np.ravel(found), own, name)
    assert not len(wanted)


@pytest.mark.parametrize("form", ["rgb", "grey", "frames", "float32"])
def test_pixels_match_torchvision(form):
    check_recorded(form)


@pytest.mark.parametrize(
    "group", ["rgb orders", "uint8 orders", "uint8", "uint8 grey", "float32 grey"]
)
def test_all_orders_and_other_forms_match_torchvision(group):
    check_recorded(group)


def test_the_hue_is_rounded_as_in_pillow():
    """With a chroma of 85 or 170, most hues lie right on a step of Pillow's HSV."""
    ramps = [(k, low, low + span) for low, span in ((9, 85), (60, 170)) for k in range(low, 256, 3)]
    x = np.uint8(ramps)[:, list(itertools.permutations(range(3)))].reshape(1, -1, 3)
    hue, *others = Image.fromarray(x).convert("HSV").split()
    wanted = Image.merge("HSV", [hue.point(lambda h: (h - 63) % 256), *others]).convert("RGB")
    np.testing.assert_array_equal(t.ColorJitter(hue=(-0.25, -0.25))(x), wanted)


def test_the_hue_is_that_of_hsv():
    x = in_form(picture(6, 17), "float32")
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in x.flatten(1).T.tolist()]
    wanted = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    found = t.ColorJitter(hue=(-0.3, -0.3))(x)
    np.testing.assert_allclose(found.flatten(1).T, wanted, atol=1e-5)


def test_each_sample_has_its_own_order_and_mean():
    """A ragged batch, with views and an empty sample, equals one adjustment at a time."""
    images = [picture(3 + i, 40 - 9 * i, i)[::-1, :: 1 + i % 2] for i in range(3)] + [picture(0, 4)]
    orders, amounts = [ORDERS[i] for i in (3, 8, 19, 0)], amounts_for(4)
    found = GivenJitter(orders, amounts)(og.Batch(images, "HWC"))
    assert found[3].shape == (0, 4, 3)
    for i, wanted in enumerate(images[:3]):
        for step in orders[i]:
            wanted = GivenJitter([step], amounts[i])(wanted)
        np.testing.assert_array_equal(found[i], wanted)


def test_jitter_draws_all_orders_and_uniform_amounts():
    steps, amounts, _ = t.ColorJitter(0.4, 2, (1, 3), 0.1)._parameters_for(None, KEYS)
    orders, counts = np.unique(steps - 1, axis=0, return_counts=True)
    assert list(map(tuple, orders)) == ORDERS
    assert abs(counts - 250).max() < 65
    levels, low, high = np.linspace(0, 1, 5)[:, None], [0.6, 0, 1, -0.1], [1.4, 3, 3, 0.1]
    shares = (np.quantile(amounts, levels[:, 0], axis=0) - low) / np.subtract(high, low)
    assert abs(shares - levels).max() < 0.03
    assert abs(np.corrcoef(np.c_[amounts, steps[:, 0]].T) - np.eye(5)).max() < 0.05
    steps, *_ = t.ColorJitter(contrast=0.1, hue=0.1)._parameters_for(None, KEYS)
    assert set(map(tuple, steps - 1)) == {(1, 3), (3, 1)}


def test_odd_amounts_and_values():
    x = picture(12, 17)
    np.testing.assert_array_equal(t.ColorJitter(0, 0, 0, 0)(x), x)
    np.testing.assert_array_equal(t.ColorJitter((1e300, 1e300))(x), 255 * (x > 0))
    floats = in_form(x, "float32")
    floats[:, 0, 0] = torch.nan
    found = t.ColorJitter(0.5, 0, 0.5, 0.5)(floats).isnan()
    assert torch.equal(found, floats.isnan())
    halves = GivenJitter(ORDERS[9], amounts_for(1))
    floats = in_form(x, "float16")
    assert torch.equal(halves(floats), halves(floats.float()).half())


@pytest.mark.parametrize(
    "transform",
    [
        t.RandomGrayscale(0.3),
        t.RandomSolarize(0, 0.3),
        t.RandomApply([t.ColorJitter((0.5, 0.6), (0.95, 1))], 0.3),
    ],
    ids=["grey", "solarize", "jitter"],
)
def test_the_share_of_changed_samples(transform):
    torch.manual_seed(0)
    x = np.tile(np.uint8([200, 10, 50]), (1000, 1, 16, 1))
    changed = (transform(og.Batch(x, "HWC")).numpy() != x).mean(axis=(1, 2, 3))
    assert set(changed) == {0, 1}
    assert abs(changed.mean() - 0.3) < 0.05


def test_solarize_takes_other_dtypes_and_thresholds():
    x = torch.tensor([[[0, 5, 6, 32767]]], dtype=torch.int16)
    assert t.RandomSolarize(5.5, 1)(x).tolist() == [[[0, 5, 32761, 0]]]
    x = np.uint8([[0, 255]])
    assert [t.RandomSolarize(k, 1)(x).tolist() for k in (-3, 255, 256)] == [
        [[255, 0]],
        [[0, 0]],
        [[0, 255]],
    ]


def test_blur_draws_one_sigma_for_both_axes():
    torch.manual_seed(0)
    x = np.zeros((40, 1, 17, 17), np.float32)
    x[:, 0, 8, 8] = 1
    found = t.GaussianBlur(15, (0.8, 1.6))(og.Batch(x, "CHW")).numpy()[:, 0]
    down, across = (np.sqrt(found.sum(axis=k) @ (np.arange(17) - 8) ** 2) for k in (1, 2))
    np.testing.assert_allclose(down, across, rtol=1e-5)
    assert 0.79 < down.min() < 0.95
    assert 1.45 < down.max() < 1.61


@pytest.mark.parametrize(("value", "wanted"), [(7.9, [7, 7, 7]), ((1, 2, 3), [1, 2, 3])])
def test_erasing_fills_one_rectangle(value, wanted):
    torch.manual_seed(0)
    x = np.zeros((60, 20, 40, 3), np.uint8)
    found = t.RandomErasing(0.7, (0.1, 0.3), (0.5, 2), value)(og.Batch(x, "HWC")).numpy()
    rows, columns = found.any(axis=(2, 3)), found.any(axis=(1, 3))
    np.testing.assert_array_equal(found, (rows[:, :, None] & columns[:, None])[..., None] * wanted)
    erased = rows.any(axis=1)
    heights, widths = rows[erased].sum(axis=1), columns[erased].sum(axis=1)
    assert 30 < erased.sum() < 54
    assert (abs(heights * widths / 800 - 0.2) < 0.13).all()
    assert (abs(np.log2(heights / widths)) < 1.2).all()
    assert (heights < 20).all()
    assert not x.any()


def test_erasing_gives_up_on_rectangles_that_never_fit():
    x = picture(20, 40)
    np.testing.assert_array_equal(t.RandomErasing(1, (0.9, 1), (1, 1))(x), x)


def test_erasing_with_noise():
    torch.manual_seed(0)
    erase = t.RandomErasing(1, (0.25, 0.25), (1, 1), "random")
    found = erase(torch.full((2, 3, 60, 60), 100.0))
    assert torch.equal(found[0], found[1])
    noise = found[0][found[0] != 100]
    assert len(noise) == 3 * 30 * 30
    assert len(noise.unique()) > 0.99 * len(noise)
    assert abs(noise.mean()) < 0.1
    assert abs(noise.std() - 1) < 0.1
    counts = np.bincount(erase(np.full((60, 60, 3), 100, np.uint8)).ravel(), minlength=256)
    np.testing.assert_allclose(counts[[255, 0, 1]] / 2700, [0.136, 0.683, 0.136], atol=0.04)


def test_later_batches_compile_nothing_and_threads_change_no_bit(monkeypatch):
    steps = t.Compose([*EVERY[:1], *EVERY[3:6], t.ToTensor(), *EVERY[6:]])
    images = np.stack([picture(32, 48, seed) for seed in range(2)])
    first, second = (iter(pipeline_of(steps, images, threads=count)) for count in (1, 3))
    for _ in range(25):
        np.testing.assert_array_equal(next(first)[0].numpy(), next(second)[0].numpy())
        monkeypatch.setattr(machine, "generated_code", lambda _: pytest.fail("it compiled"))


@pytest.mark.parametrize("transform", EVERY, ids=str)
def test_empty_inputs_and_pickles(transform):
    copy = pickle.loads(pickle.dumps(transform))
    assert repr(copy) == repr(transform)
    assert copy(np.zeros((0, 5, 3), np.uint8)).shape[:2] == (0, 5)
    assert not len(copy(og.Batch(np.zeros((0, 4, 5, 3), np.uint8), "HWC")))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ColorJitter", (-1,), "brightness must be at least 0, not -1"),
        ("ColorJitter", (0, (2, 1)), r"contrast must be \(min, max\), in order"),
        ("ColorJitter", (0, 0, (0, np.inf)), "saturation must be one or two finite numbers"),
        ("ColorJitter", (0, 0, 0, 0.6), "hue must be from 0 to 0.5, not 0.6"),
        ("Grayscale", (2,), "num_output_channels must be 1 or 3"),
        ("RandomGrayscale", (2,), "p must be from 0 to 1"),
        ("GaussianBlur", (4,), "kernel_size must be one or two odd numbers"),
        ("GaussianBlur", (3, 0), "sigma must be above 0"),
        ("RandomSolarize", (np.nan,), "threshold must be one finite number"),
        ("RandomErasing", (1, (0, 2)), "scale must be .* from 0 to 1"),
        ("RandomErasing", (1, (0, 1), (0, 1)), "ratio must be above 0"),
        ("RandomErasing", (1, (0, 1), (1, 1), "noise"), "value .*random"),
    ],
)
def test_wrong_arguments_are_refused(name, arguments, message):
    with pytest.raises(ArgumentError, match=f"{name}: {message}"):
        getattr(t, name)(*arguments)


@pytest.mark.parametrize(
    ("transform", "image", "error", "message"),
    [
        (EVERY[0], torch.zeros(4, 4, 4), DataError, "has 4 channels, not 1 or 3"),
        (EVERY[1], Image.new("P", (4, 4)), DataError, "convert"),
        (EVERY[0], torch.zeros(3, 4, 4, dtype=torch.int32), DTypeError, "uint8 or float"),
        (EVERY[3], og.Batch([picture(2, 2), picture(2, 2)[..., :1]]), DataError, "as many"),
        (EVERY[5], torch.zeros(3, 4, 4), ArgumentError, "the white of float32 is 1"),
        (EVERY[6], torch.zeros(2, 4, 4), ArgumentError, "3 values for 2 channels"),
    ],
)
def test_wrong_images_are_refused(transform, image, error, message):
    with pytest.raises(error, match=message):
        transform(image)
