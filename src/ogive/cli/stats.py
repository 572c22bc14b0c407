"""`ogive stats`: its flags, and the order in which things happen."""

import os
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ogive.cli import messages, scheduler, values
from ogive.cli.background import interruptibly
from ogive.core.errors import ArgumentError, BadFileError

if TYPE_CHECKING:
    from ogive.cli.measuring import StatsOptions


def _flag(*names: str, metavar: str | None = None, help: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


def stats(
    paths: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="Files, folders, globs or URLs.", show_default=False),
    ] = None,
    files_from: Annotated[
        str | None,
        _flag(metavar="LIST", help="Read the paths in this list or wav.scp; - is standard input."),
    ] = None,
    per: Annotated[
        str | None,
        _flag(
            metavar="C|INT|none",
            help="The axis to keep: C for images, audio, video and tables, else none.",
        ),
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        _flag("-q", metavar="LEVELS", help="Quantiles, such as 0.01,0.5. Repeats."),
    ] = None,
    method: Annotated[
        str, _flag(metavar="NAME", help="A method of numpy.quantile; linear by default.")
    ] = "linear",
    ddof: Annotated[int, _flag(metavar="N", help="Divide the variance by count - N.")] = 0,
    moments: Annotated[int, _flag(metavar="2|4", help="4 adds skewness and kurtosis.")] = 2,
    cov: Annotated[
        bool, _flag("--cov", help="Add covariances and correlations of channels.")
    ] = False,
    absolute: Annotated[bool, _flag("--abs", help="Measure magnitudes.")] = False,
    where: Annotated[
        list[str] | None,
        _flag(metavar="X", help="Count only where this column, or these files, are not zero."),
    ] = None,
    weights: Annotated[
        list[str] | None,
        _flag(metavar="X", help="Weigh the values by this column, or by these files."),
    ] = None,
    equal_samples: Annotated[
        bool, _flag("--equal-samples", help="Make every file weigh the same.")
    ] = False,
    by: Annotated[
        list[str] | None,
        _flag(metavar="X", help="Group by this column, or by these files of labels. Repeats."),
    ] = None,
    each: Annotated[
        bool, _flag("--each", help="Measure every file, tensor or column apart.")
    ] = False,
    sort: Annotated[
        str | None,
        _flag(metavar="COLUMN", help="Order --each by a column, such as std, 99% or -max."),
    ] = None,
    kind: Annotated[
        str | None,
        _flag(
            metavar="NAME",
            help="image, audio, video, volume, table, array or checkpoint; "
            "by default the commonest.",
        ),
    ] = None,
    select: Annotated[
        list[str] | None, _flag(metavar="GLOB", help="Read only these names. Repeats.")
    ] = None,
    exclude: Annotated[
        list[str] | None, _flag(metavar="GLOB", help="Leave these names out. Repeats.")
    ] = None,
    color: Annotated[
        str, _flag(metavar="NAME", help="rgb (the default), gray or unchanged.")
    ] = "rgb",
    unit: Annotated[
        bool, _flag("--unit", help="Map unsigned integers to 0..1 by their depth.")
    ] = False,
    nodata: Annotated[
        str,
        _flag(metavar="V|auto|none", help="A value to leave out; auto is each file's tag."),
    ] = "auto",
    sample_rate: Annotated[
        int | None, _flag(metavar="HZ", help="Resample audio to this rate.")
    ] = None,
    mono: Annotated[bool, _flag("--mono", help="Average the channels of audio.")] = False,
    delimiter: Annotated[
        str | None,
        _flag(metavar="C", help="The character between a CSV's fields, or tab or whitespace."),
    ] = None,
    header: Annotated[
        str | None,
        _flag(metavar="ROW|none", help="The row of a CSV's names, from 0 without blank lines."),
    ] = None,
    decimal: Annotated[
        str | None, _flag(metavar="C", help="A CSV's decimal mark: a point or a comma.")
    ] = None,
    quote: Annotated[
        str | None, _flag(metavar="C|none", help="The character that encloses a CSV's fields.")
    ] = None,
    skip_bad: Annotated[bool, _flag("--skip-bad", help="List broken files and carry on.")] = False,
    state: Annotated[
        str | None,
        _flag(metavar="FILE", help="Add new inputs to this saved state, and show all it has."),
    ] = None,
    rtol: Annotated[
        float, _flag(metavar="R", help="Allow quantiles this relative error, to bound a state.")
    ] = 0,
    max_count: Annotated[
        int | None,
        _flag(metavar="N", help="Keep only the tails that -q needs of up to N values each."),
    ] = None,
    as_json: Annotated[
        bool, _flag("--json", help="Print the Stats file in place of the table.")
    ] = False,
    output: Annotated[str | None, _flag("-o", metavar="FILE", help="Save the Stats file.")] = None,
    html: Annotated[
        str | None, _flag(metavar="FILE", help="Write a report, as one self-contained page.")
    ] = None,
    memory: Annotated[str, _flag(metavar="SIZE", help="Working memory; 1GiB by default.")] = "1GiB",
    threads: Annotated[
        int | None, _flag(metavar="N", help="Threads; by default one for each core.")
    ] = None,
    address: Annotated[
        str | None,
        _flag("--scheduler", metavar="ADDRESS", help="Read on this Dask scheduler's workers."),
    ] = None,
) -> None:
    """Print exact statistics of images, audio, video, volumes, tables, arrays or checkpoints."""
    from ogive.cli import measuring, path_lists, report, sorting, writing
    from ogive.sources.catalog import Catalog, Sieve
    from ogive.sources.dataset import Dataset, alike, catalog_of, listed
    from ogive.sources.options import CsvOptions, Options

    if not paths and files_from is None:
        raise ArgumentError("give a PATH to measure, or a list of them with --files-from")
    job = measuring.StatsOptions(
        per=values.per(per),
        quantiles=values.levels(quantiles or ()),
        method=method,
        ddof=ddof,
        moments=moments,
        cov=cov,
        absolute=absolute,
        where=values.once("--where", where),
        weights=values.once("--weights", weights),
        by=values.by(by or ()),
        equal_samples=equal_samples,
        rtol=rtol,
        max_count=max_count,
        memory=memory,
        threads=threads,
    )
    job.checked()
    if cov and each:
        raise ArgumentError("--cov compares the channels of all samples together; leave out --each")
    _check_metering(job, state, each, html, address)
    key = None if sort is None else sorting.sort_key(sort, job, each)
    csv = CsvOptions.checked(delimiter, values.header(header), decimal, quote)
    options = Options.checked(color, values.nodata(nodata), sample_rate, mono)
    options = replace(options, csv=csv, unmeasured=job.named_columns())
    if address is not None:
        scheduler.host_and_port(address)
    outputs = {flag: path for flag, path in [("-o", output), ("--html", html)] if path is not None}
    if state is not None:
        writing.check_state_path("--state", state)
    written = outputs if state is None else outputs | {"--state": state}
    writing.check_paths(written)
    listing = path_lists.PathList([], [])
    if files_from is not None:
        writing.check_not_list(written, files_from)
        with messages.notes(messages.COMPILING):
            listing = path_lists.read(files_from)
    paths = [*(paths or ()), *listing.paths]
    recorder = None
    if html is not None:
        from ogive.cli.page import Recorder

        recorder = Recorder(paths, each)

    on_error = "skip" if skip_bad else "raise"

    def lister(sieve: Sieve | None = None) -> Dataset:
        found = listed(paths, kind, select or None, exclude, options, unit, on_error, sieve)
        return path_lists.named_by_keys(found, listing)

    def check(catalog: Catalog) -> None:
        writing.check_not_inputs(written, catalog)
        if isinstance(job.by, list) and catalog.kind != "table":
            raise ArgumentError(
                "--by repeats only for the columns of a table; give one file, folder or glob"
            )

    def work() -> writing.Rendered:
        if state is not None:
            from ogive.cli import growing

            reading = growing.reading_settings(options, select, exclude, unit)
            total = growing.updated(state, lister, job, reading, check)
            return growing.rendered(total, job.quantiles, as_json, output is not None)
        check(catalog := catalog_of(dataset := lister()))

        def measure(own: measuring.StatsOptions) -> measuring.StatsRun:
            if not each:
                return measuring.pooled(alike(dataset), own)
            run = measuring.measure_each(dataset, own)
            return run._replace(results=sorted(run.results, key=key)) if key else run

        with scheduler.connected(address) as client:
            own = replace(job, client=client)
            found, page = recorder.run(measure, own, catalog) if recorder else (measure(own), "")
        if not as_json and (warning := report.normalize_warning(found)):
            messages.say("note", warning)
        return writing.Rendered(
            json=report.as_json(found) if as_json or output is not None else "",
            html=page,
            screen=None if as_json else report.for_screen(found),
        )

    with messages.notes(messages.COMPILING), recorder or nullcontext():
        try:
            rendered = interruptibly(work)
        except BadFileError as error:
            from ogive.sources.formats import format_of

            # A file of an unknown format that was named is an error even with the flag.
            name = os.path.basename(error.path)  # A table's row follows its name after a colon.
            if not skip_bad and (format_of(name) or format_of(name.partition(":")[0])):
                error.add_note("--skip-bad leaves broken files out")
            raise
    writing.write_and_print(rendered, outputs)


def _check_metering(
    job: "StatsOptions", state: str | None, each: bool, html: str | None, address: str | None
) -> None:
    """Refuse bad bounds, and the flags that cannot go with those that measure through a meter."""
    if job.rtol or job.max_count is not None:
        from ogive.measure.metering.settings import checked_bounds

        checked_bounds(job.rtol, job.max_count)
    metering = {"--state": state is not None, "--rtol": job.rtol, "--max-count": job.max_count}
    others = {
        "--each": each and state is not None,
        "--html": html is not None,
        "--scheduler": address is not None,
    }
    own, other = (next(filter(flags.get, flags), None) for flags in (metering, others))
    if own and other:
        raise ArgumentError(f"{own} does not work with {other}; leave one of them out")
