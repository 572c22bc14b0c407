"""What `meta/info.json` says of a dataset."""

import os
import re
import reprlib
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from ogive.core.errors import BadFileError, DataError, MissingFileError
from ogive.export import jsonfile
from ogive.sources.faults import note

VERSION = "v3.0"
_PARQUET_STORAGE = "lerobot"
_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"


class Feature(NamedTuple):
    name: str
    kind: Literal["numbers", "image", "video", "depth"]
    shape: tuple[int, ...]
    type: Any
    """For numbers, their Arrow type."""
    labels: list[str]
    """The name of each entry of a statistic, or none."""


class Info(NamedTuple):
    root: str
    path: str
    frames: int
    features: list[Feature]
    """The features that have statistics, which leaves out text."""
    data_path: str
    video_path: str


def read(root: str) -> Info:
    path = os.path.join(root, "meta", "info.json")
    if not os.path.lexists(path):
        raise MissingFileError(
            f"{root} is not a LeRobot dataset (it has no meta/info.json); "
            "name the local folder that holds meta/ and data/"
        )
    content = jsonfile.read(path).content
    _check_format(root, content)
    frames, features = content.get("total_frames"), content.get("features")
    if type(frames) is not int or frames < 0:
        raise _damaged(path, "total_frames", frames)
    if not frames:
        raise DataError(f"{path} counts no frames; record an episode first")
    if not isinstance(features, dict) or not features:
        raise _damaged(path, "features", features)
    return Info(
        root,
        path,
        frames,
        [x for name, entry in features.items() if (x := _feature(path, name, entry))],
        str(content.get("data_path") or _DATA_PATH),
        str(content.get("video_path") or _VIDEO_PATH),
    )


def _check_format(root: str, content: dict[str, Any]) -> None:
    """Accept what LeRobot loads from Parquet: any version 3, however its number is spelt."""
    version = content.get("codebase_version")
    match = re.match(r"\s*[vV]?([0-9]{1,9})(?:\.([0-9]{1,9}))?", str(version))
    major, minor = map(int, match.groups("0")) if match else (0, 0)
    if major != 3:
        remedy = "use the tools of the LeRobot that wrote it"
        if major in (1, 2):
            remedy = (
                "convert it" + " to v2.1, and then" * ((major, minor) != (2, 1)) + " with "
                "`python -m lerobot.scripts.convert_dataset_v21_to_v30`"
            )
        raise DataError(f"{root} has codebase_version {version!r}, not {VERSION!r}; {remedy}")
    if (storage := content.get("storage_format") or _PARQUET_STORAGE) != _PARQUET_STORAGE:
        raise DataError(f"{root} has storage_format {storage!r}; export from its Parquet original")
    if minor:
        note(f"{root} has codebase_version {version!r}, and is read as {VERSION!r}")


def _feature(path: str, name: str, entry: Any) -> Feature | None:
    if not isinstance(entry, dict) or not isinstance(dtype := entry.get("dtype"), str):
        raise _damaged(path, name, entry)
    numbers = _numeric_type(dtype)
    if numbers is None and dtype not in ("image", "video"):
        return None
    shape = entry.get("shape")
    if not isinstance(shape, list) or not all(type(n) is int and n >= 0 for n in shape):
        raise _damaged(path, f"the shape of {name}", shape)
    if 0 in shape:
        return None
    if numbers is not None:
        shape = shape or [1]
        return Feature(name, "numbers", tuple(shape), numbers, _labels(entry, shape[-1]))
    details = [x for key in ("info", "video_info") if isinstance(x := entry.get(key), dict)]
    if any(x.get("is_depth_map") or x.get("video.is_depth_map") for x in details):
        return Feature(name, "depth", tuple(shape), None, [])
    return Feature(name, "image" if dtype == "image" else "video", tuple(shape), None, [*"RGB"])


def is_numeric(arrow_type: Any) -> bool:
    kinds = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean
    return any(kind(arrow_type) for kind in kinds)


def _numeric_type(dtype: str) -> Any:
    try:
        found = pa.type_for_alias(dtype)
    except ValueError:
        return None
    return found if is_numeric(found) else None


def _labels(entry: dict[str, Any], width: int) -> list[str]:
    names = entry.get("names")
    if isinstance(names, dict):  # Such as {"motors": [...]}.
        names = [x for group in names.values() if isinstance(group, list) for x in group]
    return [str(x) for x in names] if isinstance(names, list) and len(names) == width else []


def _damaged(path: str, name: str, value: object) -> BadFileError:
    return BadFileError(path, f"it is damaged ({name} cannot be {reprlib.repr(value)})")
