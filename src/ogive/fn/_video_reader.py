"""The sources `readers.video` and `experimental.readers.video`, which differ in their arguments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from ogive.core import checks, dtypes
from ogive.core.errors import ArgumentError
from ogive.fn import _arguments as read
from ogive.fn import _clips
from ogive.fn._arguments import Data, DTypeLike
from ogive.fn._reader import Order, reader, reader_of
from ogive.fn._video_files import Bounds, video_files
from ogive.fn._video_records import Cutting, Outputs, VideoClips
from ogive.sources.listing import PathLike

_ROUNDS_UP = {
    "start_down_end_up": (False, True),
    "start_up_end_down": (True, False),
    "all_up": (True, True),
    "all_down": (False, False),
}


def _outputs(image_type: Any, frame_numbers: Any, timestamps: Any, fill: Any) -> Outputs:
    if not isinstance(frame_numbers, str):
        wanted = frame_numbers is not None and read.switch("enable_frame_num", frame_numbers)
        frame_numbers = "scalar" if wanted else "none"
    return Outputs(
        read.choice("image_type", image_type, ("rgb", "ycbcr")) == "ycbcr",
        True,
        read.choice("enable_frame_num", frame_numbers, ("none", "scalar", "sequence")),
        np.float64 if read.switch("enable_timestamps", timestamps) else None,
        _clips.fill_of(fill),
    )


@reader("readers.video")
def video(
    *,
    sequence_length: int,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    filenames: PathLike | Iterable[PathLike] | None = None,
    labels: Sequence[int] | None = None,
    stride: int = 1,
    step: int = -1,
    pad_sequences: bool = False,
    file_list_frame_num: bool = False,
    file_list_include_preceding_frame: bool = False,
    enable_frame_num: str | bool = "none",
    enable_timestamps: bool = False,
    image_type: str = "rgb",
    channels: int = 3,
    dtype: DTypeLike = "uint8",
    normalized: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Cut video files into clips, and read each clip once in an epoch.

    Args:
        sequence_length: The frames in a clip.
        file_root: A folder whose folders are the classes, numbered in sorted order.
        file_list: A text file with `path label [start [end]]` on each line. The end is excluded,
            negative values count from the video's end, and paths start at the working folder.
        filenames: Paths, in order.
        labels: One for each of `filenames`. If it is empty, a file's label is its position.
        stride: The distance between a clip's frames.
        step: The distance between the starts of clips. By default, `sequence_length * stride`.
        pad_sequences: Whether to keep the clips that pass the end, filled up with zeros.
        file_list_frame_num: Whether `file_list` gives frame numbers, and not seconds.
        file_list_include_preceding_frame: Whether times that fall between frames widen the range.
            By default they narrow it.
        enable_frame_num: "scalar" or True adds the number of a clip's first frame as an output,
            and "sequence" those of all its frames, with -1 for padding.
        enable_timestamps: Whether to add each frame's time in seconds, with -1 for padding.
        image_type: "rgb", or "ycbcr" for the stored luma and chroma.
        channels: It must be 3.
        dtype: uint8 or float32.
        normalized: Whether float32 values go up to 1, and not 255.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as in `readers.file`.

    Returns:
        The clip, with layout FHWC. Then come the int32 label as (1,), unless `filenames` has no
        `labels`, and if they are asked for, the int32 frame numbers and the float32 times.
    """
    checks.whole("channels", channels, 3, 3)
    kind, scaled = read.dtype_of(dtype) or dtypes.UINT8, read.switch("normalized", normalized)
    if kind is not dtypes.FLOAT32 and (scaled or kind is not dtypes.UINT8):
        raise ArgumentError(f"dtype must be float32, or uint8 without normalized, not {kind}")
    pad_mode = "constant" if read.switch("pad_sequences", pad_sequences) else "none"
    cut = Cutting.checked(sequence_length, stride, step, pad_mode)
    in_frames = read.switch("file_list_frame_num", file_list_frame_num)
    widen = read.switch("file_list_include_preceding_frame", file_list_include_preceding_frame)
    widen &= not in_frames
    outputs = _outputs(image_type, enable_frame_num, enable_timestamps, 0)
    fs, entries, labelled = video_files(file_root, file_list, filenames, labels, storage_options)
    outputs = outputs._replace(
        labels=labelled, timestamps=outputs.timestamps and np.float32, dtype=kind, normalized=scaled
    )
    bounds = Bounds(in_frames, start_up=not widen, end_up=widen)
    return reader_of(VideoClips(fs, entries, bounds, cut, outputs), **order)


@reader("experimental.readers.video")
def experimental_video(
    *,
    sequence_length: int,
    file_root: PathLike | None = None,
    file_list: PathLike | None = None,
    filenames: PathLike | Iterable[PathLike] | None = None,
    labels: Sequence[int] | None = None,
    stride: int = 1,
    step: int = -1,
    uniform_sample: bool = False,
    pad_mode: str = "none",
    fill_value: int | Sequence[int] = 0,
    file_list_format: str = "timestamps",
    file_list_rounding: str = "start_down_end_up",
    enable_frame_num: str | bool = "none",
    enable_timestamps: bool = False,
    image_type: str = "rgb",
    storage_options: Mapping[str, Any] | None = None,
    **order: Unpack[Order],
) -> Data:
    """Like `readers.video`, with more ways to choose and pad frames, and always as uint8.

    A clip needs `sequence_length * stride` frames from its start on. With padding, a video gives
    one more clip after the last that has them.

    Args:
        sequence_length: The frames in a clip.
        file_root: A folder whose folders are the classes, numbered in sorted order.
        file_list: A text file with `path label [start [end]]` on each line, as in `readers.video`.
        filenames: Paths, in order.
        labels: One for each of `filenames`.
        stride: The distance between a clip's frames.
        step: The distance between the starts of clips. By default, `sequence_length * stride`.
        uniform_sample: Whether each video gives one clip, whose frames are spread evenly from its
            first to its last. `stride`, `step` and `pad_mode` then have no effect.
        pad_mode: What stands for frames past the end, as in `decoders.video`. "none" leaves out
            the clips that would need any.
        fill_value: The padding, as one number or one for each channel.
        file_list_format: Whether `file_list` gives "timestamps" in seconds, or "frames".
        file_list_rounding: Where a start and an end between two frames go: "start_down_end_up",
            "start_up_end_down", "all_up" or "all_down".
        enable_frame_num: As in `readers.video`.
        enable_timestamps: As in `readers.video`, but the times are float64.
        image_type: "rgb", or "ycbcr" for the stored luma and chroma.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.
        **order: The order of the epochs, as in `readers.file`.
    """
    cut = Cutting.checked(sequence_length, stride, step, _clips.pad_mode_of(pad_mode))
    cut = cut._replace(uniform=read.switch("uniform_sample", uniform_sample), whole_strides=True)
    unit = read.choice("file_list_format", file_list_format, ("timestamps", "frames"))
    rounding = read.choice("file_list_rounding", file_list_rounding, list(_ROUNDS_UP))
    outputs = _outputs(image_type, enable_frame_num, enable_timestamps, fill_value)
    fs, entries, labelled = video_files(file_root, file_list, filenames, labels, storage_options)
    bounds = Bounds(unit == "frames", *_ROUNDS_UP[rounding])
    clips = VideoClips(fs, entries, bounds, cut, outputs._replace(labels=labelled))
    return reader_of(clips, **order)
