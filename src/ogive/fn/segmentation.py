"""Choosing pixels, objects and polygons of masks."""

from ogive.fn._polygons import select_masks
from ogive.fn._segmentation import random_mask_pixel, random_object_bbox

__all__ = ["random_mask_pixel", "random_object_bbox", "select_masks"]
