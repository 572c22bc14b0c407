"""Warps, which take each output pixel from a computed position in an image or a volume."""

from typing import Any

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError, LayoutError
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import saturated
from ogive.graph.run import check_growth, current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.warping import Warp

_LONGEST = 1 << 30


def warped_axes(x: Lazy) -> slice:
    """Return the axes H and W, and D if there is one."""
    letters = "DHW" if "D" in x.layout else "HW"
    if not x.layout.endswith((letters, letters + "C")):
        raise LayoutError(
            f"layout {x.layout!r} must end with {letters} or {letters}C; transpose it first"
        )
    first = x.layout.rfind(letters)
    return slice(first, first + len(letters))


def warped(x: Lazy, warp: Warp, sizes: Array | None = None, dtype: DType | None = None) -> Lazy:
    """Apply `warp` to each plane of `x`.

    `sizes` is the output's size along the warped axes, in the layout's order, for each sample or
    for all. By default the size and the dtype are those of `x`.
    """
    axes, given, shapes, dtype = warped_axes(x), x.shapes, x.shapes.copy(), dtype or x.dtype
    if sizes is not None:
        shapes[:, axes] = sizes
        check_growth(shapes, given)
    longest = np.maximum(given, shapes)[:, axes]
    refuse(
        ((given[:, axes] == 0) & shapes.all(axis=1, keepdims=True)) | (longest > _LONGEST),
        lambda i: (
            f"shape {x.shape(i)} cannot be warped to {tuple(shapes[i].tolist())}: a side must be "
            f"from 1 to {_LONGEST:,}"
        ),
        DataError,
    )
    source, views = x.read(dense_from=axes.stop)
    parameters = np.ascontiguousarray(warp.parameters, np.float64)
    warp = warp._replace(parameters=parameters, fill=saturated(warp.fill, dtype))
    channel_axis = x.layout.find("C")

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.warp(source, given, shapes, offsets, axes, channel_axis, warp)

    operators = (*views, current().operator)
    stage = Stage("warp", dtype, shapes, plan, operators, 3 * shapes.prod(axis=1), x.gpu)
    return Lazy.of(stage, x.layout)._replace(info=x.info)


def affine(matrices: Array, interpolation: str = "linear", fill: Array | None = None) -> Warp:
    """Return the warp by a 2x3 or 3x4 matrix for each sample, or one for all.

    A matrix takes an output position (x, y) or (x, y, z) to a source position, both measured from
    the corner of the first pixel. Without `fill`, the pixels at the edge are repeated.
    """
    parameters = matrices.reshape(len(matrices), matrices.shape[1] * matrices.shape[2])
    warp = Warp("affine", parameters, interpolation)
    return warp if fill is None else warp._replace(border="constant", fill=fill)
