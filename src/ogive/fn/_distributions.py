from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("random.beta")
def beta(data: Data, /) -> Data:
    raise NotImplementedError


@operator("random.choice")
def choice(data: Data, /) -> Data:
    raise NotImplementedError


@operator("random.normal")
def normal(data: Data, /) -> Data:
    raise NotImplementedError


@operator("batch_permutation")
def batch_permutation(data: Data, /) -> Data:
    raise NotImplementedError
