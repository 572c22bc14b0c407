from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("noise.gaussian")
def gaussian(data: Data, /) -> Data:
    raise NotImplementedError


@operator("noise.salt_and_pepper")
def salt_and_pepper(data: Data, /) -> Data:
    raise NotImplementedError


@operator("noise.shot")
def shot(data: Data, /) -> Data:
    raise NotImplementedError
