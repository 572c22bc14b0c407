"""Sources that are fed encoded data."""

from ogive.fn._video_input import video_input as video

__all__ = ["video"]
