"""The content of `dataset_fingerprint.json`, from the data."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

import ogive as og
from ogive.core import atomic
from ogive.core.errors import ArgumentError, DataError, MissingFileError
from ogive.core.pool import default_threads, each
from ogive.core.progress import Progress
from ogive.export.nnunet import pictures
from ogive.export.nnunet.cases import PICTURE_READER, Case, RawDataset
from ogive.export.nnunet.foreground import Files, Foreground, Survey, survey
from ogive.export.nnunet.geometry import Geometry, geometry_of
from ogive.export.nnunet.voxels import read_size
from ogive.sources.archives.names import archives_along
from ogive.sources.catalog import Catalog
from ogive.sources.dataset import Dataset, catalog_of, listed
from ogive.sources.faults import counted, note, some
from ogive.sources.filesystem import is_file
from ogive.stats.request import LEAST_MEMORY, Request, checked_request

INTENSITIES = "foreground_intensity_properties_per_channel"
_LEVELS = {"percentile_00_5": 0.005, "median": 0.5, "percentile_99_5": 0.995}
_MARGIN = 2e-12
"""More than the error of a level that comes from rounding the weights."""
_COPIES = 32
"""A thread's arrays take about this many times the size of one read, and two for each file."""


def checked(memory: str, threads: int | None) -> Request:
    """Refuse bad limits without touching a file."""
    return checked_request(
        (),
        {
            "method": "inverted_cdf", "nan_policy": "omit", "absolute": False,
            "memory": memory, "threads": threads,
        },
    )  # fmt: skip


def check_output(path: str, dataset: RawDataset) -> None:
    inputs = [dataset.path, *(x for case in dataset.cases for x in (*case.images, case.labels))]
    inputs += archives_along(dataset.path)
    if os.path.realpath(path) in map(os.path.realpath, inputs):
        raise ArgumentError(f"-o {path} is a file of the dataset; name it dataset_fingerprint.json")
    atomic.check_writable(path)


def write(path: str, fingerprint: dict[str, Any]) -> None:
    """Write it as nnU-Net does, with sorted keys."""
    atomic.write_text(path, json.dumps(fingerprint, indent=4, sort_keys=True) + "\n")


def measure(dataset: RawDataset, request: Request) -> dict[str, Any]:
    """Half of `memory` keeps the foreground, a quarter reads, and a quarter finds quantiles."""
    memory = request.memory
    per_thread = (_COPIES + 2 * len(dataset.channels)) * read_size(memory)
    threads = max(1, min(request.threads or default_threads(), memory // 4 // per_thread))
    opened = each(lambda case: _opened(case, dataset, memory), dataset.cases, threads)
    cases, geometries = zip(*opened, strict=True)
    with Progress(sum(map(_nbytes, cases)), None) as progress:

        def surveyed(files: Files) -> Survey:
            # Equal shares keep the result independent of which thread is the faster.
            found = survey(files, memory // 2 // len(cases))
            _check_channels(files, found, dataset)
            progress.advance(_nbytes(files))
            return found

        surveys = each(surveyed, cases, threads)
    _remark(dataset, surveys)
    pairs = zip(surveys, geometries, strict=True)
    return {
        INTENSITIES: {
            str(i): _intensities(
                [x.foreground[i] for x in surveys if x.foreground], memory, threads
            )
            for i in range(len(dataset.channels))
        },
        "median_relative_size_after_cropping": float(
            np.median([math.prod(x.cropped) / math.prod(x.shape) for x in surveys])
        ),
        "shapes_after_crop": [[x.cropped[axis] for axis in own.axes] for x, own in pairs],
        "spacings": [[x.spacing[axis] for axis in x.axes] for x in geometries],
    }


def _opened(case: Case, dataset: RawDataset, memory: int) -> tuple[Files, Geometry]:
    """Read the headers of a case, so that most faults are found before any voxel is read."""
    paths = [*case.images, case.labels]
    for path in paths:
        if not path.lower().endswith(dataset.ending):
            raise DataError(
                f"{path} does not end in {dataset.ending}, the file_ending in {dataset.path}"
            )
        if not is_file(dataset.options.fs, path):  # It must not be searched as a folder or a glob.
            raise MissingFileError(f"no such file: {path!r}")
    catalogs = [catalog_of(listed(path, options=dataset.options)) for path in paths]
    if dataset.reader == PICTURE_READER:
        catalogs = [pictures.matched(x, dataset, x is catalogs[-1]) for x in catalogs]
    first, *others = (geometry_of(x.samples[0], dataset) for x in catalogs)
    for path, other in zip(paths[1:], others, strict=True):
        if (other.axes, other.flips) != (first.axes, first.flips):
            raise DataError(f"{path} and {paths[0]} differ in orientation; save them alike")
        if path != case.labels and not np.allclose(first.spacing, other.spacing):
            raise DataError(
                f"{path} has the spacing {other.spacing}, but {paths[0]} has {first.spacing}; "
                "resample the channels of a case to one grid"
            )
    return Files(catalogs[:-1], catalogs[-1], dataset.ignore, memory), first


def _nbytes(files: Files) -> int:
    return sum(x.samples[0].nbytes for x in (*files.images, files.labels))


def _check_channels(files: Files, found: Survey, dataset: RawDataset) -> None:
    if found.channels != len(dataset.channels):
        raise DataError(
            f"{dataset.path} names {counted(len(dataset.channels), 'channel')}, but the case of "
            f"{files.images[0].samples[0].path} has {found.channels}; correct its files, or "
            "channel_names"
        )


def _remark(dataset: RawDataset, surveys: Sequence[Survey]) -> None:
    empty = [
        case.labels for case, x in zip(dataset.cases, surveys, strict=True) if not x.foreground
    ]
    if len(empty) == len(surveys):
        raise DataError(
            f"no case has foreground, so there is nothing to measure; check that {some(empty)} "
            "label something other than the background and the ignore label"
        )
    if count := sum(x.has_ignored for x in surveys):
        note(
            f"left out the ignore label {dataset.ignore} in {counted(count, 'case')}, "
            "although nnU-Net's own extractor counts it as foreground"
        )
    if empty:
        note(
            f"the intensities leave out {counted(len(empty), 'case')} without foreground "
            f"({some(empty)})"
        )


def _intensities(cases: Sequence[Foreground], memory: int, threads: int) -> dict[str, float]:
    """Return the statistics of one channel, which nnU-Net's samples estimate.

    A quantile is that of `averaged_inverted_cdf`. With equal cases, the weight up to some value is
    often exactly a level's, and rounding must not decide on which side of it the quantile falls.
    So the values just below and just above the level are found, and averaged.
    """
    levels = np.add.outer([-_MARGIN, _MARGIN], list(_LEVELS.values()))
    stats = og.summarize(
        Dataset(Catalog(tuple(cases), "array", None, "unchanged", False, False, ())),
        weights=np.ones(()),  # Those that the slabs carry take its place.
        quantiles=levels.ravel(),
        method="inverted_cdf",
        memory=max(memory // 4, LEAST_MEMORY),
        threads=threads,
    )
    quantiles = np.reshape(stats.quantiles, levels.shape).mean(0, float).tolist()
    moments = {name: float(getattr(stats, name)) for name in ("min", "max", "mean", "std")}
    return moments | dict(zip(_LEVELS, quantiles, strict=True))
