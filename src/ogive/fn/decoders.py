"""Decoders, which turn the bytes of a file into an image or audio."""

from ogive.fn._audio_decoder import audio
from ogive.fn._image_decoder import image

__all__ = ["audio", "image"]
