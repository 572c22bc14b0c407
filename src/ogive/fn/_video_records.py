"""`VideoClips`, the records of the video readers, and the ways of cutting a video into them."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core import checks, dtypes, pool
from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError, BadFileError
from ogive.fn import _clips
from ogive.fn._clips import FILLED, Clip, ClipDecoder
from ogive.fn._records import Records, identity_of
from ogive.fn._video_files import Bounds, Entry
from ogive.graph.lazy import Lazy
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import Run
from ogive.sources.faults import counted, note, note_skipped, some
from ogive.sources.filesystem import FileSystem
from ogive.sources.options import Options
from ogive.sources.video.index import VideoIndex, index_of

_MOST = 2**31 - 1


class Cutting(NamedTuple):
    """How a range of frames is cut into clips."""

    length: int
    stride: int
    step: int
    pad_mode: str
    uniform: bool = False
    """Whether one clip is spread evenly over the range."""
    whole_strides: bool = False
    """Whether a clip is complete only if a whole stride is left from its last frame on."""

    @classmethod
    def checked(cls, length: Any, stride: Any, step: Any, pad_mode: str) -> "Cutting":
        length = checks.whole("sequence_length", length, 1, _MOST)
        stride = checks.whole("stride", stride, 1, _MOST)
        step = checks.whole("step", step, -_MOST, _MOST)
        return cls(length, stride, step if step > 0 else length * stride, pad_mode)

    @property
    def span(self) -> int:
        return (self.length - 1) * self.stride + 1

    def count(self, frames: int) -> int:
        """Return the number of clips in a range of so many frames."""
        if self.uniform:
            return int(frames > 0)
        needed = self.length * self.stride if self.whole_strides else self.span
        complete = len(range(0, frames - needed + 1, self.step))
        if self.pad_mode == "none":
            return complete
        started = len(range(0, frames, self.step))
        return min(complete + 1, started) if self.whole_strides else started

    def frames(self, start: int, end: int, clip: int) -> Array:
        """Return the frame numbers of a clip of the range from `start` to `end`."""
        if self.uniform:
            return np.floor(np.linspace(start, end - 1, self.length) + 0.5).astype(np.int64)
        frames = start + clip * self.step + np.arange(self.length) * self.stride
        return _clips.padded(frames, end, self.pad_mode)


class Outputs(NamedTuple):
    """The form of the clips, and which outputs follow them."""

    ycbcr: bool
    labels: bool
    frame_numbers: str
    timestamps: type | None
    """Their dtype, if they are wanted."""
    fill: Array
    dtype: DType = dtypes.UINT8
    normalized: bool = False


class VideoClips(Records):
    """The clips of some videos. A file that cannot be indexed is one record, which is broken."""

    def __init__(
        self, fs: FileSystem, entries: list[Entry], bounds: Bounds, cut: Cutting, outputs: Outputs
    ) -> None:
        self._cut, self._outputs, self._paths = cut, outputs, [x.path for x in entries]
        self._labels = np.array([x.label for x in entries], np.int32)
        self._bounds_checksum = zlib.crc32(repr([(x.start, x.end) for x in entries]).encode())
        self._videos = _indexed(fs, self._paths)
        self._ranges, self._counts = np.zeros((len(entries), 2), np.int64), []
        for i, (entry, video) in enumerate(zip(entries, self._videos, strict=True)):
            if isinstance(video, VideoIndex):
                _clips.shapes_of([video], [cut.length])
                start, end = self._ranges[i] = bounds.of(entry, video)
            self._counts.append(cut.count(end - start) if isinstance(video, VideoIndex) else 1)
        self._firsts = np.cumsum([0, *self._counts])
        short = [path for path, count in zip(self._paths, self._counts, strict=True) if not count]
        if not len(self):
            raise ArgumentError(
                f"no video is long enough for a clip: {some(short)}; lower sequence_length or "
                "stride, or let clips be padded"
            )
        if short:
            note(f"left out {counted(len(short), 'video')} too short for a clip: {some(short)}")

    def leave_out_broken_files(self) -> None:
        """Drop the records of files that could not be indexed, unless there are no others."""
        errors = {i: x for i, x in enumerate(self._videos) if isinstance(x, BadFileError)}
        if len(errors) == len(self):
            raise next(iter(errors.values()))
        for i, error in errors.items():
            note_skipped(error)
            self._counts[i] = 0
        self._firsts = np.cumsum([0, *self._counts])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def identity(self) -> dict[str, Any]:
        return identity_of(len(self._paths), self._paths) | {
            "clips": len(self),
            "sequence_length": self._cut.length,
            "stride": self._cut.stride,
            "step": self._cut.step,
            "checksum of the starts and ends": self._bounds_checksum,
        }

    def prepare(self, shuffled: bool) -> None:
        overlap = 0 if shuffled else self._cut.span - self._cut.step
        self._decoder = ClipDecoder(self._outputs.fill, self._outputs.ycbcr, overlap)

    def _located(self, indices: Array) -> list[tuple[int, int]]:
        """Return each record's entry, and its number among that entry's clips."""
        entries = self._firsts.searchsorted(indices, "right") - 1
        return list(zip(entries.tolist(), (indices - self._firsts[entries]).tolist(), strict=True))

    def names(self, indices: Array) -> list[str]:
        return [
            f"{self._paths[i]}, clip at frame {self._ranges[i, 0] + clip * self._cut.step}"
            if isinstance(self._videos[i], VideoIndex)
            else self._paths[i]
            for i, clip in self._located(indices)
        ]

    def known(self) -> list[Lazy]:
        return self._with_others(_clips.no_clips(), [], [])

    def load(self, run: Run, indices: Array) -> list[Lazy]:
        located, names = self._located(indices), self.names(indices)

        def clip(i: int) -> Clip:
            entry, number = located[i]
            if isinstance(video := self._videos[entry], BadFileError):
                raise BadFileError(names[i], video.reason)
            start, end = self._ranges[entry].tolist()
            return Clip(video, self._cut.frames(start, end, number), names[i])

        clips = run.each(clip, brief=True)
        return self._with_others(self._decoder.decoded(run, clips), clips, [i for i, _ in located])

    def _with_others(self, x: Lazy, clips: Sequence[Clip], entries: list[int]) -> list[Lazy]:
        """Return the frames in their final dtype, and the outputs that follow them."""
        wanted, others = self._outputs, []
        x = x._replace(term=cast(x.term, wanted.dtype))
        if wanted.normalized:
            x = x._replace(term=apply("truediv", x.term, scalar(255, wanted.dtype)))
        frames = np.array([clip.frames for clip in clips], np.int32).reshape(-1, self._cut.length)
        if wanted.labels:
            others.append(self._labels[entries, None])
        if wanted.frame_numbers != "none":
            others.append(frames[:, :1].copy() if wanted.frame_numbers == "scalar" else frames)
        if wanted.timestamps:
            seconds = np.reshape([c.video.seconds(c.frames) for c in clips], frames.shape)
            others.append(np.where(frames == FILLED, -1, seconds).astype(wanted.timestamps))
        return [x, *(Lazy.of(Batch(values), own=True) for values in others)]


def _indexed(fs: FileSystem, paths: list[str]) -> list[VideoIndex | BadFileError]:
    """Return each path's index or error. A file that is listed several times is read once."""
    options, distinct = Options(fs=fs), list(dict.fromkeys(paths))

    def attempt(path: str) -> VideoIndex | BadFileError:
        try:
            return index_of(path, options)
        except BadFileError as error:
            return BadFileError(error.path, error.reason)  # A copy holds no traceback.

    found = dict(zip(distinct, pool.each(attempt, distinct, pool.default_threads()), strict=True))
    return [found[path] for path in paths]
