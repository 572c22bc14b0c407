from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.video")
def video(data: Data, /) -> Data:
    raise NotImplementedError
