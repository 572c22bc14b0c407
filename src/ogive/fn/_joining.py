from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("cat")
def cat(data: Data, /) -> Data:
    raise NotImplementedError


@operator("stack")
def stack(data: Data, /) -> Data:
    raise NotImplementedError
