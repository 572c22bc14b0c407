from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("coord_transform")
def coord_transform(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.combine")
def combine(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.crop")
def crop(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.rotation")
def rotation(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.scale")
def scale(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.shear")
def shear(data: Data, /) -> Data:
    raise NotImplementedError


@operator("transforms.translation")
def translation(data: Data, /) -> Data:
    raise NotImplementedError
