"""Writing results to stdout, and to the files that `-o` and `--html` name."""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from rich.console import Console, RenderableType

from ogive.core import atomic
from ogive.core.errors import ArgumentError, WriteError
from ogive.measure.metering.state_file import is_state
from ogive.sources.archives.names import archives_along
from ogive.sources.catalog import Catalog
from ogive.sources.formats import ZARR_MARKS, format_of

_UNLIMITED = 1 << 30
_USUAL_NAMES = {"-o": "stats.json", "--html": "report.html", "--state": "data.state"}


class Rendered(NamedTuple):
    """The results of `ogive stats` in each form that was asked for."""

    json: str
    html: str
    screen: RenderableType | None
    """None if stdout is to get the JSON."""


def check_paths(outputs: Mapping[str, str], example: str | None = None) -> None:
    """Refuse an output that cannot be written, looks like data or a state, or is given twice."""
    for flag, output in outputs.items():
        atomic.refuse_url(output)
        usual = example or _USUAL_NAMES[flag]
        if output == "-" and flag == "-o":
            raise ArgumentError("-o takes a file; --json prints to stdout")
        if flag != "-o" and output[:1] in ("-", ""):  # Its value was forgotten.
            raise ArgumentError(f"{flag} takes a file such as {usual}, not {output!r}")
        names = [os.path.basename(path) for path in (output, os.path.realpath(output))]
        if any(format_of(name) or name in ZARR_MARKS for name in names):
            raise ArgumentError(f"{flag} {output} names a data file; choose a name such as {usual}")
        try:
            atomic.check_writable(output)
        except WriteError as error:
            raise ArgumentError(str(error)) from None
    for (flag, output), (other, path) in combinations(outputs.items(), 2):
        if os.path.realpath(output) == os.path.realpath(path):
            raise ArgumentError(f"{flag} and {other} both name {output}; give each its own file")
    for flag, output in outputs.items():
        usual = example or _USUAL_NAMES[flag]
        if usual != _USUAL_NAMES["--state"] and is_state(output):
            raise ArgumentError(
                f"{flag} {output} would overwrite a saved state; choose a name such as {usual}"
            )


def check_state_path(flag: str, path: str) -> None:
    """Refuse what `check_paths` does, and also pipes and devices, which cannot be read back."""
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        raise ArgumentError(f"{flag} takes a regular file such as data.state, not {path!r}")
    check_paths({flag: path}, _USUAL_NAMES["--state"])


def check_not_inputs(outputs: Mapping[str, str], catalog: Catalog) -> None:
    """Refuse an output that is one of the inputs under another name."""
    for flag, output in outputs.items():
        if not os.path.isfile(output):
            continue
        for path in {x.path for x in catalog.samples} | {x.path for x in catalog.skipped}:
            path = next(filter(os.path.isfile, archives_along(path)), path)
            with suppress(OSError):  # Reading it will tell what is wrong.
                if os.path.samefile(path, output):
                    raise ArgumentError(f"{flag} {output} would overwrite the input {path}")


def check_not_list(outputs: Mapping[str, str], source: str) -> None:
    """Refuse an output that is the list of `--files-from`."""
    for flag, output in outputs.items():
        if os.path.realpath(output) == os.path.realpath(source):
            raise ArgumentError(f"{flag} {output} would overwrite the list of --files-from")


def write_and_print(rendered: Rendered, outputs: Mapping[str, str]) -> None:
    """Write the files and then print. A file that fails does not stop the other outputs."""
    failures = []
    for flag, output in outputs.items():
        try:
            atomic.write_text(output, rendered.html if flag == "--html" else rendered.json)
        except WriteError as error:
            failures.append(str(error))
    if rendered.screen is None:
        print(rendered.json, end="", flush=True)
    else:
        print_table(rendered.screen)
    if failures:
        raise WriteError("; ".join(failures))


def print_table(table: RenderableType) -> None:
    console = Console()
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _UNLIMITED  # A line for each row, as grep and sort expect.
    console.print(table, crop=False)
