"""The `decoders.image` operator."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ogive.core import checks, dtypes
from ogive.core.dtypes import UINT8, Array, DType
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._encoded import encoded_views
from ogive.fn._filling import filled
from ogive.fn._operands import white
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import current, refuse
from ogive.sources.images.colors import copy_pixels
from ogive.sources.images.decode import decode, decode_labels
from ogive.sources.images.deferred import Outline, decoder, outlines
from ogive.sources.images.picture import LUMA
from ogive.sources.options import INDEX, Options

_TYPES = ("rgb", "bgr", "gray", "ycbcr", "any_data", INDEX)
_TO_YCBCR = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]])
"""ITU-R BT.601, in its limited range, for RGB from 0 to 1."""


class _Decoded(NamedTuple):
    """An image that has no outline, and so is decoded before its batch is planned."""

    shape: tuple[int, ...]
    dtype: DType
    white: float
    pixels: Array


@cache
def shared_options(color: str, orient: bool) -> Options:
    """Return options that all batches share, so that each note about the files is logged once."""
    return Options(color, orient=orient)


@operator("decoders.image")
def image(
    data: Data,
    /,
    *,
    output_type: str = "rgb",
    dtype: DTypeLike = "uint8",
    min_size: int | None = None,
    adjust_orientation: bool = True,
    use_fast_idct: bool = False,
) -> Data:
    """Decode the bytes of an image file, with the same decoder as `og.open`.

    Args:
        data: The file's contents, as a one-dimensional uint8 array. An eager call also takes
            `bytes`.
        output_type: "rgb", "bgr", "gray" or "ycbcr" (BT.601, limited range), which drop an alpha
            channel, or "any_data", which keeps the file's channels. "index" gives the labels of a
            mask in one channel: its palette indices or grey values, exactly as they are stored.
        dtype: The output's dtype. Unlike in other operators, pixels are rescaled: white becomes the
            dtype's largest value, or 1 for floats. Labels are not, and the dtype must hold them.
        min_size: Lets a JPEG be decoded at a half, a quarter or an eighth of its size, which is
            faster, as long as its shorter side keeps this many pixels. No image is enlarged, and
            other formats keep their size.
        adjust_orientation: Whether to apply the EXIF orientation.
        use_fast_idct: Accepted for compatibility with DALI. It has no effect.

    Returns:
        The image, with layout HWC.

    Examples:
        >>> from io import BytesIO
        >>> from PIL import Image
        >>> Image.new("RGB", (1600, 1200)).save(file := BytesIO(), "JPEG")
        >>> image(file.getvalue(), min_size=256).shape
        (300, 400, 3)
    """
    kind, wanted = read.choice("output_type", output_type, _TYPES), read.dtype_of(dtype) or UINT8
    if wanted.kind == "b" and kind != INDEX:
        raise DTypeError("pixels cannot be bool; decode them, then compare")
    read.switch("use_fast_idct", use_fast_idct)
    min_size = None if min_size is None else checks.whole("min_size", min_size, 1)
    if min_size and kind == INDEX:
        raise ArgumentError(
            'min_size would blend labels; leave it out, and resize with interp_type="nn"'
        )
    color = {"any_data": "unchanged", INDEX: INDEX}.get(kind, "rgb")
    options = shared_options(color, read.switch("adjust_orientation", adjust_orientation))
    run, (contents, names) = current(), encoded_views(data)
    if kind == INDEX:
        return _labels(contents, names, options, wanted)

    def load(i: int) -> Outline | _Decoded:
        if outline := known[i]:
            return outline
        slab = decode(contents[i].tobytes(), options, names[i], min_size)
        shape = (*slab.shape[:2], 3) if color == "rgb" and slab.shape[2] == 1 else slab.shape
        values = dtypes.to_numpy(slab.values, slab.dtype)
        return _Decoded(
            shape, dtypes.of(values.dtype), slab.full_scale or white(slab.dtype), values
        )

    known = outlines(contents, options, min_size)
    images: list[Any] = known if (deferred := all(known)) else run.each(load, brief=True)
    shapes = np.fromiter(chain.from_iterable([x.shape for x in images]), np.int64).reshape(-1, 3)
    refuse(
        (shapes[:, 2] != 3) & (color == "rgb"),
        lambda i: f'it has {shapes[i, 2]} bands, not colours; pass output_type="any_data"',
        DataError,
    )
    stored = dtypes.of(np.result_type(np.uint8, *{x.dtype.numpy for x in images}))

    decode_into = decoder(contents, known, options, names)

    def decode_or_copy(i: int, pixels: Array) -> None:
        if known[i]:
            decode_into(i, pixels)
        else:
            copy_pixels(pixels, images[i].pixels)

    fill = decode_into if deferred else decode_or_copy
    x = Lazy.of(filled("decode", stored, shapes, fill, 8 * shapes.prod(axis=1)), "HWC")
    x = x.placed(run.place)
    x = _in_colors(x, kind, np.array([x.white for x in images], np.float64), wanted)
    return x._replace(info=x.info._replace(scale=white(wanted), decoded=True))


def _labels(
    contents: list[memoryview], names: Sequence[str], options: Options, wanted: DType
) -> Lazy:
    """Decode masks. They are decoded at once, since only their values show whether they fit."""
    run = current()

    def load(i: int) -> Array:
        slab = decode_labels(contents[i].tobytes(), options, names[i])
        stored = dtypes.to_numpy(slab.values, slab.dtype)
        if stored.shape[2] != 1:
            raise DataError(
                f"{run.sample(i)}: it has {stored.shape[2]} bands, where labels have one; "
                'pass output_type="any_data"'
            )
        with np.errstate(all="ignore"):
            labels = stored.astype(wanted.numpy, copy=False)
        if labels is not stored and not np.array_equal(labels, stored, equal_nan=True):
            lost = stored[labels != stored].max()
            raise DataError(
                f"{run.sample(i)}: {wanted} cannot hold its label {lost}; "
                f'pass dtype="{stored.dtype.name}"'
            )
        return labels

    masks = run.each(load, brief=True)
    shapes = np.array([mask.shape for mask in masks], np.int64).reshape(-1, 3)
    sizes = shapes.prod(axis=1)
    stage = filled("decode", wanted, shapes, lambda i, out: np.copyto(out, masks[i]), sizes)
    return Lazy.of(stage, "HWC").placed(run.place)


def _in_colors(x: Lazy, kind: str, whites: Array, wanted: DType) -> Lazy:
    if kind == "bgr":
        x = views.flipped(x, np.broadcast_to([False, False, True], x.shapes.shape))
    if kind in ("rgb", "bgr", "any_data") and x.dtype is wanted and (whites == white(wanted)).all():
        return x
    work = max(dtypes.work(x.dtype), dtypes.work(wanted), key=lambda dtype: dtype.itemsize)
    x = x._replace(term=cast(x.term, work))
    if kind == "gray":
        shapes, term = x.shapes * [1, 1, 0] + [0, 0, 1], scalar(0, work)
        for i, weight in enumerate(LUMA):
            channel = views.window(x, np.broadcast_to([0, 0, i], shapes.shape), shapes)
            term = apply("fma", channel.term, scalar(weight / 2**16, work), term)
        x = x._replace(term=term, shapes=shapes)
    x = x._replace(term=apply("truediv", x.term, scalar(whites / white(wanted), work)))
    if kind == "ycbcr":
        x = pointwise.mixed(x, 2, _TO_YCBCR[None] / 255, np.zeros(1))
        offsets = np.array([[16, 128, 128]]) * (white(wanted) / 255)
        x = x._replace(term=apply("add", x.term, pointwise.along(x, 2, offsets, work)))
    return x._replace(term=cast(x.term, wanted))
