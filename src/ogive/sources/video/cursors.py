"""Open decoders that are kept between batches, so that a clip goes on where the last one ended."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from weakref import WeakValueDictionary

from ogive.core.dtypes import Array
from ogive.core.locks import fork_safe_lock
from ogive.sources.faults import changed, damaged
from ogive.sources.filesystem import stamp_of
from ogive.sources.video.channels import FrameWriter
from ogive.sources.video.decode import Stretch, frames_of, opened
from ogive.sources.video.index import VideoIndex

_MOST_RECENT_PIXELS = 1 << 25
"""How many pixels of past frames a cursor keeps, at most."""


class Cursor:
    """A position in an open video. It decodes forwards, from a key frame up to the next."""

    def __init__(self, video: VideoIndex, overlap: int) -> None:
        """`overlap` is how many past frames to keep, for clips that share them."""
        self.video, self.closing = video, ExitStack()
        self._stream: Any = None
        self._writer = FrameWriter()
        self._key, self.position = -1, 0
        self._frames: Iterator[Any] = iter(())
        most = _MOST_RECENT_PIXELS // (video.size[0] * video.size[1])
        self._recent: deque[Any] = deque(maxlen=max(1, min(overlap, most)))

    def reaches(self, key: int, frame: int) -> bool:
        """Whether it gets to `frame`, whose key frame is row `key`, without seeking."""
        return key == self._key and frame >= self.position - len(self._recent)

    def write(self, key: int, frame: int, ycbcr: bool, out: Array) -> None:
        """Write the pixels of `frame`, whose key frame is row `key` of the index."""
        video = self.video
        if not self.reaches(key, frame):
            self._seek(key)
        while self.position <= frame:
            decoded = next(self._frames)
            if video.seekable and decoded.pts != video.times[self.position]:
                raise damaged(f"frame {self.position:,} is stored, but cannot be decoded")
            self._recent.append(decoded)
            self.position += 1
        self._writer.write(self._recent[frame - self.position], ycbcr, out)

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
        self._turns: WeakValueDictionary[tuple[VideoIndex, int], Any] = WeakValueDictionary()

    @contextmanager
    def nearest(self, video: VideoIndex, key: int, frame: int, keep: int) -> Iterator[Cursor]:
        """Lend the cursor that gets to a frame soonest. Afterwards at most `keep` stay open."""
        with self._lock:
            turn = self._turns.setdefault((video, key), fork_safe_lock())
        # Batches may overlap in time. Going on after the other costs less than starting again.
        with turn:
            cursor = self._taken(video, key, frame, keep) or Cursor(video, self._overlap)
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

    def _taken(self, video: VideoIndex, key: int, frame: int, keep: int) -> Cursor | None:
        with self._lock:
            if self._process != os.getpid():  # A forked child shares its parent's file positions.
                self._idle, self._process = [], os.getpid()
            own = [x for x in self._idle if x.video is video]
            ready = [x for x in own if x.reaches(key, frame)]
            # A cursor that is further on is left alone, since a later clip may need it there.
            behind = [x for x in own if x.position <= frame]
            oldest = own[0] if len(own) >= keep else None
            if cursor := max(ready or behind, key=lambda x: x.position, default=oldest):
                self._idle.remove(cursor)
            return cursor
