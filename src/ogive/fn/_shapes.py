from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("expand_dims")
def expand_dims(data: Data, /) -> Data:
    raise NotImplementedError


@operator("per_frame")
def per_frame(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reinterpret")
def reinterpret(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reshape")
def reshape(data: Data, /) -> Data:
    raise NotImplementedError


@operator("shapes")
def shapes(data: Data, /) -> Data:
    raise NotImplementedError


@operator("squeeze")
def squeeze(data: Data, /) -> Data:
    raise NotImplementedError
