"""What the numbers of measured images mean: which channels they are, and on what scale."""

from collections.abc import Sequence

import numpy as np

from ogive.cli.measuring import Measured
from ogive.sources.images.reader import ImageSample
from ogive.sources.sample import Sample


def channel_names(measured: Measured) -> Sequence[str]:
    """Return a raster's descriptions of its bands, or else R, G and B for three channels."""
    if bands := _bands(measured.samples):
        return [name or str(i) for i, name in enumerate(bands)] if any(bands) else ()
    return "RGB" if measured.stats.count.shape == (3,) else ()


def normalize_line(measured: Measured) -> str | None:
    """Return torchvision's transform on the 0..1 scale, if that scale is known."""
    stats = measured.stats
    if stats.abs or not np.isfinite([stats.mean, stats.std]).all():
        return None
    if (scale := _full_scale(measured)) is None:
        return None
    mean, std = ([float(f"{x / scale:.4g}") for x in np.ravel(v)] for v in (stats.mean, stats.std))
    remark = "" if scale in (1, 255) else f"  # of pixels / {scale}"
    return f"Normalize(mean={mean}, std={std}){remark}"


def _full_scale(measured: Measured) -> int | None:
    """Return the measured value that stands for 1."""
    samples, stats = measured
    if stats.unit:  # It leaves floats as they are.
        return 1 if stats.min.min() >= 0 and stats.max.max() <= 1 else None
    if not stats.dtype.startswith("uint"):
        return None
    if stats.dtype == "uint8" and _first_tiff(samples) is None:
        return 255
    # A wide raster holds a sensor's counts or a height, for which its dtype's range means nothing.
    if stats.dtype != "uint8" and _bands(samples):
        return None
    # Pooled images have one depth, so the smallest can tell it.
    parts = min(samples, key=lambda sample: sample.nbytes).parts(1 << 16)
    return next((slab.full_scale for part in parts for slab in part.read()), None)


def _first_tiff(samples: Sequence[Sample]) -> ImageSample | None:
    return next((x for x in samples if isinstance(x, ImageSample) and x.named_tiff()), None)


def _bands(samples: Sequence[Sample]) -> list[str] | None:
    """Return the descriptions of the first TIFF's bands, if it is a raster."""
    tiff = _first_tiff(samples)
    return None if tiff is None else tiff.band_names()
