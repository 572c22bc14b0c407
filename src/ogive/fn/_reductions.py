from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("reductions.max")
def max(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.mean")
def mean(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.mean_square")
def mean_square(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.min")
def min(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.rms")
def rms(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.std_dev")
def std_dev(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.sum")
def sum(data: Data, /) -> Data:
    raise NotImplementedError


@operator("reductions.variance")
def variance(data: Data, /) -> Data:
    raise NotImplementedError
