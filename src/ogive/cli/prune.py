"""`ogive prune`: its flags, where it may write, and its table."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ogive.cli import messages
from ogive.cli.background import interruptibly
from ogive.core.errors import ArgumentError, WriteError

if TYPE_CHECKING:
    from ogive.measure.pruning.patterns import Pattern
    from ogive.measure.pruning.stored import PruningPlan
    from ogive.sources.checkpoint import Checkpoint
    from ogive.stats.display.table import Table


def prune(
    path: Annotated[
        str,
        Argument(metavar="CHECKPOINT", help="A .safetensors file, an index, or their folder."),
    ],
    amount: Annotated[
        float | None, Option(metavar="SHARE", help="The share of weights to remove, from 0 to 1.")
    ] = None,
    pattern: Annotated[
        str | None,
        Option(metavar="N:M", help="Or keep N of each M weights along the input axis, as in 2:4."),
    ] = None,
    input_axis: Annotated[
        list[str] | None,
        Option(metavar="[GLOB=]AXIS", help="That axis, of all tensors or of these. Repeats."),
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", metavar="OUT", help="A file, or a new folder for a folder or shards."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the table.")] = False,
    select: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Prune these tensors, in place of the default. Repeats."),
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(metavar="GLOB", help="Prune these tensors as well as the default. Repeats."),
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Leave these tensors as they are. Repeats.")
    ] = None,
) -> None:
    """Zero a checkpoint's weights of least magnitude, in a copy.

    By default it takes the floating tensors named *weight with two or more axes, except
    embeddings.
    """
    from ogive.cli import writing
    from ogive.core.atomic import refuse_url
    from ogive.measure.pruning import patterns, stored
    from ogive.measure.pruning.choice import Patterns
    from ogive.sources.checkpoint import find
    from ogive.sources.faults import note, some
    from ogive.stats.display.terminal import Printed

    goal = patterns.checked_goal(amount, pattern, _input_axes(input_axis))
    if dry_run == (output is not None):
        raise ArgumentError("give either -o OUT, to write the pruned copy, or --dry-run")
    refuse_url(output or "")
    globs = Patterns(select or (), include or (), exclude or ())
    with messages.notes(messages.COMPILING):
        checkpoint = find(path)
        to_folder = output is not None and _checked_kind(output, checkpoint) == "folder"
        companions, other_weights = checkpoint.companions() if to_folder else ({}, [])
        plan = interruptibly(lambda: stored.plan(checkpoint, goal, globs))
        if other_weights:
            note(f"did not copy {some(other_weights)}, which may hold the weights unpruned")
        if output is not None and to_folder:
            stored.write_folder(plan, output, companions)
        elif output is not None:
            stored.write_file(plan, output)
    writing.print_table(Printed(_table(plan, goal)))


def _input_axes(flags: list[str] | None) -> dict[str, int] | None:
    axes = {}
    for flag in flags or ():
        glob, _, axis = flag.rpartition("=")
        try:
            axes[glob or "*"] = int(axis)
        except ValueError:
            raise ArgumentError(
                f"--input-axis takes an axis, or GLOB=AXIS as in '*.c_proj.weight=0', not {flag!r}"
            ) from None
    return axes or None


def _checked_kind(output: str, checkpoint: "Checkpoint") -> str:
    """Return whether `output` is a "file" or a "folder".

    Raise if writing it would fail or lose data.
    """
    from ogive.core import atomic
    from ogive.sources.checkpoint import OTHER_WEIGHTS
    from ogive.sources.formats import extension_of

    if output in ("", "-") or extension_of(output) in OTHER_WEIGHTS:
        raise ArgumentError(f"-o takes a .safetensors file or a folder, not {output!r}")
    for path in checkpoint.path, *checkpoint.shards.values():
        with suppress(OSError):
            if os.path.samefile(path, output):
                raise ArgumentError(f"-o {output} would overwrite the input; choose another name")
    real = os.path.realpath(output)
    if real.startswith(os.path.join(os.path.realpath(checkpoint.path), "")):
        raise ArgumentError(f"-o {output} lies inside the input; choose a place beside it")
    if extension_of(output) != ".safetensors":
        _check_folder(output, real)
        kind, probe = "folder", os.path.join(os.path.dirname(real), ".ogive")
    elif len(checkpoint.shards) > 1:
        raise ArgumentError(f"{checkpoint.path} has several shards, so -o must name a new folder")
    elif os.path.exists(real) and not os.path.isfile(real):
        raise ArgumentError(f"-o {output} is not a regular file; choose another name")
    else:
        kind, probe = "file", output
    try:
        atomic.check_writable(probe)
    except WriteError as error:
        raise ArgumentError(str(error).replace(probe, output, 1)) from None
    return kind


def _check_folder(output: str, real: str) -> None:
    if os.path.exists(real) and (not os.path.isdir(real) or os.listdir(real)):
        raise ArgumentError(f"-o {output} exists; name a new folder, or a .safetensors file")
    if os.path.exists(real) and (os.path.samefile(real, ".") or os.path.ismount(real)):
        raise ArgumentError(f"-o {output} cannot be replaced; name a new folder inside it")


def _table(plan: "PruningPlan", goal: "float | Pattern") -> "Table":
    from ogive.sources.faults import counted, some
    from ogive.stats.display.cells import number, printable
    from ogive.stats.display.table import Row, Table

    names = [" = ".join(name for x in group for name in x.names) for group, _ in plan.losses]
    counts = [(group[0].size, loss.removed, loss.zeros) for group, loss in plan.losses]
    totals = tuple(map(sum, zip(*counts, strict=True)))
    labels = [*names, "total", "whole checkpoint"]
    columns = ["weights", "removed", "sparsity"]
    cells = [
        [f"{size:,}", f"{removed:,}", f"{zeros / max(size, 1):.2%}"]
        for size, removed, zeros in [*counts, totals, plan.whole]
    ]
    title = counted(len(names), "tensor")
    if not isinstance(goal, float):
        title += f", {goal.kept} of each {goal.length} kept along the input axis"
        columns.insert(0, "input axis")
        axes = [str(loss.axis) for _, loss in plan.losses]
        cells = [[axis, *row] for axis, row in zip([*axes, "", ""], cells, strict=True)]
    elif totals[1] and plan.threshold is not None:
        title += f", magnitudes up to {number(plan.threshold)} removed"
    rows = [Row(printable(name), "", row) for name, row in zip(labels, cells, strict=True)]
    footer = [f"embeddings left whole: {printable(some(plan.embeddings, 5))}"]
    return Table(title, columns, rows, footer * bool(plan.embeddings))
