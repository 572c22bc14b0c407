"""`fn.reductions` against NumPy, on shapes that reach each of the kernel's loops."""

import sys

import numpy as np
import pytest
import specimens

import ogive as og
from ogive import fn
from ogive.core import errors
from ogive.fn import reductions

ORACLES = {
    "sum": np.sum,
    "mean": np.mean,
    "mean_square": lambda x, axis: np.mean(x * x, axis),
    "rms": lambda x, axis: np.sqrt(np.mean(x * x, axis)),
    "min": np.min,
    "max": np.max,
}
# Each is (outer, reduced, inner).
EXTENTS = [(37, 3, 1), (21, 2, 3), (3, 5, 2), (2, 13, 1), (2, 301, 1), (2, 99, 3), (2, 21, 7)]
EXTENTS += [(2, 70, 150), (1, 33_001, 1), (1, 9, 17_000), (0, 4, 4)]


def drawn(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "fb":
        return (
            rng.normal(1, 2, shape).astype(dtype) if dtype.kind == "f" else rng.random(shape) < 0.9
        )
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**36)), min(limits.max, 2**36), shape, dtype, True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("sum", "uint8"),
        ("sum", "int64"),
        ("sum", "bool"),
        ("mean", "int16"),
        ("mean", "float64"),
        ("mean_square", "int8"),
        ("rms", "uint32"),
        ("min", "uint8"),
        ("min", "bool"),
        ("max", "float16"),
    ],
)
def test_every_loop_agrees_with_numpy(name, dtype):
    samples = [drawn(shape, dtype) for shape in EXTENTS]
    for found, x in zip(getattr(reductions, name)(og.Batch(samples), axes=1), samples, strict=True):
        expected = ORACLES[name](x.astype(np.float64), 1)
        tolerance = {"float32": 1e-7, "float64": 1e-13}.get(found.dtype.name, 0)
        np.testing.assert_allclose(found.astype(np.float64), expected, tolerance, tolerance)


def test_every_loop_subtracts_the_mean_of_its_slice():
    samples = [drawn(shape, "float32") + 1000 for shape in EXTENTS]
    means = [x.mean(1, np.float64) for x in samples]
    found = reductions.variance(og.Batch(samples), og.Batch(means), axes=1, ddof=1)
    for own, x in zip(found, samples, strict=True):
        np.testing.assert_allclose(own, x.var(1, np.float64, ddof=1), 1e-7)


@pytest.mark.parametrize("axes", [(), (0, 2), (1, 3), (0, 2, 3), (0, 1, 3)])
def test_axes_need_not_be_neighbours(axes):
    x = drawn((5, 6, 7, 3), "uint8")[::-1, :, ::2]
    np.testing.assert_array_equal(reductions.sum(x, axes=axes), x.sum(axes))
    found = reductions.std_dev(x, x.mean(axes), axes=axes, keep_dims=True)
    np.testing.assert_allclose(found, x.std(axes, keepdims=True), 1e-7)


@pytest.mark.parametrize("shape", [(70_000, 5), (70_000, 3), (32_768, 5), (16_447, 1)])
def test_sums_outgrow_32_bits(shape):
    x = np.full(shape, 65535, np.uint16)
    assert reductions.sum(x, axes=0).tolist() == [65535 * len(x)] * shape[1]
    assert set(reductions.mean_square(x.view(np.uint8), axes=0).tolist()) == {255**2}


def test_wide_integers_are_exact_in_sums_and_do_not_wrap_in_means():
    assert reductions.sum(np.array([2**62, 1, 2**63], np.uint64)) == 2**62 + 2**63 + 1
    assert reductions.mean(np.full(4, 2**62)) == 2.0**62


def test_an_integer_dtype_truncates_and_saturates():
    x = np.array([[200, 201], [1, 2]], np.uint8)
    assert reductions.mean(x, axes=1, dtype="uint8").tolist() == [200, 1]
    assert reductions.sum(x, axes=1, dtype="uint8").tolist() == [255, 3]
    assert reductions.mean(np.array([-1, -2]), dtype="int32") == -1


@pytest.mark.parametrize("shape", [(700_001, 3, 1), (1, 70, 30_001), (3, 250_000, 3)])
def test_a_sample_that_threads_share(shape):
    x = drawn(shape, "uint16")
    np.testing.assert_array_equal(reductions.sum(x, axes=1), x.sum(1))


def test_a_float_sum_does_not_depend_on_the_batch():
    samples = [drawn(shape, "float64") for shape in EXTENTS[:7]]
    for found, x in zip(reductions.sum(og.Batch(samples), axes=1), samples, strict=True):
        assert found.tobytes() == reductions.sum(x, axes=1).tobytes()


def test_extremes_skip_nan_and_sums_keep_it():
    x = np.arange(120, dtype=np.float32).reshape(3, 40)
    x[0, 0] = x[1, -1] = x[2] = np.nan
    assert reductions.min(x, axes=1).tolist() == [1, 40, np.inf]
    assert reductions.max(x, axes=1).tolist() == [39, 78, -np.inf]
    assert np.isnan(reductions.sum(x, axes=1)).all()


def test_a_variance_is_not_negative_whatever_ddof_is():
    found = reductions.variance(np.array([[1, 3], [2, 2]]), 2, axes=1, ddof=3)
    np.testing.assert_array_equal(found, [np.inf, np.nan])


def test_slices_without_values():
    x = np.zeros((0, 2), np.int8)
    assert reductions.sum(x, axes=0).tolist() == [0, 0]
    assert reductions.max(x, axes=0).tolist() == [-128, -128]
    assert np.isnan(reductions.mean(x, axes=0)).all()
    assert reductions.sum(x, axes=1).shape == (0,)
    assert reductions.sum(np.int8(3)) == 3
    with pytest.raises(errors.ArgumentError, match="past the limit"):
        reductions.sum(np.zeros((0, 1 << 40), np.int8), axes=0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("at_end", [False, True])
def test_reads_stay_inside_the_inputs(at_end):
    samples = [drawn(shape, "uint8") for shape in EXTENTS]
    found = reductions.sum(og.Batch([specimens.guarded(x, at_end) for x in samples]), axes=1)
    for own, x in zip(found, samples, strict=True):
        np.testing.assert_array_equal(own, x.sum(1))


def test_one_mean_serves_every_slice():
    assert reductions.variance(np.array([[1, 3], [2, 2]]), 2, axes=1).tolist() == [1, 0]


def test_reductions_share_a_pass_with_their_input():
    images = drawn((4, 9, 9, 3), "uint8")

    @og.pipeline_def(batch_size=4)
    def graph():
        x = fn.flip(fn.external_source([images], layout="HWC"))
        return reductions.std_dev(x, reductions.mean(x, axis_names="HW"), axis_names="HW")

    pipeline = graph()
    (found,) = pipeline.run()
    assert found.layout == "C"
    assert len(pipeline._passes) == 1
    np.testing.assert_allclose(found.numpy(), images.std((1, 2)), 1e-6)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: reductions.sum(x, axes=2), errors.AxisError, "reductions.sum: .*out of range"),
        (lambda x: reductions.min(x, axes=[0, -2]), errors.ArgumentError, "repeats an axis"),
        (lambda x: reductions.max(x, axis_names="C"), errors.LayoutError, "no layout"),
        (lambda x: reductions.rms(x, axes=0, axis_names="H"), errors.ArgumentError, "not both"),
        (
            lambda x: reductions.variance(x, x[0], axes=1),
            errors.DataError,
            r"0: mean has shape \(3,\)",
        ),
        (lambda x: reductions.std_dev(x, x), errors.DataError, "mean has shape"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))
