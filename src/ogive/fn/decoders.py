"""Decoders, which turn the bytes of a file into an image or audio."""

from ogive.fn._audio_decoder import audio
from ogive.fn._image_decoder import image
from ogive.fn._numpy_reader import decode_numpy as numpy
from ogive.fn._video_decoder import video

__all__ = ["audio", "image", "numpy", "video"]
