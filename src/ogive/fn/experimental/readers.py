"""The readers that DALI lists as experimental."""

from ogive.fn._fits_reader import fits
from ogive.fn._video_reader import experimental_video as video

__all__ = ["fits", "video"]
