"""What planning keeps from one batch must not reach another that differs from it."""

import itertools

import numpy as np

import ogive as og
from ogive import fn
from ogive.fn._arguments import memoized

rng = np.random.default_rng(0)


def test_constants_that_differ_in_any_way_are_read_again():
    calls = []
    read = memoized(lambda *given: calls.append(given) or len(calls))
    zeros = np.zeros(4, np.int64)
    arrays = [zeros, zeros.view(np.float64), -zeros.view(np.float64), zeros.view(np.uint64)]
    arrays += [zeros.reshape(2, 2), zeros[:1], zeros[0, ...], zeros.view(np.int32)]
    arrays += [np.array([[0, 1], [2, 3]]), np.array([[0, 1], [2, 3]]).T]
    constants = [*arrays, 0, 0.0, -0.0, False, None, "0", [0], (0,), [0.0], [0, 0, 0, 0]]
    numbers = [read("name", x) for x in constants]
    assert len(set(numbers)) == len(constants)
    assert [read("name", x) for x in constants] == numbers
    zeros[0] = 1
    assert read("name", zeros) not in numbers
    for uncached in np.zeros(1000), [[0]], np.array([None]), object():
        assert read(uncached) != read(uncached)


def forms():
    """Yield images that share some of their shape, dtype, strides and number, but not all."""
    for count, (height, width), dtype in itertools.product((5, 1), [(6, 9), (9, 6)], "Bf"):
        x = rng.integers(0, 256, (count, height, 2 * width, 3)).astype(dtype)
        yield from (x[:, :, :width].copy(), x[:, :, :width], x[:, :, ::2], x[::-1, :, width:])
        yield [image[: height - i % 2, : width + i] for i, image in enumerate(x)]


def test_each_batch_is_planned_for_its_own_geometry():
    for images, mean in zip(forms(), itertools.cycle([[1, 2, 3], [3, 2, 1], [7]]), strict=False):
        mirrors = rng.integers(0, 2, len(images))
        found = fn.crop_mirror_normalize(
            og.Batch(images, "HWC"), mean=np.array(mean), std=2, mirror=og.Batch(mirrors)
        )
        for image, mirror, own in zip(images, mirrors, found, strict=True):
            expected = (image[:, :: -1 if mirror else 1].astype(np.float32) - mean) / 2
            assert np.array_equal(own, expected.transpose(2, 0, 1))


def test_samples_may_have_one_two_or_more_geometries():
    """The plans for one or two are cached. Such large samples have several rows in the table."""
    for shape in (6, 9, 3), (700, 1100, 3):
        images = rng.integers(0, 256, (4, *shape), np.uint8)
        for turns in [1, 1, 1, 1], [0, 1, 1, 0], [1, 0, 0, 0], [0, 0, 2, 0], [0, 1, 2, 1]:
            across, down = (og.Batch(np.array(turns) == way) for way in (1, 2))
            found = fn.flip(og.Batch(images, "HWC"), horizontal=across, vertical=down)
            for image, turn, own in zip(images, turns, found, strict=True):
                assert np.array_equal(own, [image, image[:, ::-1], image[::-1]][turn])


def test_a_number_is_converted_for_its_own_dtype():
    """These have the same bytes, and each meets both dtypes."""
    for number in np.array(1.5, np.float32), np.array(1.5, np.float32).view(np.int32):
        for x in np.ones(9000, np.float32), np.ones(9000, np.float64):
            assert np.array_equal((og.Batch([x]) * number)[0], x * number.astype(x.dtype))


def test_values_too_small_for_the_dtype_round_whatever_numpys_error_settings():
    values = [1e-300]
    with np.errstate(all="raise"):
        drawn = fn.random.uniform(values=values, shape=[1])
    assert np.array_equal(drawn, np.array(values).astype(np.float32))
