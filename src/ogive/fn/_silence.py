from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("nonsilent_region")
def nonsilent_region(data: Data, /) -> Data:
    raise NotImplementedError
