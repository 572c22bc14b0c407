from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("color_space_conversion")
def color_space_conversion(data: Data, /) -> Data:
    raise NotImplementedError
