from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("bb_flip")
def bb_flip(data: Data, /) -> Data:
    raise NotImplementedError


@operator("bbox_paste")
def bbox_paste(data: Data, /) -> Data:
    raise NotImplementedError


@operator("bbox_rotate")
def bbox_rotate(data: Data, /) -> Data:
    raise NotImplementedError
