"""The geometry of `rotate`: its matrices, and the size of its output. Axes are x, y, z."""

import numpy as np

from ogive.core.dtypes import Array

_SLACK = 0.01
"""The part of a pixel by which a corner may stick out without making the canvas larger."""


def rotations(degrees: Array, directions: Array | None) -> Array:
    """Return the matrices that turn an image, or a volume about `directions`."""
    degrees = np.fmod(degrees, 360)
    radians = np.radians(degrees)
    # Right angles are exact, so that they only move pixels.
    cos = np.where(degrees % 180 == 90, 0, np.cos(radians))[:, None, None]
    sin = np.where(degrees % 180 == 0, 0, np.sin(radians))[:, None, None]
    if directions is None:
        return np.asarray(cos * [[1, 0], [0, 1]] + sin * [[0, 1], [-1, 0]])
    unit = directions / np.abs(directions).max(axis=1, keepdims=True)
    unit = (unit / np.linalg.norm(unit, axis=1, keepdims=True))[:, None]
    # This is Rodrigues' formula.
    return np.asarray(
        cos * np.eye(3) + sin * np.cross(np.eye(3), unit) + (1 - cos) * unit.mT * unit
    )


def canvas(turns: Array, extents: Array, owners: Array | None) -> Array:
    """Return the least size that holds each rotated sample, or all frames that share an owner.

    A side is odd if the input's side that is most nearly parallel to it is odd. The centre of the
    output then lies on the input's grid as its own centre does, which keeps small turns sharp.
    """
    reach = np.abs(turns)
    sizes = np.ceil((reach * extents[:, None]).sum(axis=2) - _SLACK).astype(np.int64)
    # At a tie, a side counts as parallel to the input's side of the same name.
    nearest = (reach + 1e-12 * np.eye(extents.shape[1])).argmax(axis=2)
    odd = extents[np.arange(len(extents))[:, None], nearest] & 1
    if owners is not None and len(owners):
        _, firsts, sequence, counts = np.unique(owners, True, True, True)
        sizes = np.maximum.reduceat(sizes, firsts)[sequence]
        odd = (2 * np.add.reduceat(odd, firsts) > counts[:, None])[sequence]
    return np.where(extents.all(axis=1, keepdims=True), sizes + (sizes & 1 ^ odd), extents)
