"""A plugin through which pydicom decodes grey JPEG, JPEG-LS and JPEG 2000 with imagecodecs.

imagecodecs releases Python's lock, and knows lossless and 12-bit JPEG, which Pillow does not. The
plugin is added only to decoders of ogive's own, so pydicom behaves as before for other callers.
"""

from functools import cache
from importlib.util import find_spec
from typing import Any

from pydicom import uid
from pydicom.pixels.decoders.base import Decoder

_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}


@cache
def decoder_for(syntax: str) -> Any:
    """Return a pydicom decoder that uses the plugin, or None if it cannot serve."""
    if not is_available(syntax):
        return None
    decoder = Decoder(uid.UID(syntax))
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    return syntax in _CODECS and find_spec("imagecodecs") is not None


def decode_frame(data: bytes, runner: Any) -> bytes:
    import imagecodecs

    values = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(data)
    if (
        values.shape != (runner.rows, runner.columns)
        or values.itemsize > runner.pixel_dtype.itemsize
    ):
        raise ValueError("a frame has another size or depth than the header says")
    if runner.transfer_syntax not in uid.JPEG2000TransferSyntaxes:
        # These streams are unsigned, so the sign is the highest of the bits that are stored.
        runner.set_option("apply_jls_sign_correction", False)
        runner.set_option("correct_unused_bits", True)
    return bytes(values.astype(runner.pixel_dtype, copy=False).data)
