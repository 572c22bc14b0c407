from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("experimental.readers.fits")
def fits(data: Data, /) -> Data:
    raise NotImplementedError
