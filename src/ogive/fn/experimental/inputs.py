"""Sources that are fed encoded data."""

from ogive.fn._video_decoder import video_input as video

__all__ = ["video"]
