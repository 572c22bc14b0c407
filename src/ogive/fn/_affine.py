"""Affine matrices, computed from the arguments of the `transforms` operators.

A matrix is a few numbers that other operators read as an argument, so NumPy computes those of a
whole batch at once, on the host. An array of matrices has one for each sample, or one for all.
"""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.graph.run import refuse

DIMENSIONS = range(1, 7)
"""The numbers of dimensions that a transform may have."""
_CROSS_PRODUCT = np.cross(np.eye(3)[:, None], np.eye(3)).swapaxes(1, 2).reshape(3, 9)
"""A vector times this is the flattened matrix of the cross product with that vector."""


def composed(first: Array, second: Array) -> Array:
    """Return the matrices that apply `first` and then `second`."""
    if first.shape[1] != second.shape[1]:
        raise ArgumentError(
            f"a {first.shape[1]}-D transform cannot be followed by a {second.shape[1]}-D one; "
            "give both the same number of dimensions"
        )
    product: Array = second[:, :, :-1] @ first
    product[:, :, -1] += second[:, :, -1]
    return product


def vectors(name: str, value: Any) -> Array:
    return read.rows(name, value, DIMENSIONS)


def _affine(linear: Array, shift: Array) -> Array:
    count = linear.shape[1]
    matrices = np.empty((max(len(linear), len(shift)), count, count + 1))
    matrices[:, :, :count], matrices[:, :, count] = linear, shift
    return matrices


def about(center: Any, linear: Array) -> Array:
    """Return the matrices that apply `linear` and keep the point `center` in place."""
    if center is None:
        return _affine(linear, np.zeros((1, 1)))
    point = read.rows("center", center, [1, linear.shape[1]])
    return _affine(linear, point - (linear * point[:, None]).sum(axis=2))


def translation(_: int, offset: Any) -> Array:
    shift = vectors("offset", offset)
    return _affine(np.eye(shift.shape[1])[None], shift)


def rotation(_: int, angle: Any, axis: Any, center: Any) -> Array:
    radians = np.radians(read.reals("angle", angle) % 360)
    cos, sin = np.cos(radians), np.sin(radians)
    if axis is None:
        return about(center, np.array([cos, -sin, sin, cos]).T.reshape(-1, 2, 2))
    direction = read.rows("axis", axis, [3]).astype(np.float64)
    longest = np.abs(direction).max(axis=1, keepdims=True)
    refuse(longest == 0, lambda _: "axis is (0, 0, 0); give it a direction")
    direction /= longest  # Now its square can neither overflow nor underflow.
    direction /= np.sqrt(np.vecdot(direction, direction))[:, None]
    cross = (direction @ _CROSS_PRODUCT).reshape(-1, 3, 3)
    # This is Rodrigues' formula.
    turn = sin[:, None, None] * cross + (1 - cos)[:, None, None] * (cross @ cross)
    return about(center, np.eye(3) + turn)


def shear(_: int, shear: Any, angles: Any, center: Any) -> Array:
    if angles is None:
        factors = read.rows("shear", shear, [2, 6])
    else:
        degrees = read.rows("angles", angles, [2, 6]).astype(np.float64)
        refuse(
            np.abs(degrees) > 90,
            lambda i: f"angles must be from -90 to 90 degrees, not {read.shown(degrees[i])}",
        )
        factors = np.tan(np.radians(degrees))
    count = 2 if factors.shape[1] == 2 else 3
    linear = np.ones((len(factors), count, count))
    linear[:, np.eye(count) == 0] = factors
    return about(center, linear)


def _corner(name: str, value: Any) -> Array:
    """Return a corner of a box. An empty list stands for that of the unit box, as in DALI."""
    if not read.varies(value) and not read.constant(name, value).size:
        value = int(name.endswith("end"))
    return vectors(name, value).astype(np.float64)


def between_boxes(known: int, corners: dict[str, Any], ordered: bool) -> Array:
    points = [_corner(name, value) for name, value in corners.items()]
    counts = {point.shape[1] for point in points} - {1}
    if len(counts) > 1:
        raise ArgumentError(
            f"the corners hold {min(counts)} and {max(counts)} numbers; "
            "give each a number for every axis, or one for all"
        )
    start, end, to_start, to_end = points
    if ordered:
        start, end = np.minimum(start, end), np.maximum(start, end)
        to_start, to_end = np.minimum(to_start, to_end), np.maximum(to_start, to_end)
    refuse(start == end, lambda _: "from_start equals from_end along an axis; give the box a size")
    factors = (to_end - to_start) / (end - start)
    linear = factors[:, None] * np.eye(max(counts, default=known))
    return _affine(linear, to_start - factors * start)
