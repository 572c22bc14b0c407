from ogive.fn._arguments import Data
from ogive.graph.node import operator


@operator("readers.nemo_asr")
def nemo_asr(data: Data, /) -> Data:
    raise NotImplementedError
