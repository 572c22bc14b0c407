"""Preprocessing operators, with DALI's names, arguments and results.

An operator can be called in two ways. Given an array, which is one sample, or a `Batch`, it runs
immediately and returns the same kind of object. Given another operator's output inside a
`pipeline_def`, it adds a node to a graph, whose operators are fused when the pipeline runs.

An argument of type `PerSample` is either a constant or has one value per sample, given as a `Batch`
or as an operator's output. A layout names a sample's axes by letters: H, W and D are height, width
and depth, C is channels, F is frames, t is time and f is frequency.
"""

from ogive.fn import decoders, math, random, readers
from ogive.fn._audio_resample import audio_resample
from ogive.fn._color import (
    brightness,
    brightness_contrast,
    color_twist,
    contrast,
    hsv,
    hue,
    saturation,
)
from ogive.fn._crop import crop, crop_mirror_normalize
from ogive.fn._elementwise import cast, lookup_table
from ogive.fn._external import external_source
from ogive.fn._filters import mel_filter_bank, mfcc
from ogive.fn._normalize import normalize
from ogive.fn._orientation import coord_flip, flip, transpose
from ogive.fn._python import python_function
from ogive.fn._random_crop import random_resized_crop
from ogive.fn._regions import erase, pad
from ogive.fn._resize import resize
from ogive.fn._signal import preemphasis_filter, to_decibels
from ogive.fn._slice import slice
from ogive.fn._spectrum import power_spectrum, spectrogram

__all__ = [
    "audio_resample",
    "brightness",
    "brightness_contrast",
    "cast",
    "color_twist",
    "contrast",
    "coord_flip",
    "crop",
    "crop_mirror_normalize",
    "decoders",
    "erase",
    "external_source",
    "flip",
    "hsv",
    "hue",
    "lookup_table",
    "math",
    "mel_filter_bank",
    "mfcc",
    "normalize",
    "pad",
    "power_spectrum",
    "preemphasis_filter",
    "python_function",
    "random",
    "random_resized_crop",
    "readers",
    "resize",
    "saturation",
    "slice",
    "spectrogram",
    "to_decibels",
    "transpose",
]
