"""`ogive stats --state`, and what it and `ogive merge` show of a state."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import Any

from ogive.cli import measuring, messages, report, writing
from ogive.core.errors import ArgumentError
from ogive.core.messages import argument
from ogive.measure.growing.listing import Lister
from ogive.measure.growing.run import Run
from ogive.measure.growing.state import (
    Record,
    State,
    check_same_settings,
    locked,
    spill_folder,
)
from ogive.measure.metering.results import for_levels
from ogive.sources import urls
from ogive.sources.catalog import Catalog, subject_of
from ogive.sources.faults import counted
from ogive.sources.options import Options
from ogive.stats import file
from ogive.stats.display.table import Entry


def reading_settings(
    options: Options, select: list[str] | None, exclude: list[str] | None, unit: bool
) -> dict[str, Any]:
    """Return the flags that say how files are read, as a state records them."""
    nodata = "none" if options.nodata is None else options.nodata
    return {
        "select": sorted(set(select or ())),
        "exclude": sorted(set(exclude or ())),
        "color": options.color,
        "unit": unit,
        "nodata": "auto" if options.use_tags else nodata,
        "sample_rate": options.sample_rate,
        "mono": options.mono,
        **asdict(options.csv),
    }


def updated(
    path: str,
    lister: Lister,
    job: measuring.StatsOptions,
    reading: dict[str, Any],
    check: Callable[[Catalog], None],
) -> State:
    """Add to the state at `path` the files that it has not seen, and save it."""

    def new_state(catalog: Catalog, companions: Mapping[str, Any]) -> State:
        histogram = measuring.draws_histograms(catalog, replace(job, **companions))
        meter = job.meter(catalog, histogram, spill_folder(path))
        record = Record({}, catalog.kind, catalog.layout, catalog.in_rows)
        record.settings = _settings(job, record) | reading
        record.bands = report.bands(catalog.samples)
        return State(meter, record)

    companions = {x: own for x in ("where", "weights", "by") if (own := getattr(job, x))}
    with locked(path):
        state = State.load(path, job.memory, job.threads) if os.path.exists(path) else None
        if state:
            _check_continues(path, state, job, reading)
        run = Run(path, state, lister, companions, new_state, job.checked().memory)
        return run.complete(check)


def _settings(job: measuring.StatsOptions, record: Record) -> dict[str, Any]:
    """Return the flags that say what is measured. The state may answer any levels of `-q`."""
    per = measuring.axis_of(job.per, record.kind, record.layout)
    settings: dict[str, Any] = {"per": "none" if per is None else per, "abs": job.absolute}
    for name in "method", "ddof", "moments", "cov", "equal_samples", "rtol", "max_count":
        settings[name] = getattr(job, name)
    settings["rtol"] = job.rtol or None
    for name in "where", "weights", "by":
        # Files may lie in new folders, and each input has a record of its own partners.
        given = getattr(job, name)
        if given is not None:
            given = urls.shown(given) if isinstance(given, str) else list(map(urls.shown, given))
        settings[name] = given if record.kind == "table" or record.in_rows else given is not None
    return settings


def _check_continues(
    path: str, state: State, job: measuring.StatsOptions, reading: dict[str, Any]
) -> None:
    """Refuse a run that does not fit a state, before any file is listed."""
    if (record := state.record) is None:
        raise ArgumentError(
            f"{path} came from Meter.save, so it does not know which inputs it has seen; give "
            + argument("state") + " another file, and combine the two with ogive merge"
        )  # fmt: skip
    settings = _settings(job, record) | reading
    remedy = "give the same options, or another state"
    check_same_settings(path, record.settings, "this run", settings, remedy)
    if kept := state.meter._reducer.state:
        for_levels(state.meter._reducer, kept.accumulators, job.checked().ascending)


def rendered(
    state: State, levels: list[float] | None, as_json: bool, saves_json: bool
) -> writing.Rendered:
    """Return the statistics of a state as `ogive stats` shows those of files."""
    stats = state.meter.compute(levels)
    text = file.dumps(stats.to_dict()) if as_json or saves_json else ""
    if as_json:
        return writing.Rendered(text, "", None)
    record, files = state.record, state.meter._reducer.files
    if record is None or files is None:
        entry = Entry(stats, "", [str(label) for label in stats.labels or ()])
        return writing.Rendered(text, "", report.screen("the saved data", [entry], stats.skipped))
    subject = subject_of(record.kind, record.samples, files.audio[0] if files.audio else None)
    per, line = record.settings["per"], None
    by_channel = measuring.keeps_channels(per, record.kind)
    labels = report.channel_names(stats, record.bands) if by_channel and stats._kept_shape else ()
    if record.kind == "table":
        subject += ", " + counted(record.rows, "row")
        labels = stats.labels or ()
    entry = Entry(stats, "", labels)
    if record.kind == "image" and stats.groups is None and (by_channel or per == "none"):
        # A raster of over 8 bits holds sensor counts or heights, so its range means nothing.
        scale = None if record.bands and stats.dtype != "uint8" else files.full_scale
        line = report.normalize_call(stats, lambda: scale)
    if line and (warning := report.constant_channels(entry)):
        messages.say("note", warning)
    return writing.Rendered(text, "", report.screen(subject, [entry], stats.skipped, line))
