from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("segmentation.random_mask_pixel")
def random_mask_pixel(data: Data, /) -> Data:
    raise NotImplementedError


@operator("segmentation.random_object_bbox")
def random_object_bbox(data: Data, /) -> Data:
    raise NotImplementedError


@operator("segmentation.select_masks")
def select_masks(data: Data, /) -> Data:
    raise NotImplementedError
