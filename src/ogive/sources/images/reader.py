"""Image files as samples."""

from ogive.core import dtypes
from ogive.sources.faults import Blame
from ogive.sources.formats import Entry, File
from ogive.sources.options import Options
from ogive.sources.sample import Sample, Slab
import numpy as np


def entries(file: File, options: Options) -> list[Entry]:
    return [ImageSample(file.name, file.path, file.size, options)]


class ImageSample(Sample):
    __slots__ = ("name", "nbytes", "options", "path")

    def __init__(self, name: str, path: str, nbytes: int, options: Options) -> None:
        self.name, self.path, self.nbytes, self.options = name, path, nbytes, options

    def load(self) -> Slab:
        import imagecodecs

        with Blame(self.path), open(self.path, "rb") as stream:
            data = stream.read()
            decode = imagecodecs.png_decode if data[1:4] == b"PNG" else imagecodecs.jpeg8_decode
            values = np.atleast_3d(decode(data))
        if values.shape[2] < 3:
            values = np.broadcast_to(values[..., :1], (*values.shape[:2], 3))
        values = values[..., :3]
        dtype = dtypes.of(values.dtype)
        return Slab(
            values, dtype, values.shape, (0, 0, 0), self.options.nodata, np.iinfo(values.dtype).max
        )
