"""The `flip`, `coord_flip` and `transpose` operators."""

from collections.abc import Sequence

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import checked_layout
from ogive.core.dtypes import FLOAT32
from ogive.core.errors import ArgumentError, DataError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._operands import image, operand
from ogive.graph import pointwise, views
from ogive.graph.node import operator
from ogive.graph.run import refuse


@operator()
def flip(
    data: Data, /, *, horizontal: PerSample = 1, vertical: PerSample = 0, depthwise: PerSample = 0
) -> Data:
    """Flip an image or a volume. The frames of a sequence are never reversed.

    Args:
        data: The image, volume or sequence.
        horizontal: The axis W is reversed where this is not 0.
        vertical: The axis H is reversed where this is not 0.
        depthwise: The axis D is reversed where this is not 0.

    Examples:
        >>> flip(np.array([[1, 2], [3, 4]]), vertical=1)
        array([[4, 3],
               [2, 1]])
    """
    wanted = {
        "W": read.each("horizontal", horizontal),
        "H": read.each("vertical", vertical),
        "D": read.each("depthwise", depthwise),
    }
    x = image(data)
    flips = np.zeros(x.shapes.shape, bool)
    for axis, letter in enumerate(x.layout):
        flips[:, axis] = wanted.get(letter, False)
    return views.flipped(x, flips)


@operator()
@read.ignore_float_errors
def coord_flip(
    data: Data,
    /,
    *,
    flip_x: PerSample = 1,
    flip_y: PerSample = 0,
    flip_z: PerSample = 0,
    center_x: PerSample = 0.5,
    center_y: PerSample = 0.5,
    center_z: PerSample = 0.5,
    layout: str = "",
) -> Data:
    """Mirror points about a centre, so that a flipped coordinate becomes `2 * center - value`.

    Args:
        data: Points of shape (points, coordinates), with 1 to 3 coordinates.
        flip_x: The x coordinate is flipped where this is not 0.
        flip_y: The same for y.
        flip_z: The same for z.
        center_x: The x coordinate of the centre.
        center_y: The same for y.
        center_z: The same for z.
        layout: The order of the coordinates. The default is "x", "xy" or "xyz".

    Returns:
        The mirrored points. Integers become float32.

    Examples:
        >>> coord_flip(np.float32([[0.25, 0.125]]))
        array([[0.75 , 0.125]], dtype=float32)
    """
    given = {"x": (flip_x, center_x), "y": (flip_y, center_y), "z": (flip_z, center_z)}
    layout = checked_layout(layout, None)
    if layout and ("x" not in layout or len(given.keys() & set(layout)) != len(layout)):
        raise ArgumentError(f'layout orders x and any of y and z, as "yx" does; not {layout!r}')
    pairs = [
        (read.each(f"flip_{c}", given[c][0]), read.reals(f"center_{c}", given[c][1]))
        for c in layout or "xyz"
    ]
    x = operand(data)
    if x.ndim != 2:
        raise LayoutError(f"the input must have shape (points, coordinates), not {x.ndim} axes")
    columns = x.shapes[:, 1]
    refuse(
        x.shapes.all(axis=1) & ((columns != len(layout)) if layout else columns > 3),
        lambda i: f"points have {len(layout) or '1 to 3'} coordinates, not {columns[i]}",
        DataError,
    )
    signs, offsets = np.ones((2, len(columns), len(pairs)))
    for i, (flipped, center) in enumerate(pairs):
        # Adding -0 changes no value, not even a zero's sign.
        signs[:, i], offsets[:, i] = np.where(flipped, -1, 1), np.where(flipped, 2 * center, -0.0)
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT32
    work = dtypes.work(dtype)
    factors = (pointwise.along(x, 1, values, work) for values in (signs, offsets))
    term = pointwise.apply("fma", pointwise.cast(x.term, work), *factors)
    return x._replace(term=pointwise.cast(term, dtype))


@operator()
def transpose(
    data: Data,
    /,
    *,
    perm: Sequence[int] | None = None,
    transpose_layout: bool = True,
    output_layout: str | None = None,
) -> Data:
    """Permute the axes of each sample.

    Args:
        data: The samples.
        perm: Axis `perm[i]` of the input becomes axis `i`. The default reverses the axes.
        transpose_layout: Whether the layout's letters move with their axes.
        output_layout: The output's layout, which overrides `transpose_layout`.

    Examples:
        >>> transpose(np.zeros((4, 6, 3)), perm=[2, 0, 1]).shape
        (3, 4, 6)
    """
    order = [] if perm is None else read.constant("perm", perm).ravel().tolist()
    if sorted(order) != list(range(len(order))):
        raise ArgumentError(f"perm must hold each axis from 0 once, not {order}")
    follows = read.switch("transpose_layout", transpose_layout)
    x = operand(data)
    order = list(map(int, order or reversed(range(x.ndim))))
    if len(order) != x.ndim:
        raise ArgumentError(f"perm {order} must name all {x.ndim} axes of a sample")
    layout = "".join(x.layout[axis] for axis in order) if follows and x.layout else x.layout
    if output_layout is not None:
        layout = checked_layout(output_layout, x.ndim, "output_layout")
    return views.transposed(x, order, layout)
