"""The list of commands, and the mapping from errors to exit statuses."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ogive import __version__
from ogive.cli import messages
from ogive.cli.export import export
from ogive.cli.merge import merge
from ogive.cli.prune import prune
from ogive.cli.stats import stats
from ogive.cli.warmup import warmup
from ogive.core.errors import ArgumentError, ArgumentTypeError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
app.command()(stats)
app.command()(merge)
app.command()(prune)
app.add_typer(export, name="export")
app.command()(warmup)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"ogive {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _ogive(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Exact statistics of image folders, arrays and checkpoints."""


def run(arguments: Sequence[str]) -> int:
    """Run one command, flush its output and return its exit status."""
    status = 0
    try:
        try:
            typer.main.get_command(app).main(list(arguments), prog_name="ogive")
        except SystemExit as ending:
            status = int(ending.code or 0)
        print(end="", file=sys.stdout, flush=True)
    except BrokenPipeError:
        return 1
    except Exception as error:
        messages.say("error", messages.explained(error))
        return 2 if isinstance(error, ArgumentError | ArgumentTypeError) else 1
    return status
