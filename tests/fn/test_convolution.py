"""`gaussian_blur`, `laplacian` and `filter` against NumPy, at sizes that take every path."""

import sys

import numpy as np
import pytest
import specimens
from filtering import BORDERS, assert_near, correlated, gaussian, laplacian, separably

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.kernels.compiler import machine
from ogive.kernels.stages import filtering as planner

FORMS = [
    ("HWC", "u1"),
    ("FCHW", "u1"),
    ("WC", "u1"),
    ("HW", "f4"),
    ("DHWC", "u1"),
    ("CDHW", "f4"),
    ("HWC", "i2"),
    ("HWC", "f2"),
    ("HW", "i8"),
]
_LENGTHS = {"F": [1, 2], "C": [1, 2, 3, 5], "D": [1, 2, 5, 31], "H": [1, 2, 3, 9, 40]}
_WIDTHS = [1, 2, 3, 7, 8, 9, 21, 22, 33, 63, 64, 65, 81, 150]


def drawn(rng, layout, dtype, count=10):
    """Return a ragged batch beside unreadable pages, its first filtered axis, and their number."""
    samples = []
    for _ in range(count):
        shape = [rng.choice(_LENGTHS.get(letter, _WIDTHS)) for letter in layout]
        x = rng.integers(0 if dtype[0] == "u" else -256, 256, shape).astype(dtype)
        samples.append(x if sys.platform == "win32" else specimens.guarded(x, rng.random() < 0.5))
    axis = len(layout) - len(layout.lstrip("FC"))
    return og.Batch(samples, layout), axis, len(layout.strip("FC"))


@pytest.fixture(params=["whole", "split"])
def rng(request, monkeypatch):
    """A generator. Under "split", small samples are also split into jobs along every axis."""
    if request.param == "split":
        for name, size in {"_STRIP": 4, "_JOB": 16, "_RING": 64}.items():
            monkeypatch.setattr(planner, name, size)
    return np.random.default_rng(len(request.node.name) + request.param_index)


@pytest.mark.parametrize(("layout", "dtype"), FORMS)
def test_blur(rng, layout, dtype):
    batch, axis, count = drawn(rng, layout, dtype)
    sigmas, sizes = rng.uniform(0.1, 2.5, (10, count)), rng.choice([0, 1, 3, 23], (10, count))
    found = fn.gaussian_blur(batch, sigma=og.Batch(sigmas), window_size=og.Batch(sizes))
    for x, own, *window in zip(batch, found, sigmas, sizes, strict=True):
        assert_near(own, separably(x, map(gaussian, *window), axis), x.dtype)


@pytest.mark.parametrize(("layout", "dtype"), [("HWC", "u1"), ("DHW", "f4"), ("WC", "u1")])
def test_laplacian(rng, layout, dtype):
    batch, axis, count = drawn(rng, layout, dtype)
    sizes, smoothing = rng.choice([3, 5, 7], (10, count)), rng.choice([1, 3, 5], (10, count))
    found = fn.laplacian(batch, window_size=og.Batch(sizes), smoothing_size=og.Batch(smoothing))
    for x, own, *window in zip(batch, found, sizes, smoothing, strict=True):
        assert_near(own, laplacian(x, *window, axis), x.dtype)


@pytest.mark.parametrize(
    ("layout", "dtype", "border"),
    [("DHWC", "u1", border) for border in BORDERS] + [(*x, "reflect_101") for x in FORMS],
)
def test_filter(rng, layout, dtype, border):
    batch, axis, count = drawn(rng, layout, dtype)
    filters = [rng.uniform(-0.1, 0.2, rng.integers(1, 5, count)) for _ in batch]
    anchors, fills = [rng.integers(x.shape) for x in filters], rng.integers(256, size=10)
    inputs = batch, og.Batch(filters), og.Batch(fills)
    found = fn.filter(*inputs, anchor=og.Batch(anchors), border=border)
    for x, own, weights, anchor, fill in zip(batch, found, filters, anchors, fills, strict=True):
        assert_near(own, correlated(x, weights, axis, anchor, border, fill), x.dtype)


def test_valid_outputs(rng):
    batch, axis, _ = drawn(rng, "DHWC", "u1")
    filters = [rng.random(np.minimum(rng.integers(1, 5, 3), x.shape[:3])) / 9 for x in batch]
    found = fn.filter(batch, og.Batch(filters), mode="valid")
    for x, own, weights in zip(batch, found, filters, strict=True):
        assert_near(own, correlated(x, weights, axis, border=None), x.dtype)


def test_the_longest_derivative_of_a_parabola():
    x = np.arange(40.0) ** 2
    assert fn.laplacian(x, window_size=23, normalized_kernel=True)[11:-11].tolist() == [2] * 18


def test_a_sample_has_the_same_bits_in_any_batch():
    x = np.random.default_rng(0).random((20, 70))
    together = fn.gaussian_blur(og.Batch([x, x]), sigma=og.Batch([1.3, 40.0]))
    assert np.array_equal(together[0], fn.gaussian_blur(x, sigma=1.3))


def test_tiny_weights_still_count_for_floats():
    x = np.zeros((1, 23), np.float32)
    x[0, 11] = 1e30
    found = fn.gaussian_blur(x, sigma=1, window_size=[1, 23])
    np.testing.assert_allclose(found[0, 1:-1], 1e30 * gaussian(1, 23)[1:-1], rtol=1e-6)


@pytest.mark.parametrize("row", [4, 5])
def test_nan_reaches_only_the_outputs_that_read_it(row):
    x = np.ones((11, 70), np.float32)
    x[row, 30] = np.nan
    for found in fn.gaussian_blur(x, window_size=3), fn.filter(x, np.ones((3, 3))):
        assert np.isnan(found).sum() == np.isnan(found[row - 1 : row + 2, 29:32]).sum() == 9


def test_three_axes_are_an_image_unless_the_arguments_or_dali_say_otherwise():
    x = np.random.default_rng(0).integers(0, 256, (6, 7, 3), np.uint8)
    volume = fn.gaussian_blur(x, sigma=[1, 1, 1])
    assert_near(fn.gaussian_blur(x, sigma=1), separably(x, [gaussian(1)] * 2, 0), x.dtype)
    assert_near(volume, separably(x, [gaussian(1)] * 3, 0), x.dtype)
    with dali.Pipeline(1, 1, None) as pipeline:
        pipeline.set_outputs(dali.fn.gaussian_blur(dali.fn.external_source(lambda: [x]), sigma=1))
    (found,) = pipeline.run()
    assert found.layout() == ""
    assert np.array_equal(found.at(0), volume)


def test_empty_samples():
    batch = og.Batch([np.ones(shape, "u1") for shape in [(0, 4, 3), (4, 4, 3), (4, 4, 0)]], "HWC")
    assert fn.gaussian_blur(batch, sigma=1).shapes == batch.shapes
    found = fn.filter(batch, np.ones((2, 2)), mode="valid")
    assert [x.shape for x in found] == [(0, 3, 3), (3, 3, 3), (3, 3, 0)]
    assert (found[1] == 4).all()


def test_it_fuses_and_later_batches_compile_nothing(monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (4, 40, 50, 3), np.uint8)

    @og.pipeline_def(batch_size=4, seed=0, prefetch=0)
    def graph():
        x = fn.crop(fn.external_source([images] * 5, layout="HWC"), crop=[30, 30])
        sigma = fn.random.uniform(range=[0.1, 5])
        return fn.flip(fn.gaussian_blur(x, sigma=sigma)), sigma

    pipeline = graph()
    pipeline.run()
    monkeypatch.setattr(machine, "generated_code", None)
    for _ in range(3):
        found, sigmas = pipeline.run()
        for x, own, sigma in zip(images, found, sigmas, strict=True):
            exact = separably(x[5:35, 10:40], [gaussian(sigma.item())] * 2, 0)
            assert_near(own[:, ::-1], exact, x.dtype)
    (line,) = [line for line in pipeline.explain().splitlines() if "filter" in line]
    assert "filter: crop, gaussian_blur" in line
    assert "map: flip" in line


IMAGES = og.Batch(np.zeros((2, 4, 5, 3), np.uint8), "HWC")
BOX = np.ones((3, 3))


@pytest.mark.parametrize(
    ("name", "inputs", "arguments", "message"),
    [
        ("gaussian_blur", [IMAGES], {}, "give a sigma or a window_size"),
        ("gaussian_blur", [IMAGES], {"sigma": og.Batch([1, -2])}, "sample 1: .* negative.* -2"),
        ("gaussian_blur", [IMAGES], {"sigma": np.nan}, "sigma must be finite"),
        ("gaussian_blur", [IMAGES], {"sigma": 1e300}, "past the limit of 32767"),
        ("gaussian_blur", [IMAGES], {"sigma": [1, 1, 1]}, "3 values, but 2 axes"),
        ("gaussian_blur", [IMAGES], {"sigma": []}, "0 values, but 2 axes"),
        ("gaussian_blur", [IMAGES], {"window_size": [3, 4]}, "must be odd.* not 4"),
        ("gaussian_blur", [IMAGES], {"window_size": 2**40 + 1}, "from 1 to 32767"),
        ("gaussian_blur", [np.zeros((1, 2, 3, 4))], {"sigma": 1}, "4 axes and no layout"),
        ("gaussian_blur", [np.zeros(4, bool)], {"sigma": 1}, "cannot be bool"),
        ("laplacian", [og.Batch(np.zeros((1, 2, 3, 4)), "HCW")], {}, "layout 'HCW'"),
        ("laplacian", [IMAGES], {"window_size": 1}, "from 3 to 23, not 1"),
        ("laplacian", [IMAGES], {"smoothing_size": 25}, "from 1 to 23, not 25"),
        ("laplacian", [IMAGES], {"scale": 2, "normalized_kernel": True}, "not both"),
        ("filter", [IMAGES, np.ones(3)], {}, "1 axes, but the input has 2"),
        ("filter", [IMAGES, np.ones((0, 3))], {}, "is empty"),
        ("filter", [IMAGES, "box"], {}, "the filter must be numbers"),
        ("filter", [IMAGES, BOX, [1, 2]], {}, "fill_value must hold 1 number"),
        ("filter", [IMAGES, BOX], {"anchor": og.Batch([0, 3])}, "sample 1: anchor"),
        ("filter", [IMAGES, BOX], {"anchor": 0.5}, "whole numbers"),
        ("filter", [IMAGES, BOX], {"border": "mirror"}, "border"),
        ("filter", [IMAGES, np.ones((5, 5))], {"mode": "valid"}, "sample 0: .* does not fit"),
    ],
)
def test_refusals(name, inputs, arguments, message):
    with pytest.raises(og.OgiveError, match=f"^{name}: .*{message}"):
        getattr(fn, name)(*inputs, **arguments)


def test_a_weight_past_float32_saturates_without_a_warning():
    assert fn.filter(np.ones(3, np.uint8), [1e300]).tolist() == [255] * 3
