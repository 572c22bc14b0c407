from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.coco")
def coco(data: Data, /) -> Data:
    raise NotImplementedError
