from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("get_property")
def get_property(data: Data, /) -> Data:
    raise NotImplementedError


@operator("peek_image_shape")
def peek_image_shape(data: Data, /) -> Data:
    raise NotImplementedError
