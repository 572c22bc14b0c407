"""The operators that move pixels by a matrix: `rotate`, `warp_affine` and `warp_perspective`."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, LayoutError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._frames import frame_owners, per_frame_arguments
from ogive.fn._operands import image, per_channel
from ogive.fn._rotation import canvas, rotations
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse
from ogive.graph.warping import affine, warped, warped_axes
from ogive.kernels.stages.warping import Warp

_BORDERS = ("constant", "replicate", "reflect", "reflect_101", "wrap")


@operator()
@per_frame_arguments("angle", "axis")
def rotate(
    data: Data,
    /,
    *,
    angle: PerSample,
    axis: PerSample | None = None,
    keep_size: bool = False,
    size: PerSample | None = None,
    interp_type: str = "linear",
    fill_value: Numbers | None = None,
    dtype: DTypeLike = None,
) -> Data:
    """Rotate an image, a volume or each frame of a sequence about its centre.

    Args:
        data: The image, volume or sequence.
        angle: The angle in degrees, which may vary by frame. An image turns counter-clockwise.
        axis: For a volume, the direction (x, y, z) to turn about, which may vary by frame.
        keep_size: Whether the output has the input's size. By default it is just large enough to
            hold the rotated input.
        size: The output's size in the layout's order, without channels. It overrides `keep_size`.
        interp_type: "nn" or "linear".
        fill_value: The value outside the input, for each channel or for all. By default the pixels
            at the edge are repeated.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> rotate(np.array([[1, 2, 3], [4, 5, 6]], np.uint8), angle=90).tolist()
        [[3, 6], [2, 5], [1, 4]]
    """
    wanted, keep = read.dtype_of(dtype), read.switch("keep_size", keep_size)
    interpolation = read.choice("interp_type", interp_type, ("nn", "linear"))
    degrees, x = read.reals("angle", angle), image(data)
    extents = x.shapes[:, warped_axes(x)]
    turns = rotations(degrees, _axis(axis) if "D" in x.layout else None)
    sizes = _sizes(size, x)
    if sizes is None:
        sizes = extents if keep else canvas(turns, extents[:, ::-1], frame_owners())[:, ::-1]
    # Going back from the output to the input takes the inverse, which is the transpose.
    matrices = np.empty((*extents.shape, extents.shape[1] + 1))
    matrices[..., :-1] = back = turns.mT
    matrices[..., -1] = (extents[:, ::-1] - (back * sizes[:, None, ::-1]).sum(axis=2)) / 2
    return warped(x, affine(matrices, interpolation, _fill(fill_value, x)), sizes, wanted)


@operator(data=1)
@per_frame_arguments("matrix")
@read.ignore_float_errors
def warp_affine(
    data: Data,
    mtx: Data = None,
    /,
    *,
    matrix: PerSample | None = None,
    inverse_map: bool = True,
    size: PerSample | None = None,
    interp_type: str = "linear",
    fill_value: Numbers | None = None,
    dtype: DTypeLike = None,
) -> Data:
    """Apply an affine transform to an image, a volume or each frame of a sequence.

    The output at (x, y) is the input at `matrix @ (x, y, 1)`. Both positions are measured from the
    corner of the first pixel, whose centre is therefore (0.5, 0.5).

    Args:
        data: The image, volume or sequence.
        mtx: The same as `matrix`, given as an input.
        matrix: A 2x3 matrix, or 3x4 for a volume, or its numbers row by row. It may vary by frame.
        inverse_map: Whether the matrix leads from the output to the input. If not, it is inverted.
        size: The output's size in the layout's order, without channels. The default is the input's.
        interp_type: "nn" or "linear".
        fill_value: The value outside the input, for each channel or for all. By default the pixels
            at the edge are repeated.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> row = np.array([[10, 20, 40]], np.uint8)
        >>> warp_affine(row, matrix=[1, 0, 0.5, 0, 1, 0], fill_value=0).tolist()
        [[15, 30, 20]]
    """
    wanted, backward = read.dtype_of(dtype), read.switch("inverse_map", inverse_map)
    interpolation = read.choice("interp_type", interp_type, ("nn", "linear"))
    given, x = _either(matrix, mtx), image(data)
    rank = 3 if "D" in x.layout else 2
    matrices = _matrices(given, rank, rank + 1)
    if not backward:
        linear = _inverses(matrices[..., :-1], matrices)
        matrices = np.concatenate([linear, -linear @ matrices[..., -1:]], axis=2)
    return warped(x, affine(matrices, interpolation, _fill(fill_value, x)), _sizes(size, x), wanted)


@operator("experimental.warp_perspective", data=1)
@per_frame_arguments("matrix")
@read.ignore_float_errors
def warp_perspective(
    data: Data,
    matrix_input: Data = None,
    /,
    *,
    matrix: PerSample | None = None,
    inverse_map: bool = True,
    pixel_origin: str = "corner",
    size: PerSample | None = None,
    interp_type: str = "linear",
    border_mode: str = "constant",
    fill_value: Numbers | None = None,
) -> Data:
    """Apply a perspective transform to an image or each frame of a sequence.

    With `(u, v, w) = matrix @ (x, y, 1)`, the output at (x, y) is the input at (u / w, v / w).

    Args:
        data: The image or sequence.
        matrix_input: The same as `matrix`, given as an input.
        matrix: A 3x3 matrix, or its numbers row by row. It may vary by frame.
        inverse_map: Whether the matrix leads from the output to the input. If not, it is inverted.
        pixel_origin: Whether (0, 0) is the "corner" of the first pixel, or its "center" as in
            OpenCV.
        size: The output's height and width. The default is the input's.
        interp_type: "nn", "linear" or "cubic".
        border_mode: What lies outside the input: "constant", "replicate", "reflect", "reflect_101"
            or "wrap".
        fill_value: The value of a "constant" border, for each channel or for all. The default is 0.

    Examples:
        >>> row = np.array([[10, 20, 40]], np.uint8)
        >>> warp_perspective(row, matrix=[2, 0, 2, 0, 2, 0, 0, 0, 2], border_mode="wrap").tolist()
        [[20, 40, 10]]
    """
    backward = read.switch("inverse_map", inverse_map)
    origin = read.choice("pixel_origin", pixel_origin, ("corner", "center"))
    interpolation = read.choice("interp_type", interp_type, ("nn", "linear", "cubic"))
    border = read.choice("border_mode", border_mode, _BORDERS).replace("replicate", "clamp")
    given, x = _either(matrix, matrix_input), flat_image(data)
    asked = _matrices(given, 3, 3)
    # Any multiple of a matrix is the same transform, and this one is within float32's range.
    matrices = np.ldexp(asked, -np.frexp(np.abs(asked).max(axis=(1, 2), keepdims=True))[1])
    matrices = matrices if backward else _inverses(matrices, asked)
    if origin == "center":
        half = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
        matrices = (np.eye(3) + half) @ matrices @ (np.eye(3) - half)
    interpolation = interpolation.replace("nn", "nn_even")
    warp = Warp("perspective", matrices.reshape(-1, 9), interpolation, border)
    fill = _fill(fill_value, x)
    return warped(x, warp if fill is None else warp._replace(fill=fill), _sizes(size, x))


def flat_image(data: Any) -> Lazy:
    """Return an input that is an image or a sequence of images, and not a volume."""
    x = image(data)
    if "D" in x.layout:
        raise LayoutError(
            f"the input has layout {x.layout!r}, but must not be a volume; to warp each slice, "
            "name that axis F"
        )
    return x


def _given(value: Any) -> bool:
    """Whether an argument has a value. DALI's default for a list is the empty one."""
    return value is not None and not (isinstance(value, list | tuple) and not value)


def _fill(value: Any, x: Lazy) -> Array | None:
    return per_channel(x, "fill_value", value, finite=False)[1] if _given(value) else None


def _sizes(size: Any, x: Lazy) -> Array | None:
    if not _given(size):
        return None
    rank = 3 if "D" in x.layout else 2
    asked = read.single("size", read.rows("size", size, [1, rank]))
    refuse(asked <= 0, lambda i: f"size must be positive, not {read.shown(asked[i])}")
    return np.asarray(np.maximum(rounded(asked), 1) + np.zeros(rank, np.int64))


def _axis(axis: Any) -> Array:
    if not _given(axis):
        raise ArgumentError("a volume needs an axis to turn about; give axis=(x, y, z)")
    directions = read.rows("axis", axis, [3]).astype(np.float64)
    refuse(
        np.count_nonzero(directions, axis=1) == 0,
        lambda _: "axis is (0, 0, 0); give a direction to turn about",
    )
    return directions


def _either(argument: Any, positional: Any) -> Any:
    if _given(argument) == (positional is not None):
        raise ArgumentError("give the matrix once: as the argument matrix, or as a second input")
    return argument if positional is None else positional


def _matrices(value: Any, rows: int, columns: int) -> Array:
    """Return a matrix of float64 for each sample, or one for all."""
    numbers = read.rows("matrix", value, [rows * columns])
    shapes = value.shapes if isinstance(value, Lazy) else np.array([np.shape(value)])
    if shapes.shape[1] > 1:
        refuse(
            (shapes[:, -1] != columns) & (shapes.max(axis=1) != rows * columns),
            lambda i: f"matrix must have shape {rows, columns}, not {tuple(shapes[i].tolist())}",
        )
    return numbers.reshape(-1, rows, columns).astype(np.float64)


def _inverses(squares: Array, shown: Array) -> Array:
    """Invert matrices, and refuse those whose determinant is within float32's rounding of 0."""
    sizes = np.abs(squares)
    if squares.shape[1] == 2:
        terms = sizes[:, 0] * sizes[:, 1, ::-1]
    else:
        second, third = np.roll(sizes, 1, axis=2), np.roll(sizes, 2, axis=2)
        terms = sizes[:, 0] * (second[:, 1] * third[:, 2] + third[:, 1] * second[:, 2])
    refuse(
        ~(np.abs(np.linalg.det(squares)) > 2.0**-22 * terms.sum(axis=1)),
        lambda i: (
            f"matrix {shown[i].tolist()} is singular, so it has no inverse; if it already leads "
            "from the output to the input, set inverse_map=True"
        ),
    )
    return np.linalg.inv(squares)
