"""What the layer needs to call the video readers as DALI does."""

from collections.abc import Callable, Mapping
from typing import Any

from ogive.core import checks
from ogive.fn._reader import feed_of
from ogive.fn._video_records import VideoClips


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
