"""Preprocessing operators, with DALI's names, arguments and results.

An operator can be called in two ways. Given an array, which is one sample, or a `Batch`, it runs
immediately and returns the same kind of object. Given another operator's output inside a
`pipeline_def`, it adds a node to a graph, whose operators are fused when the pipeline runs.

An argument of type `PerSample` is either a constant or has one value per sample, given as a `Batch`
or as an operator's output. A layout names a sample's axes by letters: H, W and D are height, width
and depth, C is channels, F is frames, t is time and f is frequency.
"""

from ogive.fn import (
    auto_aug,
    decoders,
    experimental,
    io,
    math,
    noise,
    random,
    readers,
    reductions,
    segmentation,
    transforms,
)
from ogive.fn._audio_resample import audio_resample
from ogive.fn._box_crop import random_bbox_crop
from ogive.fn._box_encoder import box_encoder
from ogive.fn._boxes import bb_flip, bbox_paste, bbox_rotate
from ogive.fn._camera import clahe, debayer, jpeg_compression_distortion
from ogive.fn._color import (
    brightness,
    brightness_contrast,
    color_twist,
    contrast,
    hsv,
    hue,
    saturation,
)
from ogive.fn._color_spaces import color_space_conversion
from ogive.fn._conditionals import where
from ogive.fn._constants import constant, full, full_like, ones, ones_like, zeros, zeros_like
from ogive.fn._conversion import cast_like, copy, one_hot
from ogive.fn._convolution import filter, gaussian_blur, laplacian
from ogive.fn._coordinates import coord_transform
from ogive.fn._crop import crop, crop_mirror_normalize
from ogive.fn._displacement import sphere, water
from ogive.fn._distributions import batch_permutation
from ogive.fn._elementwise import cast, lookup_table
from ogive.fn._equalize import equalize
from ogive.fn._external import external_source
from ogive.fn._filters import mel_filter_bank, mfcc
from ogive.fn._front_ends import kaldi_fbank, whisper_log_mel
from ogive.fn._grid_mask import grid_mask
from ogive.fn._indexing import newaxis
from ogive.fn._joining import cat, stack
from ogive.fn._normalize import normalize
from ogive.fn._orientation import coord_flip, flip, transpose
from ogive.fn._paste import multi_paste, paste
from ogive.fn._properties import get_property, peek_image_shape
from ogive.fn._python import python_function
from ogive.fn._random_crop import random_crop_generator, random_resized_crop
from ogive.fn._rearranging import element_extract, permute_batch, sequence_rearrange
from ogive.fn._regions import erase, pad
from ogive.fn._resize import resize, resize_crop_mirror, tensor_resize
from ogive.fn._roi_crop import roi_random_crop
from ogive.fn._shapes import expand_dims, per_frame, reinterpret, reshape, shapes, squeeze
from ogive.fn._signal import preemphasis_filter, to_decibels
from ogive.fn._silence import nonsilent_region
from ogive.fn._slice import slice
from ogive.fn._spectrum import power_spectrum, spectrogram
from ogive.fn._warp import rotate, warp_affine

__all__ = [
    "audio_resample",
    "auto_aug",
    "batch_permutation",
    "bb_flip",
    "bbox_paste",
    "bbox_rotate",
    "box_encoder",
    "brightness",
    "brightness_contrast",
    "cast",
    "cast_like",
    "cat",
    "clahe",
    "color_space_conversion",
    "color_twist",
    "constant",
    "contrast",
    "coord_flip",
    "coord_transform",
    "copy",
    "crop",
    "crop_mirror_normalize",
    "debayer",
    "decoders",
    "element_extract",
    "equalize",
    "erase",
    "expand_dims",
    "experimental",
    "external_source",
    "filter",
    "flip",
    "full",
    "full_like",
    "gaussian_blur",
    "get_property",
    "grid_mask",
    "hsv",
    "hue",
    "io",
    "jpeg_compression_distortion",
    "kaldi_fbank",
    "laplacian",
    "lookup_table",
    "math",
    "mel_filter_bank",
    "mfcc",
    "multi_paste",
    "newaxis",
    "noise",
    "nonsilent_region",
    "normalize",
    "one_hot",
    "ones",
    "ones_like",
    "pad",
    "paste",
    "peek_image_shape",
    "per_frame",
    "permute_batch",
    "power_spectrum",
    "preemphasis_filter",
    "python_function",
    "random",
    "random_bbox_crop",
    "random_crop_generator",
    "random_resized_crop",
    "readers",
    "reductions",
    "reinterpret",
    "reshape",
    "resize",
    "resize_crop_mirror",
    "roi_random_crop",
    "rotate",
    "saturation",
    "segmentation",
    "sequence_rearrange",
    "shapes",
    "slice",
    "spectrogram",
    "sphere",
    "squeeze",
    "stack",
    "tensor_resize",
    "to_decibels",
    "transforms",
    "transpose",
    "warp_affine",
    "water",
    "where",
    "whisper_log_mel",
    "zeros",
    "zeros_like",
]
