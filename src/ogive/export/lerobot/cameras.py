"""Measuring every pixel of a camera, on the 0..1 scale."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import ogive as og
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import BadFileError
from ogive.core.pool import default_threads, each
from ogive.export.lerobot import shards
from ogive.export.lerobot.columns import check_present
from ogive.export.lerobot.info import Feature, Info
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.faults import FormatError
from ogive.sources.images.decode import decode
from ogive.sources.options import Options
from ogive.stats.result import Stats

_IMAGES_AT_ONCE = 32


def videos_of(info: Info, camera: Feature) -> Dataset:
    """Open a camera's videos, which must hold the dataset's frames and no others."""
    paths, listed = shards.video_files(info, camera.name)
    videos = og.open(paths, kind="video", unit=True)
    as_given, held = {os.path.abspath(path): path for path in paths}, {}
    for sample in catalog_of(videos).samples:
        assert sample.shape is not None
        path = as_given.get(sample.path, sample.path)
        held[path] = sample.shape[0]
        _check_size(path, camera, sample.shape[1:])
    if sum(held.values()) != info.frames:
        raise shards.miscounted(info, f"the videos of {camera.name}", held, listed)
    return videos


def measure_videos(videos: Dataset, levels: Sequence[float]) -> Stats:
    return og.summarize(videos, per="C", quantiles=levels)


def measure_images(files: Mapping[str, int], camera: Feature, levels: Sequence[float]) -> Stats:
    """Return the statistics, on the 0..255 scale, of images that are stored in the data files."""
    images = (image for path in files for image in _images(path, camera))
    return og.summarize(images, per=2, quantiles=levels)


def _images(path: str, camera: Feature) -> Iterator[Array]:
    with shards.opened(path) as file:
        check_present(file, [camera])
        first = 0
        for batch in file.iter_batches(_IMAGES_AT_ONCE, columns=[camera.name], use_threads=False):
            cells = list(enumerate(batch.column(camera.name).to_pylist(), first))
            yield from each(partial(_decoded, path, camera), cells, default_threads())
            first += len(cells)


def _decoded(path: str, camera: Feature, numbered: tuple[int, Any]) -> Array:
    row, cell = numbered
    data = cell.get("bytes") if isinstance(cell, dict) else cell
    if not isinstance(data, bytes):
        raise FormatError(f"{camera.name} has no embedded image in row {row:,}")
    name = f"{camera.name} in row {row:,} of {path}"
    slab = decode(data, Options(), name)
    if slab.dtype is not UINT8:
        raise BadFileError(
            name, f"it is {slab.dtype}, not 8-bit; if it is depth, set is_depth_map in its info"
        )
    _check_size(name, camera, slab.shape)
    return slab.values


def _check_size(name: str, camera: Feature, shape: tuple[int, ...]) -> None:
    # Datasets give the channels first or last.
    if shape[:2] not in (camera.shape[:2], camera.shape[1:]) or shape[2] != 3:
        raise BadFileError(
            name, f"its frames have shape {[*shape]}, but meta/info.json says {[*camera.shape]}"
        )
