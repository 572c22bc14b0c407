"""Operators for what cameras do to images, which run on the host.

OpenCV converts to and from CIE Lab for `clahe`, and has the rarer algorithms of `debayer`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ogive.core.dtypes import UINT8, UINT16, Array, DType
from ogive.core.errors import ArgumentError, DataError, DTypeError, LayoutError, missing_extra
from ogive.core.ragged import sizes_of
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._filling import filled
from ogive.fn._frames import per_frame_arguments
from ogive.fn._operands import FRAMES, operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.clahe import equalize_tiles
from ogive.kernels.stages.demosaicing import plan_demosaic
from ogive.kernels.stages.jpeg import distort_image

_MOST_TILES = 1024
_LONGEST_CLAHE = 1 << 30
_COST = 16
"""About how many bytes could be copied in the time that these operators take for one value."""
_BAYER_TILES = ("BG", "GB", "GR", "RG")
"""OpenCV's name for each position of the blue sensor, row by row."""
_DEMOSAICS = {"edgeaware_ocv": "RGB_EA", "vng_ocv": "RGB_VNG", "gray_ocv": "GRAY"}


@operator()
def clahe(
    data: Data, /, *, tiles_x: int, tiles_y: int, clip_limit: float, luma_only: bool = True
) -> Data:
    """Equalise the histogram of each tile of a uint8 image, with a limit on the contrast.

    This is contrast-limited adaptive histogram equalisation, with OpenCV's results. It needs the
    extra `opencv`.

    Args:
        data: A grey or RGB image, or a sequence of them, with the channels last.
        tiles_x: The number of tiles across the image, from 1 to 1024.
        tiles_y: The number of tiles down the image.
        clip_limit: The greatest count in a tile's histogram, as a multiple of the mean count. 0 or
            less means no limit.
        luma_only: Whether to equalise the lightness of an RGB image, in the space CIE Lab, rather
            than each channel.

    Examples:
        >>> clahe(np.uint8([[100, 101, 102, 103]]), tiles_x=1, tiles_y=1, clip_limit=0)
        array([[ 64, 128, 191, 255]], dtype=uint8)
    """
    across, down = _tile_count("tiles_x", tiles_x), _tile_count("tiles_y", tiles_y)
    limit = read.number("clip_limit", clip_limit)
    equalized = partial(equalize_tiles, down=down, across=across, limit=limit)
    in_lab, cv2 = read.switch("luma_only", luma_only), _opencv()
    x = _images(data, [UINT8], [1, 3])
    refuse(
        x.shapes > _LONGEST_CLAHE,
        lambda i: f"shape {x.shape(i)} has a side past {_LONGEST_CLAHE:,}; crop or resize it",
        DataError,
    )

    def equalise(_: int, pixels: Array, out: Array) -> None:
        if pixels.shape[2:] != (3,):
            equalized(pixels, out)
        elif in_lab:
            lightness = cv2.extractChannel(cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab, out), 0)
            cv2.insertChannel(equalized(lightness, np.empty_like(lightness)), out, 0)
            cv2.cvtColor(out, cv2.COLOR_Lab2RGB, out)
        else:
            cv2.merge([equalized(plane, np.empty_like(plane)) for plane in cv2.split(pixels)], out)

    return _each_image(x, equalise, x.shapes, x.layout)


def _tile_count(name: str, value: Any) -> int:
    if not 1 <= (count := int(read.number(name, value))) <= _MOST_TILES:
        raise ArgumentError(f"{name} must be from 1 to {_MOST_TILES}, not {value}")
    return count


@operator()
@per_frame_arguments("blue_position")
def debayer(data: Data, /, *, blue_position: PerSample, algorithm: str = "bilinear_ocv") -> Data:
    """Interpolate the raw image of a sensor with a Bayer filter to RGB.

    The results are OpenCV's. Each algorithm but the default needs the extra `opencv`.

    Args:
        data: A uint8 or uint16 image with one channel, or a sequence of them. Its height and width
            must be even, and at least 4.
        blue_position: The row and column, each 0 or 1, of the blue sensor in the 2x2 tile that
            starts at the image's second row and column. So (0, 0) means that the top left pixel is
            red. It may vary by frame.
        algorithm: "bilinear_ocv", "edgeaware_ocv", "vng_ocv" (variable number of gradients, for
            uint8 only), or "gray_ocv", which gives one grey channel.

    Examples:
        >>> raw = np.tile(np.uint8([[200, 100], [100, 50]]), (2, 2))
        >>> debayer(raw, blue_position=[0, 0])[1, 1]
        array([200, 100,  50], dtype=uint8)
    """
    algorithm = read.choice("algorithm", algorithm, ["bilinear_ocv", *_DEMOSAICS])
    places = read.rows("blue_position", blue_position, [1, 2]) * np.ones(2, np.int64)
    refuse(
        (places != 0) & (places != 1),
        lambda i: f"blue_position must hold only 0 and 1, not {read.shown(places[i])}",
    )
    x = _images(data, [UINT8] if algorithm == "vng_ocv" else [UINT8, UINT16], [1])
    sides = x.shapes[:, : x.layout.index("W") + 1]
    refuse(
        (sides[:, -2:] % 2 != 0) | (sides[:, -2:] == 2),
        lambda i: f"shape {x.shape(i)} needs an even height and width from 4 on; crop or pad it",
        DataError,
    )
    shapes = np.full((len(sides), sides.shape[1] + 1), 1 if algorithm == "gray_ocv" else 3)
    shapes[:, :-1], layout = sides, x.layout.removesuffix("C") + "C"
    if algorithm == "bilinear_ocv":
        source, fused = x.read(dense_from=x.layout.index("W"))

        def plan(_: StageKernels, offsets: Array, __: bool) -> Any:
            return plan_demosaic(source, sides, places, offsets)

        stage = Stage("demosaic", x.dtype, shapes, plan, (*fused, current().operator))
        return Lazy.of(stage, layout)._replace(info=x.info)
    cv2 = _opencv()
    codes = [getattr(cv2, f"COLOR_Bayer{tile}2{_DEMOSAICS[algorithm]}") for tile in _BAYER_TILES]
    chosen = [codes[int(2 * row + column)] for row, column in places.tolist()]

    def demosaic(sample: int, raw: Array, out: Array) -> None:
        cv2.cvtColor(raw, chosen[sample % len(chosen)], out)

    return _each_image(x, demosaic, shapes, layout)


@operator()
def jpeg_compression_distortion(data: Data, /, *, quality: PerSample = 50) -> Data:
    """Give an image the artefacts of JPEG, by compressing it and decompressing it again.

    The colour is kept at half the resolution (4:2:0). The results are libjpeg-turbo's.

    Args:
        data: A uint8 RGB image, or a sequence of them, with the channels last.
        quality: From 1, the worst, to 100. Other values are clamped to that range.

    Examples:
        >>> jpeg_compression_distortion(np.full((8, 8, 3), 100, np.uint8), quality=1)[0, 0]
        array([96, 96, 96], dtype=uint8)
    """
    qualities = read.each("quality", quality).clip(1, 100).astype(np.int64).tolist()
    x = _images(data, [UINT8], [3])

    def distort(sample: int, pixels: Array, out: Array) -> None:
        distort_image(pixels, out, qualities[sample % len(qualities)])

    return _each_image(x, distort, x.shapes, x.layout)


def _opencv() -> Any:
    try:
        import cv2
    except ImportError as error:
        raise missing_extra("this operator needs OpenCV", "opencv") from error
    return cv2


def _images(data: Data, allowed: list[DType], channels: list[int]) -> Lazy:
    """Return an input on the host, after checking its dtype, layout and number of channels."""
    x = operand(data, on_host=True)
    x = x._replace(layout=x.layout or FRAMES.get(x.ndim, ""))
    if x.dtype not in allowed:
        names = " or ".join(map(str, allowed))
        raise DTypeError(f"the input must be {names}, not {x.dtype}; cast it first")
    if x.layout not in ("HW", "HWC", "FHW", "FHWC"):
        found = f"layout {x.layout!r}" if x.layout else f"{x.ndim} axes"
        raise LayoutError(f"the input has {found}, but must be HWC or FHWC; transpose it first")
    counts = x.shapes[:, -1] if "C" in x.layout else np.ones(len(x.shapes), np.int64)
    refuse(
        (counts[:, None] != channels).all(axis=1),
        lambda i: (
            f"shape {x.shape(i)}, layout {x.layout}, has {counts[i]} channels, but must have "
            f"{' or '.join(map(str, channels))}; convert it, or name its axes"
        ),
        DataError,
    )
    return x


def _each_image(
    x: Lazy, compute: Callable[[int, Array, Array], None], shapes: Array, layout: str
) -> Lazy:
    """Call `compute(sample, image, out)` for each image or frame, with contiguous arrays."""
    samples, is_sequence = list(x.batch()), x.layout.startswith("F")

    def fill(index: int, out: Array) -> None:
        # OpenCV checks even the strides of axes of length 1, which this makes regular.
        pixels = samples[index].ravel().reshape(samples[index].shape)
        pixels = pixels if pixels.flags.aligned else pixels.copy()
        if out.size:
            for image, room in zip(pixels, out, strict=True) if is_sequence else [(pixels, out)]:
                compute(index, image, room)

    stage = filled("per image", x.dtype, shapes, fill, _COST * sizes_of(shapes))
    return Lazy.of(stage, layout)._replace(info=x.info)
