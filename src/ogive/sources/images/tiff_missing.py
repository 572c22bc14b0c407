"""Missing values in a TIFF: nodata for each band, mask pages and alpha bands."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.images.gdal import holds, nodata_range
from ogive.sources.images.picture import Picture
from ogive.sources.images.tiff_grid import Grid
from ogive.sources.images.tiff_photometric import Photometric


def mark_missing(picture: Picture, photometric: Photometric, mask: Grid | None) -> Picture:
    """Return `picture` with its missing values marked, by one `nodata` value and by `hidden`."""
    values, (top, left, first) = picture.values, picture.origin
    height, width, bands = values.shape
    own = photometric.records.nodata[first : first + bands]
    shared = own.count(own[0]) == len(own)
    hidden = None if shared else _equal(values, own)
    gone: list[Array] = []
    if shared and (near := _nearly(values, own[0])) is not None:
        gone.append(near)
    elif not shared and hidden is not None:
        for band, value in enumerate(own):
            if (near := _nearly(values[..., band], value)) is not None:
                hidden[..., band] |= near
    if mask is not None:
        gone.append(mask.window(top, left, height, width, range(first, first + bands)) == 0)
    if photometric.records.blank:
        alike = _equal(values, photometric.records.blank)
        gone.append(np.logical_and.reduce(np.moveaxis(alike, 2, 0).copy())[..., None])
    for flags in gone:
        if flags.any():
            flags = flags if picture.model != "bands" else _spread(flags, values, bands)
            hidden = flags if hidden is None else hidden | flags
    if photometric.alpha and mask is None and (clear := values[..., -1:] == 0).any():
        hidden = _spread(clear, values, bands - 1)
    return replace(picture, nodata=own[0] if shared else None, hidden=hidden)


def _equal(values: Array, nodata: Sequence[float | None]) -> Array:
    """Compare each band with its own value."""
    hidden = np.zeros_like(values, bool)
    for band, value in enumerate(nodata):
        if value != value and values.dtype.kind == "f":
            hidden[..., band] = np.isnan(values[..., band])
        elif holds(values.dtype, value):
            hidden[..., band] = values[..., band] == values.dtype.type(value)
    return hidden


def _nearly(values: Array, nodata: float | None) -> Array | None:
    """Flag the floats that GDAL takes for `nodata` although they differ from it, if any."""
    if (limits := nodata_range(values.dtype, nodata)) is None:
        return None
    near: Array = values >= limits[0]
    near &= values <= limits[1]
    return near if np.count_nonzero(near) > np.count_nonzero(values == nodata) else None


def _spread(flags: Array, values: Array, bands: int) -> Array:
    """Broadcast a per-pixel mask over the first `bands` bands, in the memory order of `values`."""
    hidden = np.zeros_like(values, bool)
    for band in range(bands):  # NumPy broadcasts slowly along so short an axis.
        hidden[..., band] = flags[..., band % flags.shape[2]]
    return hidden
