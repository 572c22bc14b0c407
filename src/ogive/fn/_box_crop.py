from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("random_bbox_crop")
def random_bbox_crop(data: Data, /) -> Data:
    raise NotImplementedError
