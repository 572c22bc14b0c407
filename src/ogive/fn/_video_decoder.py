from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("decoders.video")
def video(data: Data, /) -> Data:
    raise NotImplementedError


@operator("experimental.inputs.video")
def video_input(data: Data, /) -> Data:
    raise NotImplementedError
