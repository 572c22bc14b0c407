"""Affine matrices for `warp_affine` and `coord_transform`."""

from ogive.fn._transforms import combine, crop, rotation, scale, shear, translation

__all__ = ["combine", "crop", "rotation", "scale", "shear", "translation"]
