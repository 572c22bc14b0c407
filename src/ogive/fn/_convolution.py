from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("filter")
def filter(data: Data, /) -> Data:
    raise NotImplementedError


@operator("gaussian_blur")
def gaussian_blur(data: Data, /) -> Data:
    raise NotImplementedError


@operator("laplacian")
def laplacian(data: Data, /) -> Data:
    raise NotImplementedError
