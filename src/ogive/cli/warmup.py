"""`ogive warmup`: compiling kernels ahead of their first use."""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from ogive.cli import messages
from ogive.cli.background import interruptibly
from ogive.core.errors import ArgumentError, WriteError
from ogive.core.temporary import removed_afterwards


def warmup(
    dtype: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Only this dtype, in place of the common ones. Repeats.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Compile the kernels now, so that no later run has to wait."""
    from rich import progress
    from rich.console import Console

    from ogive.cli import workload
    from ogive.core.dtypes import ALL
    from ogive.kernels.compiler import cache
    from ogive.sources.faults import counted

    names = list(dict.fromkeys(dtype or workload.COMMON))
    if unknown := [name for name in names if name not in ALL]:
        raise ArgumentError(f"--dtype must be one of {', '.join(ALL)}; not {unknown[0]!r}")
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("compiling for {task.description}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    unsaved = len(cache.unsaved)
    task = bar.add_task(names[0], total=len(names))
    folder = Path(tempfile.mkdtemp(prefix="ogive-"))
    with removed_afterwards(folder), messages.notes() as notes:
        for name in names:
            before = notes.compiled
            with bar:
                bar.update(task, description=name)
                calls = workload.calls(name, folder)
                for call in calls:
                    interruptibly(call)
                    bar.advance(task, 1 / len(calls))
            if len(cache.unsaved) > unsaved:
                raise WriteError(
                    f"the kernels could not be saved in {' or '.join(map(str, cache.places()))}, "
                    "so later runs would compile them again; "
                    "set OGIVE_CACHE_DIR to a folder that can be written"
                )
            new = notes.compiled - before
            print(
                f"{name}: " + (f"compiled {counted(new, 'kernel')}" if new else "ready"), flush=True
            )
