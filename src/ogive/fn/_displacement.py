from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("sphere")
def sphere(data: Data, /) -> Data:
    raise NotImplementedError


@operator("water")
def water(data: Data, /) -> Data:
    raise NotImplementedError
