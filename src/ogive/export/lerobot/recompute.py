"""The entries of `meta/stats.json`, from the data."""

from typing import Any, TypeAlias

import numpy as np

from ogive.export.lerobot import cameras, numbers, shards
from ogive.export.lerobot.info import Info
from ogive.sources.faults import note, some
from ogive.stats.result import Stats

LEVELS = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
Entry: TypeAlias = dict[str, list[Any]]


def entries(info: Info, with_cameras: bool) -> dict[str, Entry]:
    """Return the statistics of each feature that is measured, in the order of `info`."""
    files, levels = shards.data_files(info), list(LEVELS.values())
    kinds = {"numbers", "image", "video"} if with_cameras else {"numbers"}
    features = [x for x in info.features if x.kind in kinds]
    # Every video is checked before any is decoded, which may take hours.
    videos = {x.name: cameras.videos_of(info, x) for x in features if x.kind == "video"}
    found = numbers.measure(files, [x for x in features if x.kind == "numbers"], levels)
    measured = {}
    for feature in features:
        if feature.kind == "numbers":
            measured[feature.name] = _entry(found[feature.name], info.frames, None)
        elif feature.kind == "video":
            stats = cameras.measure_videos(videos[feature.name], levels)
            measured[feature.name] = _entry(stats, info.frames, 1)
        else:
            stats = cameras.measure_images(files, feature, levels)
            measured[feature.name] = _entry(stats, info.frames, 255)
    _remark(info, measured, with_cameras)
    return measured


def _entry(stats: Stats, frames: int, white: int | None) -> Entry:
    """Return a feature's entry. For a camera, `white` is the pixel value that corresponds to 1."""

    def listed(values: Any) -> Any:
        if white is not None:
            return (np.asarray(values, float) / white).reshape(-1, 1, 1).tolist()
        return (values.astype(int) if values.dtype == bool else values).tolist()

    moments = {name: listed(getattr(stats, name)) for name in ("min", "max", "mean", "std")}
    quantiles = dict(zip(LEVELS, map(listed, stats.quantiles), strict=True))
    return moments | {"count": [frames]} | quantiles


def _remark(info: Info, measured: dict[str, Entry], with_cameras: bool) -> None:
    if left := [x.name for x in info.features if x.kind == "depth"]:
        note(f"left the depth of {some(left)} unmeasured")
    left = [x.name for x in info.features if x.kind in ("image", "video")]
    if left and not with_cameras:
        note(f"left {some(left)} unmeasured; --videos measures cameras")
    if index := measured.get("index"):
        last = info.frames - 1
        even = np.isclose(index["mean"][0], last / 2, rtol=1e-11)
        if (index["min"], index["max"]) != ([0], [last]) or not even:
            note(f"index does not count from 0 to {last:,}, so frames may be repeated or missing")
