from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("element_extract")
def element_extract(data: Data, /) -> Data:
    raise NotImplementedError


@operator("permute_batch")
def permute_batch(data: Data, /) -> Data:
    raise NotImplementedError


@operator("sequence_rearrange")
def sequence_rearrange(data: Data, /) -> Data:
    raise NotImplementedError
