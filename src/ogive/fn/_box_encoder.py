from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("box_encoder")
def box_encoder(data: Data, /) -> Data:
    raise NotImplementedError
