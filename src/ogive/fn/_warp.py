from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("rotate")
def rotate(data: Data, /) -> Data:
    raise NotImplementedError


@operator("warp_affine")
def warp_affine(data: Data, /) -> Data:
    raise NotImplementedError


@operator("experimental.warp_perspective")
def warp_perspective(data: Data, /) -> Data:
    raise NotImplementedError
