from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("io.file.read")
def read(data: Data, /) -> Data:
    raise NotImplementedError
