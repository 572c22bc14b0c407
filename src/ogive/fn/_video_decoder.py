"""The `decoders.video` operator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, BadFileError
from ogive.fn import _arguments as read
from ogive.fn import _clips
from ogive.fn._arguments import Data, PerSample
from ogive.fn._clips import Clip, ClipDecoder
from ogive.fn._encoded import encoded_files
from ogive.graph.node import operator
from ogive.graph.run import current, refuse
from ogive.sources.options import Options
from ogive.sources.video.index import InMemory, VideoIndex, index_of

_OPTIONS = Options()
"""All batches share these, so that each note about the files is logged once."""
_MOST_FRAMES = 2**31 - 1


def in_memory(contents: Array, name: str) -> VideoIndex:
    """Index a copy of a video file's bytes."""
    return index_of(name, replace(_OPTIONS, fs=InMemory(contents.tobytes())))


def _whole(name: str, rows: Array, least: int) -> Array:
    refuse(
        (rows < least) | (rows > _MOST_FRAMES) | (rows % 1 != 0),
        lambda i: (
            f"{name} must be whole and from {least} to {_MOST_FRAMES:,}, not {read.shown(rows[i])}"
        ),
    )
    return rows.astype(np.int64)


def _for_each(name: str, value: Any, least: int, default: Any = None) -> list[Any]:
    """Return a whole number for each sample, or the default."""
    if value is None:
        return [default] * current().size
    numbers = _whole(name, read.each(name, value), least)
    return list(np.broadcast_to(numbers, current().size).tolist())


@operator("decoders.video")
def video(
    data: Data,
    /,
    *,
    start_frame: PerSample | None = None,
    end_frame: PerSample | None = None,
    sequence_length: PerSample | None = None,
    stride: PerSample | None = None,
    frames: PerSample | None = None,
    pad_mode: str = "constant",
    fill_value: int | Sequence[int] = 0,
) -> Data:
    """Decode the bytes of a video file, or only some of its frames.

    Args:
        data: The file's contents, as a one-dimensional uint8 array. An eager call also takes
            `bytes`.
        start_frame: The first frame, which must exist. The default is 0.
        end_frame: The frame before which to stop. The default is the video's end.
        sequence_length: How many frames to give, in place of `end_frame`.
        stride: The distance between the frames. The default is 1.
        frames: The numbers of the frames, in any order, in place of the four arguments above.
        pad_mode: What stands for frames past the end: "constant" is `fill_value`, "edge" the last
            frame, and "symmetric" and "reflect" play the video backwards, with and without
            repeating the last frame. "none" shortens the clip, and refuses such `frames`.
        fill_value: The padding, as one number or as red, green and blue.

    Returns:
        The frames as uint8 RGB, with layout FHWC.
    """
    read.at_most_one(frames=frames, end_frame=end_frame, sequence_length=sequence_length)
    read.at_most_one(frames=frames, start_frame=start_frame)
    read.at_most_one(frames=frames, stride=stride)
    mode, fill = _clips.pad_mode_of(pad_mode), _clips.fill_of(fill_value)
    starts, ends = _for_each("start_frame", start_frame, 0, 0), _for_each("end_frame", end_frame, 1)
    lengths = _for_each("sequence_length", sequence_length, 0)
    strides = _for_each("stride", stride, 1, 1)
    listed, counts = read.ragged_rows("frames", 0 if frames is None else frames)
    listed = _whole("frames", listed, 0)
    run, (contents, names) = current(), encoded_files(data)
    if not run.size:
        return _clips.no_clips().placed(run.place)

    def choose(i: int) -> tuple[VideoIndex, Any]:
        if ends[i] is not None and ends[i] <= starts[i]:
            raise ArgumentError(
                f"{run.sample(i)}: end_frame must be past start_frame, {starts[i]}, not {ends[i]}"
            )
        total, row = len(index := in_memory(contents[i], names[i])), i % len(listed)
        chosen: Any = listed[row, : counts[row]]
        needed = chosen.max(initial=starts[i]) if mode == "none" else starts[i]
        if needed >= total:
            raise BadFileError(
                names[i], f"it has no frame {needed:,}, only {total:,}; ask for earlier ones"
            )
        if frames is None:
            end = (ends[i] or total) if lengths[i] is None else starts[i] + lengths[i] * strides[i]
            chosen = range(starts[i], min(end, total) if mode == "none" else end, strides[i])
        return index, chosen

    videos, chosen = zip(*run.each(choose), strict=True)
    _clips.shapes_of(videos, map(len, chosen))  # Huge ranges are refused before they are listed.
    clips = [
        Clip(index, _clips.padded(np.array(own, np.int64), len(index), mode), name)
        for index, own, name in zip(videos, chosen, names, strict=True)
    ]
    return ClipDecoder(fill).decoded(run, clips).placed(run.place)
