from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("clahe")
def clahe(data: Data, /) -> Data:
    raise NotImplementedError


@operator("debayer")
def debayer(data: Data, /) -> Data:
    raise NotImplementedError


@operator("jpeg_compression_distortion")
def jpeg_compression_distortion(data: Data, /) -> Data:
    raise NotImplementedError
