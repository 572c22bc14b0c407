from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("cast_like")
def cast_like(data: Data, /) -> Data:
    raise NotImplementedError


@operator("copy")
def copy(data: Data, /) -> Data:
    raise NotImplementedError


@operator("one_hot")
def one_hot(data: Data, /) -> Data:
    raise NotImplementedError
