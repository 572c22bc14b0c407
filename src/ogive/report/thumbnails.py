"""Small pictures of images and rasters, to be embedded in the page."""

import base64
import io

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.sources.sample import Sample, Slab

_SIDE = 128
_FINE = 4 * _SIDE
"""Pixels are picked on a finer grid and then averaged, which hides most aliasing."""
_MOST_BYTES = 64 << 20
_SLAB_BYTES = 1 << 20


def data_uri(sample: Sample, band: int | None) -> str | None:
    """Return a PNG of one band, or of the colours if `band` is None. A large file gets none."""
    from PIL import Image

    if sample.nbytes > _MOST_BYTES:
        return None
    try:
        pixels = _picked(sample, band)
    except BadFileError:  # It has changed since it was measured.
        return None
    if pixels is None or not (known := np.isfinite(pixels).all(2)).any():
        return None
    colors = np.rint(255 * np.clip(np.nan_to_num(pixels), 0, 1)).astype(np.uint8)
    picture = Image.fromarray(np.dstack([colors, np.uint8(255) * known]))
    picture.thumbnail((_SIDE, _SIDE))
    picture.save(stream := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(stream.getvalue()).decode()}"


def _picked(sample: Sample, band: int | None) -> Array | None:
    """Return a subsampled image, from 0 for black to 1 for white, with NaN where it is missing."""
    grid, is_uint8 = None, False
    for slab in (slab for part in sample.parts(_SLAB_BYTES) for slab in part.read()):
        height, width, depth = slab.shape
        step = max(1, -(-max(height, width) // _FINE))
        bands = range(3) if band is None and depth >= 3 else [min(band or 0, depth - 1)]
        if grid is None:
            grid = np.full((-(-height // step), -(-width // step), len(bands)), np.nan)
            is_uint8 = slab.full_scale == 255
        top, left = (-(-at // step) for at in slab.origin[:2])
        for layer, own in enumerate(x - slab.origin[2] for x in bands):
            if 0 <= own < slab.values.shape[2]:
                plane = _plane(slab, step, own)
                grid[top : top + plane.shape[0], left : left + plane.shape[1], layer] = plane
    if grid is None or not (finite := grid[np.isfinite(grid)]).size:
        return None
    # Deeper data seldom fills its dtype's range.
    low, high = (0, 255) if is_uint8 else np.quantile(finite / 2, [0.01, 0.99]) * 2
    with np.errstate(all="ignore"):
        scaled: Array = (grid / 2 - low / 2) / (high / 2 - low / 2 or 1)
        return scaled


def _plane(slab: Slab, step: int, band: int) -> Array:
    down, across = (slice(-start % step, None, step) for start in slab.origin[:2])
    at = down, across, band
    values = dtypes.to_numpy(slab.values[at], slab.dtype)
    hidden = np.zeros(values.shape, bool) if slab.hidden is None else slab.hidden[at]
    if slab.nodata is not None:
        with np.errstate(over="ignore"):
            hidden = hidden | (values == slab.nodata)
    return np.where(hidden, np.nan, values)
