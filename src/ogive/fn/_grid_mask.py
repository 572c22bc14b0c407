from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("grid_mask")
def grid_mask(data: Data, /) -> Data:
    raise NotImplementedError
