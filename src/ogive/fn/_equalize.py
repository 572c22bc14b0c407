from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("equalize")
def equalize(data: Data, /) -> Data:
    raise NotImplementedError
