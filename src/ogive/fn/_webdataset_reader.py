from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.webdataset")
def webdataset(data: Data, /) -> Data:
    raise NotImplementedError
