"""Open decoders that are kept between batches, so that a clip goes on where the last one ended."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from av.video.reformatter import VideoReformatter

from ogive.core.dtypes import Array
from ogive.core.locks import fork_safe_lock
from ogive.sources.faults import changed, damaged
from ogive.sources.filesystem import stamp_of
from ogive.sources.video.decode import Stretch, frames_of, opened
from ogive.sources.video.index import VideoIndex
from ogive.sources.video.pixels import three_channels

_MOST_RECENT_PIXELS = 1 << 25
"""How many pixels of past frames a cursor keeps, at most."""


class Cursor:
    """A position in an open video. It decodes forwards, from a key frame up to the next."""

    def __init__(self, video: VideoIndex, overlap: int) -> None:
        """`overlap` is how many past frames to keep, for clips that share them."""
        self.video, self.closing = video, ExitStack()
        self._stream: Any = None
        self._converter = VideoReformatter()
        self._key, self.position = -1, 0
        self._frames: Iterator[Any] = iter(())
        most = _MOST_RECENT_PIXELS // (video.size[0] * video.size[1])
        self._recent: deque[Any] = deque(maxlen=max(1, min(overlap, most)))

    def reaches(self, key: int, frame: int) -> bool:
        """Whether it gets to `frame`, whose key frame is row `key`, without seeking."""
        return key == self._key and frame >= self.position - len(self._recent)

    def pixels(self, key: int, frame: int, ycbcr: bool) -> Array:
        """Return the pixels of `frame`, whose key frame is row `key` of the index."""
        video = self.video
        if not self.reaches(key, frame):
            self._seek(key)
        while self.position <= frame:
            decoded = next(self._frames)
            if video.seekable and decoded.pts != video.times[self.position]:
                raise damaged(f"frame {self.position:,} is stored, but cannot be decoded")
            self._recent.append(decoded)
            self.position += 1
        return three_channels(
            self._recent[frame - self.position], self._converter, video.size, ycbcr
        )

    def _seek(self, key: int) -> None:
        video = self.video
        if self._stream is None or not key:  # Only opening is sure to reach the very first packet.
            self.closing.close()
            with video.fs.open(video.path) as file:
                if stamp_of(video.fs, video.path, file) != video.stamp:
                    raise changed()
            self._stream = self.closing.enter_context(opened(video.fs, video.path, video.demuxer))
        first, packets, seek = video.keys[key].tolist()
        end = int(video.keys[key + 1, 0]) if key + 1 < len(video.keys) else len(video)
        start = int(video.times[first]) if key else None
        stop = int(video.times[end]) if end < len(video) else None
        stretch = Stretch(first, end - first, packets or None, start, stop, seek, video.headers)
        self._key, self.position, self._frames = key, first, frames_of(self._stream, stretch)
        self._recent.clear()


class Cursors:
    """The cursors that no thread is using. The least recently used ones are closed."""

    def __init__(self, overlap: int = 0) -> None:
        self._overlap, self._lock, self._process = overlap, fork_safe_lock(), os.getpid()
        self._idle: list[Cursor] = []

    @contextmanager
    def nearest(self, video: VideoIndex, key: int, frame: int, keep: int) -> Iterator[Cursor]:
        """Lend the cursor that gets to a frame soonest. Afterwards at most `keep` stay open."""
        with self._lock:
            if self._process != os.getpid():  # A forked child shares its parent's file positions.
                self._idle, self._process = [], os.getpid()
            own = [x for x in self._idle if x.video is video]
            ready = [x for x in own if x.reaches(key, frame)]
            # A cursor that is further on is left alone, since a later clip may need it there.
            behind = [x for x in own if x.position <= frame]
            cursor = max(ready or behind, key=lambda x: x.position, default=None)
            if not cursor and len(own) >= keep:
                cursor = own[0]
            if cursor:
                self._idle.remove(cursor)
        cursor = cursor or Cursor(video, self._overlap)
        try:
            yield cursor
        except BaseException:
            with cursor.closing:  # This also rewords FFmpeg's errors.
                raise
        with self._lock:
            self._idle.append(cursor)
            surplus, self._idle = self._idle[:-keep], self._idle[-keep:]
        for old in surplus:
            old.closing.close()
