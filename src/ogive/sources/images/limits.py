"""Limits on the size of a decoded image, which decoders check before they allocate."""

from ogive.sources.faults import FormatError, damaged, truncated

MAX_PIXELS = 1 << 29
MAX_BYTES = 1 << 32
LONGEST_SHARED_HEADER = 1 << 13
"""A longer header is not kept for other files. It most likely holds notes on one photograph."""


def check_size(height: int, width: int, pixel_bytes: int = 4) -> None:
    pixels = height * width
    if height <= 0 or width <= 0:
        raise damaged(f"its header gives the impossible size {width} x {height}")
    if pixels > MAX_PIXELS or pixels * pixel_bytes > MAX_BYTES:
        raise FormatError(
            f"{width:,} x {height:,} pixels are past the limit of {MAX_PIXELS:,} pixels or "
            f"{MAX_BYTES >> 30} GiB decoded at once; statistics of a tiled TIFF have no such limit"
        )


def check_length(height: int, width: int, least: int, nbytes: int) -> None:
    """Refuse a file of `nbytes` if its pixels would need `least` even at the best compression."""
    if nbytes < least:
        raise truncated(f"{nbytes:,} bytes cannot hold its {width:,} x {height:,} pixels")
