from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("multi_paste")
def multi_paste(data: Data, /) -> Data:
    raise NotImplementedError


@operator("paste")
def paste(data: Data, /) -> Data:
    raise NotImplementedError
