"""Reading the stored values of one frame of a DICOM file."""

import io
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import get_decoder

from ogive.core.dtypes import Array
from ogive.core.errors import MissingExtraError
from ogive.sources.dicom import plugin
from ogive.sources.dicom.headers import Pixels
from ogive.sources.faults import FormatError, unexplained, unsupported
from ogive.sources.filesystem import Stream
from ogive.sources.ranges import Range
from ogive.sources.raw import fill

PLAIN = uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian
_PACKAGES = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "pylibjpeg pylibjpeg-libjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg pylibjpeg-openjpeg"),
}
"""What gives pydicom a decoder for every variant of each compression."""


def decoded(stream: Stream, pixels: Pixels, number: int) -> Array:
    """Return a frame as a new array of rows, columns and any colours, which are RGB."""
    options = pixels.options
    if pixels.syntax in PLAIN and options["samples_per_pixel"] == 1 < options["bits_allocated"]:
        return _plain(stream, pixels, number)
    decoder, source = _decoder(pixels), stream
    if pixels.syntax == uid.DeflatedExplicitVRLittleEndian:
        stream.seek(0)
        source = io.BytesIO(pydicom.dcmread(io.BytesIO(stream.read())).PixelData)
    else:
        stream.seek(pixels.offset)
    try:
        values: Array = decoder.as_array(source, index=number, as_rgb=True, **options)[0]
    except RuntimeError as error:  # Every decoder that is installed has failed.
        advice = ""
        if pixels.syntax in _PACKAGES and decoder.available_plugins == ("pillow",):
            advice = f"; `pip install {_PACKAGES[pixels.syntax]}` adds a decoder for more variants"
        raise FormatError(unexplained(str(error), "its pixels").reason + advice) from error
    return values


def span(pixels: Pixels, number: int) -> Range:
    """Return the bytes of a file that hold a frame. The range is empty if they are not known."""
    options = pixels.options
    if options["number_of_frames"] == 1:
        return pixels.offset, pixels.stamp[0]
    if pixels.syntax not in PLAIN:
        return 0, 0
    count = options["rows"] * options["columns"] * options["samples_per_pixel"]
    nbytes = count * options["bits_allocated"] // 8
    return pixels.offset + number * nbytes, pixels.offset + (number + 1) * nbytes


def _plain(stream: Stream, pixels: Pixels, number: int) -> Array:
    """Read uncompressed grey values straight into an array, without holding Python's lock."""
    options = pixels.options
    values = np.empty((options["rows"], options["columns"]), pixels.stored.newbyteorder("<"))
    stream.seek(pixels.offset + number * values.nbytes)
    fill(stream, values.reshape(-1).view(np.uint8))
    # The unused high bits may hold anything, such as an overlay.
    if (unused := options["bits_allocated"] - options["bits_stored"]) and values.dtype.kind != "f":
        values <<= unused
        values >>= unused
    return values


def _decoder(pixels: Pixels) -> Any:
    syntax = uid.UID(pixels.syntax)
    is_grey = pixels.options["samples_per_pixel"] == 1
    if is_grey and (faster := plugin.decoder_for(syntax)):
        return faster
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise unsupported(f"the transfer syntax {syntax.name}", "save it uncompressed") from None
    if not decoder.is_available:
        raise MissingExtraError(
            f"reading {pixels.path} needs a decoder for {syntax.name}: run "
            f"`pip install {_PACKAGES[syntax]}`"
        )
    return decoder
