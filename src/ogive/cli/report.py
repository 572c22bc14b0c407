"""What `ogive stats` shows of an outcome: a table for people, or JSON."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from rich.console import Group, RenderableType
from rich.segment import Segment, Segments

from ogive.cli.measuring import StatsRun
from ogive.measure.each import Measured
from ogive.sources.faults import counted, some
from ogive.sources.images.reader import ImageSample
from ogive.sources.sample import Sample
from ogive.stats import file
from ogive.stats.display.matrices import matrices
from ogive.stats.display.table import Entry, tabulate
from ogive.stats.display.terminal import Printed
from ogive.stats.result import Stats


def as_json(outcome: StatsRun) -> str:
    if not outcome.each:
        return file.dumps(outcome.results[0].stats.to_dict())
    each = {samples[0].name: stats.to_dict() for samples, stats in outcome.results}
    number = max(content["format"] for content in each.values())
    return file.dumps({"format": number, "each": each, "skipped": list(outcome.skipped)})


def for_screen(outcome: StatsRun) -> RenderableType:
    return screen(subject(outcome), entries(outcome), outcome.skipped, normalize_line(outcome))


def screen(
    title: str, shown: Sequence[Entry], skipped: Sequence[str], line: str | None = None
) -> RenderableType:
    """Return the table, any matrices, and a `line` of code."""
    gap = Segments([Segment.line()])
    parts: list[RenderableType] = [Printed(tabulate(title, shown, skipped))]
    for matrix in matrices(shown[0]):
        parts += [gap, Printed(matrix.table)]
    if line:
        parts.append(Segments([Segment.line(), Segment(line), Segment.line()]))
    return Group(*parts)


def entries(outcome: StatsRun) -> list[Entry]:
    return [
        Entry(x.stats, x.samples[0].name if outcome.each else "", _labels(outcome, x))
        for x in outcome.results
    ]


def _labels(outcome: StatsRun, measured: Measured) -> Sequence[str]:
    """Return the names of a result's channels, or none if they go by their numbers."""
    if not outcome.job.by_channel(outcome.catalog) or not measured.stats._kept_shape:
        return ()
    if tables := replace(outcome.catalog, samples=measured.samples).tables:
        return tables[0].columns[0].positions if outcome.each else measured.stats.labels or ()
    return channel_names(measured.stats, bands(measured.samples))


def subject(outcome: StatsRun) -> str:
    if tables := [x for x in outcome.catalog.tables if x.path not in outcome.skipped]:
        rows = counted(sum(table.rows for table in tables), "row")
        return f"{outcome.catalog.subject(len(tables))}, {rows}"
    return outcome.catalog.subject(sum(len(x.samples) for x in outcome.results))


def normalize_line(outcome: StatsRun) -> str | None:
    catalog, job, each, results, _ = outcome
    whole = not (each or job.by) and (job.by_channel(catalog) or job.per is None)
    if catalog.kind != "image" or not whole:
        return None
    return normalize_call(results[0].stats, lambda: _pixel_scale(results[0]))


def normalize_warning(outcome: StatsRun) -> str | None:
    """Return a warning if the Normalize line would divide by zero."""
    return None if normalize_line(outcome) is None else constant_channels(entries(outcome)[0])


def constant_channels(entry: Entry) -> str | None:
    """Return the warning for the channels of images that never vary, if there are any."""
    constant = np.flatnonzero(entry.stats.std == 0).tolist()
    if not constant:
        return None
    names = some([entry.names_of(number)[1] for number in constant])
    where = f" in channel{'s' * (len(constant) > 1)} {names}" if entry.stats._kept_shape else ""
    return (
        f"the pixels never vary{where}, so the Normalize line has a std of 0, which torchvision "
        "refuses; write 1 in its place"
    )


def channel_names(stats: Stats, described: Sequence[str] | None) -> Sequence[str]:
    """Return a raster's descriptions of its bands, or else R, G and B for three channels."""
    if described:
        return [name or str(i) for i, name in enumerate(described)] if any(described) else ()
    return "RGB" if stats._kept_shape == (3,) else ()


def normalize_call(stats: Stats, pixel_scale: Callable[[], int | None]) -> str | None:
    """Return torchvision's transform on the 0..1 scale, if that scale is known."""
    if stats.abs or not np.isfinite([stats.mean, stats.std]).all():
        return None
    if (scale := _full_scale(stats, pixel_scale)) is None:
        return None
    mean, std = ([float(f"{x / scale:.4g}") for x in np.ravel(v)] for v in (stats.mean, stats.std))
    remark = "" if scale in (1, 255) else f"  # of pixels / {scale}"
    return f"Normalize(mean={mean}, std={std}){remark}"


def _full_scale(stats: Stats, pixel_scale: Callable[[], int | None]) -> int | None:
    """Return the pixel value that corresponds to 1, or None if that is not known."""
    if stats.unit:  # `unit` does not rescale floats.
        return 1 if stats.min.min() >= 0 and stats.max.max() <= 1 else None
    return pixel_scale() if stats.dtype.startswith("uint") else None


def _pixel_scale(measured: Measured) -> int | None:
    """Return the same for images of unsigned integers, which may have to be read for it."""
    samples, stats = measured
    if stats.dtype == "uint8" and _first_tiff(samples) is None:
        return 255
    # A raster of over 8 bits holds sensor counts or heights, so its dtype's range means nothing.
    if stats.dtype != "uint8" and bands(samples):
        return None
    # Pooled images have one bit depth, so it is read from the smallest file.
    parts = min(samples, key=lambda sample: sample.nbytes).parts(1 << 16)
    return next((slab.full_scale for part in parts for slab in part.read()), None)


def _first_tiff(samples: Sequence[Sample]) -> ImageSample | None:
    return next((x for x in samples if isinstance(x, ImageSample) and x.named_tiff()), None)


def bands(samples: Sequence[Sample]) -> list[str] | None:
    """Return the descriptions of the first TIFF's bands, if it is a raster."""
    tiff = _first_tiff(samples)
    return None if tiff is None else tiff.band_names()
