"""The `experimental.inputs.video` source."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentTypeError, DataError
from ogive.fn import _arguments as read
from ogive.fn import _clips
from ogive.fn._arguments import Data
from ogive.fn._clips import Clip, ClipDecoder
from ogive.fn._external import ExternalSource
from ogive.fn._suppliers import QueueAdapter
from ogive.fn._video_decoder import in_memory
from ogive.graph.feed import Fetched, PipelineStep
from ogive.graph.lazy import Lazy
from ogive.graph.node import source
from ogive.graph.run import Run


class _VideoInput(ExternalSource):
    """A queue of videos, each with the first frames of the clips that it has yet to give."""

    name = "experimental.inputs.video"
    restartable, on_caller = False, True

    def __init__(self, label: str, length: int, pad_mode: str) -> None:
        super().__init__(queue := QueueAdapter(False), [], False, True, True, label, 0)
        self._waiting, self._length, self._pad_mode = queue.waiting, length, pad_mode
        self._decoder, self._fed = ClipDecoder(_clips.fill_of(0)), 0

    def known(self) -> list[Any]:
        return [_clips.no_clips()]

    def feed(self, data: Any, layout: str) -> None:
        if isinstance(data, list | tuple):
            data = [np.frombuffer(x, np.uint8) if isinstance(x, bytes) else x for x in data]
        batch = Batch(data)
        if len(batch) != 1 or batch.ndim != 1 or batch.dtype != np.uint8 or batch._gpu:
            raise DataError(
                f"{self.label!r} takes a batch of one video: its bytes on the host, as uint8 with "
                f"one axis, not {len(batch)} samples of {batch.dtype} with {batch.ndim}"
            )
        video = in_memory(batch[0], f"video {self._fed} of {self.label!r}")
        self._waiting.append((video, range(0, len(video), self._length)))
        self._fed += 1

    def fetch(self, step: PipelineStep) -> Fetched | None:
        if not self._waiting:
            raise DataError(f"{self.label!r} has no video left; call feed_input")
        video, starts = self._waiting.popleft()
        starts, later = starts[: step.size], starts[step.size :]
        if later:
            self._waiting.appendleft((video, later))
        names = [f"{video.path}, clip at frame {start}" for start in starts]

        def load(run: Run, kept: Sequence[int]) -> list[Lazy]:
            length = self._length if self._pad_mode != "none" else min(self._length, len(video))
            _clips.shapes_of([video], [length])
            frames = [starts[i] + np.arange(length) for i in kept]
            clips = [
                Clip(video, _clips.padded(own, len(video), self._pad_mode), names[i])
                for i, own in zip(kept, frames, strict=True)
            ]
            return [self._decoder.decoded(run, clips)]

        give_back = partial(self._waiting.appendleft, (video, starts))
        return Fetched(len(starts), load, None, names, give_back)


@source("experimental.inputs.video")
def video_input(*, name: str, sequence_length: int, last_sequence_policy: str = "partial") -> Data:
    """Cut the videos that `Pipeline.feed_input` is given into clips, a batch at a time.

    Feed one video in each call, as a list that holds the file's bytes. A batch never spans two
    videos, so a video's last one may be smaller.

    Args:
        name: The name under which `Pipeline.feed_input` supplies the videos.
        sequence_length: The frames in a clip.
        last_sequence_policy: "partial" lets a video's last clip be shorter, and "pad" fills it up
            with black frames.

    Returns:
        The clips as uint8 RGB, with layout FHWC.
    """
    if not isinstance(name, str) or not name:
        raise ArgumentTypeError(f"name must be a string to feed the videos by, not {name!r}")
    policy = read.choice("last_sequence_policy", last_sequence_policy, ("partial", "pad"))
    length = checks.whole("sequence_length", sequence_length, 1, 2**31 - 1)
    return _VideoInput(name, length, "constant" if policy == "pad" else "none")
