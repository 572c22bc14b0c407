"""What the layer needs to call the video readers as DALI does."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ogive import fn
from ogive.core import checks
from ogive.fn._reader import feed_of
from ogive.fn._video_records import VideoClips

_READING = dict(inspect.signature(fn.readers.video).parameters)
_RESIZING = {
    name: parameter
    for name, parameter in inspect.signature(fn.resize).parameters.items()
    if name not in ("data", "dtype", "save_attrs")
}


def resized(read: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a reader so that `resize` follows it."""

    def video_resize(**arguments: Any) -> Any:
        """Read clips as `readers.video` does, and resize them as `resize` does."""
        sizes = {name: arguments.pop(name) for name in _RESIZING if name in arguments}
        outputs = read(**arguments)
        clips, *others = outputs if isinstance(outputs, tuple) else [outputs]
        return fn.resize(clips, **sizes), *others

    vars(video_resize)["__signature__"] = inspect.Signature([*(_READING | _RESIZING).values()])
    return video_resize


RESIZING = {"readers.video_resize": resized(fn.readers.video)}
"""The operator that only this layer has."""


def count_outputs(given: Mapping[str, Any]) -> int:
    labels = bool(given.get("file_root") or given.get("file_list")) or "labels" in given
    numbers = given.get("enable_frame_num") not in (None, False, "none")
    return 1 + labels + numbers + bool(given.get("enable_timestamps"))


def without_broken_files(native: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a reader so that it leaves out, with a note, the files that it cannot open."""

    def call(**arguments: Any) -> Any:
        reader = feed_of(outputs := native(**arguments))
        assert isinstance(reader.records, VideoClips)
        reader.records.leave_out_broken_files()
        checks.whole("num_shards", reader.shards, 1, len(reader.records))
        return outputs

    return call
