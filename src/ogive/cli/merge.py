"""`ogive merge`: the statistics of several saved states together."""

from contextlib import nullcontext
from typing import Annotated

from typer import Argument, Option

from ogive.cli import messages
from ogive.cli.background import interruptibly


def merge(
    states: Annotated[
        list[str],
        Argument(metavar="STATE", help="Files that stats --state saved.", show_default=False),
    ],
    output: Annotated[
        str | None, Option("-o", metavar="STATE", help="Save the merged state.", show_default=False)
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the Stats file in place of the table.")
    ] = False,
) -> None:
    """Print the statistics of several saved states together."""
    from ogive.cli import growing, writing
    from ogive.measure.growing.merge import check_replaceable, merged
    from ogive.measure.growing.state import locked
    from ogive.measure.metering.settings import checked_path

    paths = list(map(checked_path, states))
    if output is not None:
        writing.check_state_path("-o", output)

    def work() -> writing.Rendered:
        with nullcontext() if output is None else locked(output):
            total = merged(paths)
            if output is not None:
                check_replaceable(output, paths, total)
                total.save(output)
        return growing.rendered(total, None, as_json, False)

    with messages.notes(messages.COMPILING):
        rendered = interruptibly(work)
    writing.write_and_print(rendered, {})
