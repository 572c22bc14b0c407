from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("roi_random_crop")
def roi_random_crop(data: Data, /) -> Data:
    raise NotImplementedError
