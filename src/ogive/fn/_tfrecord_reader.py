from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.tfrecord")
def tfrecord(data: Data, /) -> Data:
    raise NotImplementedError
