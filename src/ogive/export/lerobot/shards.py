"""Finding a dataset's files, and checking that they hold the frames that it claims."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import pyarrow.parquet as pq

from ogive.core.errors import BadFileError, DataError, MissingFileError
from ogive.core.pool import default_threads, each
from ogive.export.lerobot.info import Info
from ogive.sources.faults import reading, some
from ogive.sources.filesystem import LOCAL
from ogive.sources.tables.parquet import arrow_file, checked_stamp


@contextmanager
def opened(path: str) -> Iterator[Any]:
    """Open a Parquet file to be read a page at a time. Any failure names the file."""
    with reading(path, "tables"):
        if not os.path.isfile(path):
            raise BadFileError(path, "it is not a file, or is a broken link; download it again")
        checked_stamp(LOCAL, path)
        with arrow_file(LOCAL, path) as source:
            yield pq.ParquetFile(
                source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )


def data_files(info: Info) -> dict[str, int]:
    """Return the files that LeRobot loads, in its order, and the frames in each."""

    def frames(path: str) -> int:
        with opened(path) as file:
            return int(file.metadata.num_rows)

    paths = _found(info, "data/*/*.parquet")
    held = dict(zip(paths, each(frames, paths, default_threads()), strict=True))
    if sum(held.values()) != info.frames:
        raise miscounted(info, "the files in data/", held, _listed(info, "data", info.data_path))
    return held


def video_files(info: Info, camera: str) -> tuple[list[str], dict[str, int]]:
    """Return a camera's videos, and the frames that the episodes take from each, if listed."""
    listed = _listed(info, f"videos/{camera}", info.video_path, camera)
    pattern = f"videos/{glob.escape(camera)}/*/*.mp4"
    paths = list(listed) or _found(info, pattern) or [os.path.join(info.root, pattern)]
    if missing := [path for path in paths if not os.path.isfile(path)]:
        raise MissingFileError(f"cannot find {some(missing)}; download it, or leave out --videos")
    return paths, listed


def miscounted(
    info: Info, what: str, held: Mapping[str, int], listed: Mapping[str, int]
) -> DataError:
    """Return the error for files that do not add up to the dataset, naming those at fault."""
    faults = [f"{path} is missing" for path in listed if path not in held]
    for path, frames in held.items() if listed else ():
        if path not in listed:
            faults.append(f"no episode uses {path}")
        elif frames != listed[path]:
            faults.append(f"{path} has {frames:,} where its episodes have {listed[path]:,}")
    return DataError(
        f"{what} hold {sum(held.values()):,} frames, but {info.path} counts {info.frames:,}"
        + (f" ({some(faults)})" if faults else "")
        + "; download the dataset again, or repair it"
    )


def _found(info: Info, pattern: str) -> list[str]:
    return [os.path.join(info.root, x) for x in sorted(glob.glob(pattern, root_dir=info.root))]


def _listed(info: Info, prefix: str, template: str, camera: str = "") -> dict[str, int]:
    """Return the frames that `meta/episodes` puts in each file."""
    names = [f"{prefix}/chunk_index", f"{prefix}/file_index", "length"]
    frames: Counter[tuple[int, int]] = Counter()
    for path in _found(info, "meta/episodes/*/*.parquet"):
        with opened(path) as file:
            if set(names) <= set(file.schema_arrow.names):
                table = file.read(names)
                for chunk, number, length in zip(
                    *(table[x].to_pylist() for x in names), strict=True
                ):
                    frames[int(chunk), int(number)] += int(length)
    listed: Counter[str] = Counter()
    with reading(info.path):
        for (chunk, number), length in sorted(frames.items()):
            name = template.format(video_key=camera, chunk_index=chunk, file_index=number)
            listed[os.path.join(info.root, name)] += length
    return listed
