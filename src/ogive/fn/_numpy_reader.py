from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.numpy")
def numpy(data: Data, /) -> Data:
    raise NotImplementedError


@operator("decoders.numpy")
def decode_numpy(data: Data, /) -> Data:
    raise NotImplementedError
