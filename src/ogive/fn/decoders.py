"""From the bytes of a file to its values."""

from ogive.fn._audio_decoder import audio
from ogive.fn._image_decoder import image

__all__ = ["audio", "image"]
