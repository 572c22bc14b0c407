from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("constant")
def constant(data: Data, /) -> Data:
    raise NotImplementedError


@operator("full")
def full(data: Data, /) -> Data:
    raise NotImplementedError


@operator("full_like")
def full_like(data: Data, /) -> Data:
    raise NotImplementedError


@operator("ones")
def ones(data: Data, /) -> Data:
    raise NotImplementedError


@operator("ones_like")
def ones_like(data: Data, /) -> Data:
    raise NotImplementedError


@operator("zeros")
def zeros(data: Data, /) -> Data:
    raise NotImplementedError


@operator("zeros_like")
def zeros_like(data: Data, /) -> Data:
    raise NotImplementedError
