"""Where the results of `ogive stats` go: stdout, and the file that `-o` names."""

import os
from contextlib import suppress
from typing import NamedTuple

from rich.console import Console, RenderableType

from ogive.core import atomic
from ogive.core.errors import ArgumentError, WriteError
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.formats import format_of

_UNLIMITED = 1 << 30


class Parcel(NamedTuple):
    json: str
    screen: RenderableType | None
    """None if stdout is to get the JSON."""


def check_path(output: str) -> None:
    """Refuse an output that cannot be written, or that is named like data."""
    if output == "-":
        raise ArgumentError("-o takes a file; --json prints to stdout")
    if any(format_of(os.path.basename(path)) for path in (output, os.path.realpath(output))):
        raise ArgumentError(f"-o {output} names a data file; choose a name such as stats.json")
    try:
        atomic.check_writable(output)
    except WriteError as error:
        raise ArgumentError(str(error)) from None


def check_not_input(output: str, dataset: Dataset) -> None:
    """Refuse an output that is one of the inputs under another name."""
    if not os.path.isfile(output):
        return
    catalog = catalog_of(dataset)
    for path in {x.path for x in catalog.samples} | {x.path for x in catalog.skipped}:
        with suppress(OSError):  # Reading it will tell what is wrong.
            if os.path.samefile(path, output):
                raise ArgumentError(f"-o {output} would overwrite the input {path}")


def deliver(parcel: Parcel, output: str | None) -> None:
    """Save, then print. Long work is not lost to a failure of only one of the two."""
    try:
        if output is not None:
            atomic.write_text(output, parcel.json)
    except WriteError:
        _print(parcel)
        raise
    _print(parcel)


def _print(parcel: Parcel) -> None:
    if parcel.screen is None:
        print(parcel.json, end="", flush=True)
        return
    console = Console()
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = _UNLIMITED  # A line for each row, as grep and sort expect.
    console.print(parcel.screen, crop=False)
