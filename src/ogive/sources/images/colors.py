"""Conversions between colour spaces. Each takes HWC, ignores alpha and keeps the dtype."""

import numpy as np

from ogive.core.boxes import boxes
from ogive.core.dtypes import Array

LUMA = (19595, 38470, 7471)  # ITU-R BT.601 weights, times 2**16.
_STEP = 1 << 15  # Pixels converted at a time, so that the wide temporaries stay in cache.
_D50 = np.array([0.96422, 1, 0.82521])
# From XYZ under D50 to linear sRGB, with Bradford's adaptation, as in sRGB's ICC profile.
_XYZ_TO_RGB = np.array(
    [
        [3.1338561, -1.6168667, -0.4906146],
        [-0.9787684, 1.9161415, 0.0334540],
        [0.0719453, -0.2289914, 1.4052427],
    ]
)


def copy_pixels(out: Array, values: Array) -> None:
    """Fill the channels of `out` from the first ones of `values`, or all of them from its grey."""
    count = out.shape[2]
    if count > 4 or (values.shape[2] == count and values.flags.c_contiguous):
        out[...] = values
    else:  # An assignment would make a loop of each pixel's few values, which is far slower.
        channels = values[..., : count if values.shape[2] >= count else 1].transpose(2, 0, 1)
        np.positive(channels, out=out.transpose(2, 0, 1), order="C")


def cmyk_to_rgb(cmyk: Array, full_scale: int) -> Array:
    rgb = np.empty((*cmyk.shape[:2], 3), cmyk.dtype)
    for box in boxes(cmyk.shape[:2], _STEP):
        paper = full_scale - cmyk[box].astype(np.uint32)
        rgb[box] = (paper[..., :3] * paper[..., 3:4] + full_scale // 2) // full_scale
    return rgb


def rgb_to_gray(rgb: Array) -> Array:
    narrow = rgb.dtype.kind == "u" and rgb.itemsize <= 2
    gray = np.empty(rgb.shape[:2], rgb.dtype)
    for box in boxes(gray.shape, _STEP):
        pixels = rgb[box]
        if narrow:
            terms = [pixels[..., i] * np.uint32(weight) for i, weight in enumerate(LUMA)]
            gray[box] = terms[0] + terms[1] + terms[2] + (1 << 15) >> 16
        else:
            with np.errstate(invalid="ignore"):
                luma = pixels[..., :3] @ (np.array(LUMA) / 2**16)
                gray[box] = luma if rgb.dtype.kind == "f" else np.rint(luma)
    return gray[..., None]


def lab_to_rgb(lab: Array, icc: bool) -> Array:
    """Return sRGB for L*a*b* of 8 or 16 bits. TIFF's a* and b* are signed; ICC's are offset."""
    rgb, full_scale = np.empty((*lab.shape[:2], 3), lab.dtype), np.iinfo(lab.dtype).max
    unit = (full_scale + 1) // 256
    for box in boxes(lab.shape[:2], _STEP):
        pixels = lab[box]
        lightness = pixels[..., :1] * (100 / (255 * unit if icc else full_scale))
        chroma = pixels[..., 1:3] / unit
        chroma = chroma - 128 if icc else (chroma + 128) % 256 - 128
        root = (lightness + 16) / 116 + chroma @ np.array([[1 / 500, 0, 0], [0, 0, -1 / 200]])
        xyz = np.where(root > 6 / 29, root * root * root, (root - 4 / 29) * (108 / 841)) * _D50
        linear = np.clip(xyz @ _XYZ_TO_RGB.T, 0, 1)
        curved = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        rgb[box] = np.rint(curved * full_scale)
    return rgb


def divided_by_alpha(values: Array, full_scale: int) -> Array:
    """Undo premultiplication by the last channel. Pixels whose alpha is 0 become 0."""
    colors = np.empty_like(values[..., :-1])
    for box in boxes(values.shape[:2], _STEP):
        pixels = values[box].astype(np.float64)
        alpha = np.where(pixels[..., -1:] > 0, pixels[..., -1:], np.inf)
        colors[box] = np.minimum(pixels[..., :-1] * full_scale / alpha, full_scale)
    return colors
