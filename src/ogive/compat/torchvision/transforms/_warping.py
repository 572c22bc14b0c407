"""Affine warps that sample as torchvision does: by Pillow's rules, or by those of `grid_sample`."""

import numpy as np

from ogive.compat.torchvision.transforms._interpolation import InterpolationMode
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.graph.lazy import Lazy
from ogive.graph.warping import affine, warped, warped_axes
from ogive.kernels.stages.warping import Warp

_UNIT = 1 << 16
"""Pillow finds the nearest pixel in fixed point, with this many steps to a pixel."""


def warped_as_torchvision(
    x: Lazy,
    matrices: Array,
    interpolation: InterpolationMode,
    fill: Array | None,
    sizes: Array | None = None,
    *,
    pillow: bool,
) -> Lazy:
    """Warp images by a 2x3 matrix each, which takes an output's (x, y) to the source's.

    Positions are measured from the corner of the first pixel. `fill` has the shape (1, channels or
    1). None fills with zeros too, but a tensor's edge then fades differently. `sizes` has each
    output's (height, width).
    """
    check_interpolation(interpolation, pillow)
    if pillow:
        warp = _pillow_warp(matrices, interpolation)
    elif interpolation is InterpolationMode.NEAREST:
        given = x.shapes[:, warped_axes(x)]
        warp = _grid(matrices, given, given if sizes is None else sizes)
    else:
        warp = affine(matrices)._replace(border="constant" if fill is None else "masked")
    return warped(x, warp if fill is None else warp._replace(fill=fill), sizes)


def check_interpolation(interpolation: InterpolationMode, pillow: bool) -> None:
    if not pillow and interpolation not in (InterpolationMode.NEAREST, InterpolationMode.BILINEAR):
        raise ArgumentError(
            f"interpolation {interpolation.name} is only for PIL images; give NEAREST or BILINEAR "
            "for tensors"
        )


def _pillow_warp(matrices: Array, interpolation: InterpolationMode) -> Warp:
    if interpolation is not InterpolationMode.NEAREST:
        name = "linear" if interpolation is InterpolationMode.BILINEAR else "sharp_cubic"
        return affine(matrices, name)._replace(border="cutoff")
    # Pillow rounds the steps and the first pixel's position, unless the warp keeps the axes apart.
    fixed = matrices.copy()
    fixed[:, :, 2] += fixed[:, :, :2].sum(axis=2) / 2
    fixed = np.floor(fixed * _UNIT + 0.5) / _UNIT
    fixed[:, :, 2] -= fixed[:, :, :2].sum(axis=2) / 2
    slanted = (matrices[:, 0, 1] != 0) | (matrices[:, 1, 0] != 0)
    chosen = np.where(slanted[:, None, None], fixed, matrices)
    return affine(chosen, "nn")._replace(border="constant")


def _grid(matrices: Array, given: Array, sizes: Array) -> Warp:
    """Return the warp to the nearest pixel in the coordinates of `grid_sample`, from -1 to 1."""
    halves, middles = np.maximum(given[:, ::-1], 1) / 2, sizes[:, ::-1] / 2
    rows = np.empty((len(given), 2, 4), np.float32)
    rows[:, :, :2], rows[:, :, 3] = matrices[:, :, :2], halves
    rows[:, :, 2] = matrices[:, :, 2] + np.vecdot(matrices[:, :, :2], middles[:, None]) - halves
    rows[:, :, :3] /= rows[:, :, 3:]
    firsts = np.broadcast_to(0.5 - middles, halves.shape)
    return Warp("grid", np.hstack([firsts, rows.reshape(-1, 8)]), "nn_even", "constant")
