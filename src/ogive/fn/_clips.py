"""What the video operators share: choosing frames, padding clips, and decoding a batch of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core import pool
from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentError, BadFileError
from ogive.fn import _arguments as read
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run, check_growth
from ogive.graph.stage import allocated
from ogive.sources.faults import reading
from ogive.sources.video.index import VideoIndex

FILLED = -1
"""The number of a frame that has the fill value."""
_PAD_MODES = {
    **{name: name for name in ("none", "constant", "edge", "symmetric", "reflect")},
    "repeat": "edge",
    "reflect_1001": "symmetric",
    "reflect_101": "reflect",
}
_SPARE_CURSORS = 2
"""How many more videos than threads stay open between batches."""


class Clip(NamedTuple):
    video: VideoIndex
    frames: Array
    """The number of each frame in the video, or `FILLED`."""
    name: str


def pad_mode_of(value: Any) -> str:
    return _PAD_MODES[read.choice("pad_mode", value, list(_PAD_MODES))]


def fill_of(value: Any) -> Array:
    fill = read.constant("fill_value", value).ravel()
    if len(fill) not in (1, 3) or not np.isin(fill, np.arange(256)).all():
        raise ArgumentError(
            f"fill_value must be 1 or 3 whole numbers from 0 to 255, not {read.shown(fill)}"
        )
    return fill.astype(np.uint8)


def padded(frames: Array, end: int, mode: str) -> Array:
    """Return frame numbers in which those from `end` on are replaced, or dropped for "none"."""
    if mode == "none":
        return np.asarray(frames[frames < end])
    if mode == "constant":
        return np.where(frames < end, frames, FILLED)
    if mode == "edge" or end == 1:
        return np.asarray(np.minimum(frames, end - 1))
    repeats_ends = mode == "symmetric"
    period = 2 * end if repeats_ends else 2 * end - 2
    return np.asarray(np.minimum(frames % period, period - repeats_ends - frames % period))


def no_clips() -> Lazy:
    """Describe a batch of clips while a graph is built."""
    return Lazy.of(Batch(np.empty((0, 0, 0, 0, 3), np.uint8), "FHWC"))


def shapes_of(videos: Iterable[VideoIndex], lengths: Iterable[int]) -> Array:
    """Return the shapes of clips, and refuse any that is too large."""
    rows = [(length, *x.size[::-1], 3) for x, length in zip(videos, lengths, strict=True)]
    check_growth(shapes := np.array(rows, np.int64))
    return shapes


class ClipDecoder:
    """Decodes batches of clips, and keeps a few videos open from one batch to the next.

    A thread takes all the frames that follow one key frame, whichever clips they belong to. So a
    batch decodes no frame twice, and even a single long clip is shared among the threads.
    """

    def __init__(self, fill: Array, ycbcr: bool = False, overlap: int = 0) -> None:
        """`overlap` is how many frames a batch is likely to share with the one before."""
        with reading("a video", "video"):
            from ogive.sources.video.cursors import Cursors

        self._fill, self._ycbcr, self._cursors = fill, ycbcr, Cursors(overlap)

    def decoded(self, run: Run, clips: Sequence[Clip]) -> Lazy:
        shapes = shapes_of([x.video for x in clips], [len(x.frames) for x in clips])
        batch = Batch._packed(allocated(int(shapes.prod(axis=1).sum())), UINT8, shapes, "FHWC")
        # For each key frame, the frames that are wanted after it, with their clips and places.
        wanted: dict[tuple[VideoIndex, int], list[tuple[int, int, int]]] = defaultdict(list)
        outputs = list(batch)
        for i, (video, frames, _) in enumerate(clips):
            keys = video.keys[:, 0].searchsorted(frames, "right") - 1
            for place, (key, frame) in enumerate(zip(keys.tolist(), frames.tolist(), strict=True)):
                if frame == FILLED:  # Whole rows are copied far faster than single pixels.
                    outputs[i][place] = np.broadcast_to(self._fill, (video.size[0], 3)).copy()
                else:
                    wanted[video, key].append((frame, i, place))

        def decode(stretch: tuple[VideoIndex, int]) -> dict[int, BadFileError]:
            """Write a stretch's frames, and return an error for each clip that lacks some."""
            (video, key), left = stretch, sorted(wanted[stretch], reverse=True)
            keep = run.threads + _SPARE_CURSORS
            try:
                with (
                    reading(video.path, "video"),
                    self._cursors.nearest(video, key, left[-1][0], keep) as cursor,
                ):
                    while left:
                        frame, i, place = left[-1]
                        cursor.write(key, frame, self._ycbcr, outputs[i][place])
                        left.pop()
            except BadFileError as error:
                return {i: BadFileError(clips[i].name, error.reason) for _, i, _ in left}
            return {}

        failures = pool.each(decode, list(wanted), run.threads)
        for i, error in sorted({i: x for some in failures for i, x in some.items()}.items()):
            run.record_failure(i, error)
        run.check()
        return Lazy.of(batch, own=True)
