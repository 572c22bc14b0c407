"""Affine matrices move points as they say, and `coord_transform` applies them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import ogive as og
from ogive import fn
from ogive.fn import transforms

POINTS = np.random.default_rng(0).normal(size=(9, 3)).astype(np.float32)


def test_a_rotation_agrees_with_scipy():
    center, direction = np.array([1, 2, 3]), np.array([2, -1, 2])
    expected = (
        Rotation.from_rotvec(direction / 3 * 50, degrees=True).apply(POINTS - center) + center
    )
    for length in (1, 1e-200, 1e200):
        matrix = transforms.rotation(angle=50, axis=direction * length, center=center)
        np.testing.assert_allclose(fn.coord_transform(POINTS, MT=matrix), expected, atol=1e-5)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_order_of_a_chain(reverse):
    first = transforms.translation(offset=[1, 2, 3])
    expected = POINTS * 2 + [1, 2, 3] if reverse else (POINTS + np.array([1, 2, 3])) * 2
    for matrix in (
        transforms.scale(first, scale=2, reverse_order=reverse),
        transforms.crop(first, from_end=[], to_end=2, reverse_order=reverse),
        transforms.combine(first, transforms.scale(scale=2, ndim=3), reverse_order=reverse),
    ):
        np.testing.assert_allclose(fn.coord_transform(POINTS, MT=matrix), expected, atol=1e-5)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 3), (1, 3), (20, 2), (2, 40)])
def test_coord_transform_after_other_operators(rows, columns):
    rng = np.random.default_rng(0)
    images = [rng.random((height, 50, columns)) for height in (4, 0, 2)]
    matrices = rng.random((3, rows, columns + 1))

    def graph():
        x, matrix = (fn.external_source([og.Batch(batch)]) for batch in (images, matrices))
        return fn.flip(fn.coord_transform(fn.flip(x) * 2, MT=matrix, dtype="float64"))

    found = og.pipeline_def(graph, batch_size=3)().run()[0]
    for own, image, matrix in zip(found, images, matrices, strict=True):
        np.testing.assert_allclose(own, image * 2 @ matrix[:, :-1].T + matrix[:, -1], strict=True)


def _pair(*values):
    return og.Batch(list(map(np.array, values)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: transforms.translation(offset=range(7)), "offset must hold"),
        (lambda: transforms.translation(offset=_pair([1, 2], [1])), "sample 1: offset must hold"),
        (lambda: transforms.translation(np.eye(2, 3), offset=[1, 2, 3]), "2-D .* by a 3-D"),
        (lambda: transforms.scale(np.eye(3), scale=2), r"has shape \(3, 3\)"),
        (lambda: transforms.scale(scale=[1, 2], center=[1, 2, 3]), "center must hold 1 or 2"),
        (lambda: transforms.rotation(angle=_pair(1.0, np.nan)), "sample 1: angle must be finite"),
        (lambda: transforms.rotation(angle=1, axis=[0, 0, 0]), "give it a direction"),
        (lambda: transforms.shear(), "give shear or angles"),
        (lambda: transforms.shear(angles=[0, 91]), "from -90 to 90"),
        (lambda: transforms.crop(from_start=_pair([0, 0], [0, 1])), "sample 1: from_start equals"),
        (lambda: transforms.crop(from_end=[1, 2], to_end=[1, 2, 3]), "hold 2 and 3 numbers"),
        (lambda: transforms.combine(np.eye(2, 3)), "two or more"),
        (lambda: transforms.combine(np.eye(2, 3), _pair(np.eye(2, 3), np.eye(2))), "sample 1"),
        (lambda: fn.coord_transform(POINTS, M=np.ones((3, 2))), "a matrix of 3 columns"),
        (
            lambda: fn.coord_transform(_pair(POINTS, POINTS), M=_pair(np.eye(2, 3), np.eye(3, 2))),
            r"sample 1: M has shape \(3, 2\)",
        ),
        (lambda: fn.coord_transform(POINTS, T=[1, 2]), "T must hold 1 or 3"),
        (lambda: fn.coord_transform(POINTS, M=2, MT=2), "give it alone"),
        (lambda: fn.coord_transform(_pair([1, 2], [1])), "sample 1: the last axis has length 1"),
        (lambda: fn.coord_transform(np.ones(())), "is a scalar"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(og.OgiveError, match=message):
        call()


@pytest.mark.parametrize(("rows", "dtype"), [(3, "float32"), (2, "float16"), (3, "int8")])
def test_few_points_are_rounded_as_many_are(rows, dtype):
    options = {"MT": np.random.default_rng(1).normal(0, 50, (rows, 4)), "dtype": dtype}
    many = fn.coord_transform(np.tile(POINTS, (1000, 1)), **options)
    np.testing.assert_array_equal(fn.coord_transform(POINTS, **options), many[:9], strict=True)


def test_coord_transform_after_a_long_formula():
    def graph():
        x = fn.external_source([og.Batch([POINTS, POINTS[:4]])])
        for _ in range(28):
            x = x + 1
        return fn.coord_transform(x, M=np.eye(3)[::-1])

    found = og.pipeline_def(graph, batch_size=2)().run()[0][0]
    np.testing.assert_allclose(found, POINTS[:, ::-1] + 28, atol=1e-4)
