from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("where")
def where(data: Data, /) -> Data:
    raise NotImplementedError
