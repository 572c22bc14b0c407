"""The `get_property` and `peek_image_shape` operators, which describe samples."""

import os

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8
from ogive.core.errors import DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._encoded import encoded_files
from ogive.fn._image_decoder import shared_options
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import current
from ogive.sources.images.shapes import decoded_shape

_BANDS = {"rgb": 3, "bgr": 3, "gray": 1, "ycbcr": 3, "any_data": None}


@operator(unread=0)
def get_property(data: Data, /, *, key: str) -> Data:
    """Give a fact about each sample as text, in a one-dimensional uint8 array.

    Args:
        data: The samples, whose values are not read.
        key: "source_info" for the file or record that the sample came from, or "layout". Either is
            empty if the sample has none.

    Examples:
        >>> get_property(Batch([np.zeros((2, 3))], layout="HW"), key="layout")[0].tobytes()
        b'HW'
    """
    key, run = read.choice("key", key, ("source_info", "layout")), current()
    x = data if isinstance(data, Lazy) else operand(data)
    texts = [x.layout] * run.size if key == "layout" else x.names or [""] * run.size
    encoded = list(map(os.fsencode, texts))
    shapes = np.array(list(map(len, encoded)), np.int64).reshape(-1, 1)
    joined = np.frombuffer(bytearray().join(encoded), np.uint8)
    return Lazy.of(Batch._packed(joined, UINT8, shapes), own=True)


@operator(data=0)
def peek_image_shape(
    data: Data,
    /,
    *,
    image_type: str = "rgb",
    dtype: DTypeLike = "int64",
    adjust_orientation: bool = True,
) -> Data:
    """Give the height, width and channels that `decoders.image` would, from an image's header.

    Args:
        data: The file's contents, as a one-dimensional uint8 array. An eager call also takes
            `bytes`.
        image_type: The decoder's `output_type`, which decides the number of channels.
        dtype: The output's dtype, an integer or a float of 32 or 64 bits.
        adjust_orientation: Whether to apply the EXIF orientation.

    Examples:
        >>> peek_image_shape(b"P5 640 480 255 ", image_type="any_data")
        array([480, 640,   1])
    """
    bands = _BANDS[read.choice("image_type", image_type, list(_BANDS))]
    wanted = read.dtype_of("int64" if dtype is None else dtype)
    if wanted is None or wanted.itemsize < 4:
        raise DTypeError(f"{wanted} cannot hold every size; choose a dtype of 32 or 64 bits")
    orient = read.switch("adjust_orientation", adjust_orientation)
    options = shared_options("rgb" if bands else "unchanged", orient)
    contents, names = encoded_files(data)
    found = current().each(
        lambda i: decoded_shape(contents[i].tobytes(), options, names[i]), brief=True
    )
    shapes = np.array(found, wanted.numpy).reshape(-1, 3)
    if bands:
        shapes[:, 2] = bands
    return Lazy.of(Batch(shapes), own=True)
