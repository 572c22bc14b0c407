"""The `transforms` operators, which make affine matrices and join them to their input's."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError
from ogive.core.ragged import is_uniform
from ogive.fn import _affine as affine
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._frames import has_frames, per_frame_arguments
from ogive.fn._operands import operand
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import current, refuse


@operator("transforms.translation", data=0)
def translation(
    transform: Data = None, /, *, offset: PerSample, reverse_order: bool = False
) -> Data:
    """Make the matrix of a translation.

    Like all of `transforms`, it gives a float32 matrix [M T] of n rows and n + 1 columns, which
    moves a point p to M p + T. Coordinates are in the order x, y, z.

    Args:
        transform: A matrix that is applied first. The result then does both.
        offset: The distance along each axis. It may vary by frame.
        reverse_order: Whether `transform` is applied last instead.

    Examples:
        >>> translation(offset=[2, 3]).tolist()
        [[1.0, 0.0, 2.0], [0.0, 1.0, 3.0]]
    """
    return _transform(affine.translation, transform, reverse_order, offset=offset)


@operator("transforms.scale", data=0)
def scale(
    transform: Data = None,
    /,
    *,
    scale: PerSample,
    center: PerSample | None = None,
    ndim: int | None = None,
    reverse_order: bool = False,
) -> Data:
    """Make the matrix of a scaling.

    Args:
        transform: A matrix that is applied first. The result then does both.
        scale: The factor along each axis, or one for all. It may vary by frame.
        center: The point that stays in place, by default the origin. It may vary by frame.
        ndim: The number of axes, if `scale` is one number and there is no `transform`.
        reverse_order: Whether `transform` is applied last instead.

    Examples:
        >>> scale(scale=[2, 3], center=[1, 1]).tolist()
        [[2.0, 0.0, -1.0], [0.0, 3.0, -2.0]]
    """
    wanted = None if ndim is None else checks.whole("ndim", ndim, 1, affine.DIMENSIONS[-1])

    def build(known: int, scale: Any, center: Any) -> Array:
        factors = affine.vectors("scale", scale)
        count = factors.shape[1] if factors.shape[1] > 1 else wanted or known
        return affine.about(center, factors[:, None] * np.eye(count))

    return _transform(build, transform, reverse_order, scale=scale, center=center)


@operator("transforms.rotation", data=0)
def rotation(
    transform: Data = None,
    /,
    *,
    angle: PerSample,
    axis: PerSample | None = None,
    center: PerSample | None = None,
    reverse_order: bool = False,
) -> Data:
    """Make the matrix of a rotation, in two dimensions or, with `axis`, in three.

    Args:
        transform: A matrix that is applied first. The result then does both.
        angle: The angle in degrees. A positive one turns x toward y. It may vary by frame.
        axis: The direction of the axis, of any length but zero. It may vary by frame.
        center: The point that stays in place, by default the origin. It may vary by frame.
        reverse_order: Whether `transform` is applied last instead.

    Examples:
        >>> rotation(angle=30).astype(float).round(3).tolist()
        [[0.866, -0.5, 0.0], [0.5, 0.866, 0.0]]
    """
    return _transform(
        affine.rotation, transform, reverse_order, angle=angle, axis=axis, center=center
    )


@operator("transforms.shear", data=0)
def shear(
    transform: Data = None,
    /,
    *,
    shear: PerSample | None = None,
    angles: PerSample | None = None,
    center: PerSample | None = None,
    reverse_order: bool = False,
) -> Data:
    """Make the matrix of a shear, in two or three dimensions.

    Args:
        transform: A matrix that is applied first. The result then does both.
        shear: The matrix's values off its diagonal, row by row: two numbers, or six. They may vary
            by frame.
        angles: Instead of `shear`, the angles from -90 to 90 degrees whose tangents it holds.
        center: The point that stays in place, by default the origin. It may vary by frame.
        reverse_order: Whether `transform` is applied last instead.

    Examples:
        >>> shear(shear=[2, 3]).tolist()
        [[1.0, 2.0, 0.0], [3.0, 1.0, 0.0]]
    """
    if read.at_most_one(shear=shear, angles=angles) is None:
        raise ArgumentError("give shear or angles")
    return _transform(
        affine.shear, transform, reverse_order, shear=shear, angles=angles, center=center
    )


@operator("transforms.crop", data=0)
def crop(
    transform: Data = None,
    /,
    *,
    from_start: PerSample = 0,
    from_end: PerSample = 1,
    to_start: PerSample = 0,
    to_end: PerSample = 1,
    absolute: bool = False,
    reverse_order: bool = False,
) -> Data:
    """Make the matrix that maps one box onto another, as cropping and resizing do to coordinates.

    Each corner is a number for each axis, or one for all. It may vary by frame.

    Args:
        transform: A matrix that is applied first. The result then does both.
        from_start: The corner that is mapped to `to_start`.
        from_end: The corner that is mapped to `to_end`.
        to_start: The first corner of the new box.
        to_end: The opposite corner of the new box.
        absolute: Whether each start and end are put in ascending order, so that nothing is flipped.
        reverse_order: Whether `transform` is applied last instead.

    Examples:
        >>> crop(from_start=[1, 2], from_end=[3, 6]).tolist()
        [[0.5, 0.0, -0.5], [0.0, 0.25, -0.5]]
    """
    ordered = read.switch("absolute", absolute)

    def build(known: int, **given: Any) -> Array:
        return affine.between_boxes(known, given, ordered)

    source = {"from_start": from_start, "from_end": from_end}
    return _transform(build, transform, reverse_order, **source, to_start=to_start, to_end=to_end)


@operator("transforms.combine", data=0)
def combine(*transforms: Data, reverse_order: bool = False) -> Data:
    """Make the matrix that applies several affine matrices, one after another.

    Args:
        transforms: Two or more matrices, or sequences of them, with the same number of rows.
        reverse_order: Whether the last one is applied first.

    Examples:
        >>> combine(translation(offset=[1, 2]), scale(scale=[10, 10])).tolist()
        [[10.0, 0.0, 10.0], [0.0, 10.0, 20.0]]
    """
    step = -1 if read.switch("reverse_order", reverse_order) else 1
    if len(transforms) < 2:
        raise ArgumentError(f"give two or more transforms, not {len(transforms)}")

    def lower(**inputs: Lazy) -> Lazy:
        if not current().size:
            return _as_output(np.zeros((0, 1, 2)))
        return _as_output(
            reduce(affine.composed, [_matrices(*item) for item in inputs.items()][::step])
        )

    return _with_frames(lower, {f"input {i}": operand(x, True) for i, x in enumerate(transforms)})


def _transform(build: Callable[..., Array], transform: Any, reverse: Any, **given: Any) -> Lazy:
    """Return the matrices that `build` makes from the `given` arguments, joined to `transform`.

    The first argument of `build` is the number of dimensions of `transform`, or else 1.
    """
    step = -1 if read.switch("reverse_order", reverse) else 1

    def lower(transform: Lazy | None, **arguments: Any) -> Lazy:
        if not current().size:
            if transform is None and not any(map(read.varies, arguments.values())):
                build(1, **arguments)  # This finds wrong constants while the graph is built.
            return _as_output(np.zeros((0, 1, 2)))
        if transform is None:
            return _as_output(build(1, **arguments))
        first = _matrices("the input", transform)
        return _as_output(affine.composed(*(first, build(first.shape[1], **arguments))[::step]))

    x = None if transform is None else operand(transform, on_host=True)
    return _with_frames(lower, {"transform": x, **given})


@read.ignore_float_errors
def _with_frames(lower: Callable[..., Lazy], arguments: dict[str, Any]) -> Lazy:
    """Call `lower`. Any of its arguments may be a sequence, which makes the result one."""
    if not current().size or any(map(has_frames, arguments.values())):
        lower = per_frame_arguments(*arguments)(lower)
    return lower(**arguments)


def _as_output(matrices: Array) -> Lazy:
    output = np.empty((current().size, *matrices.shape[1:]), np.float32)
    output[...] = matrices
    return small.holding(output, layout="**")


def _matrices(name: str, x: Lazy) -> Array:
    """Return an input's affine matrices, as float64."""
    first = x.shape(0)
    is_affine = len(first) == 2 and first[1] == first[0] + 1 and first[0] in affine.DIMENSIONS
    if not (is_affine and is_uniform(x.shapes)):
        refuse(
            (x.shapes != x.shapes[0]).any(axis=1) | (not is_affine),
            lambda i: (
                f"{name} has shape {x.shape(i)}; give each sample a matrix of n rows and n + 1 "
                'columns, with one n from 1 to 6, or a sequence of them with layout "F**"'
            ),
            DataError,
        )
    return x.batch().numpy().astype(np.float64)
