"""`ogive export`: writing statistics into other projects' files, and showing old beside new."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from ogive.cli import messages
from ogive.cli.background import interruptibly
from ogive.core.atomic import refuse_url
from ogive.core.errors import ArgumentError, DataError

if TYPE_CHECKING:
    from ogive.export.lerobot.stored import Difference

export = Typer(
    help="Write statistics into another project's files.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _path(metavar: str, help: str) -> Any:
    return Argument(metavar=metavar, help=help, show_default=False)


@export.command()
def huggingface(
    stats: Annotated[str, _path("STATS.json", "Per-channel statistics, from `ogive stats -o`.")],
    config: Annotated[
        str, _path("PREPROCESSOR_CONFIG.json", "The file to change, or the model's folder.")
    ],
) -> None:
    """Set image_mean and image_std of a Transformers image processor."""
    from ogive.export import huggingface

    refuse_url(config)
    with messages.notes():
        path, old, new = huggingface.export(stats, config)
    _print_table([["", "old", "new"], *([x, _shown(old[x]), _shown(new[x])] for x in new)], "<<<")
    _print_line(f"{path} is up to date" if old == new else f"wrote {path}")


@export.command()
def lerobot(
    root: Annotated[str, _path("ROOT", "The folder that holds meta/ and data/.")],
    check: Annotated[
        bool, Option("--check", help="Only compare; the exit status is 1 if they differ.")
    ] = False,
    videos: Annotated[
        bool, Option("--videos", help="Also measure the cameras, decoding every frame.")
    ] = False,
) -> None:
    """Recompute meta/stats.json of a LeRobot v3.0 dataset exactly."""
    from ogive.export import jsonfile
    from ogive.export.lerobot import info, recompute, stored
    from ogive.sources.faults import counted

    refuse_url(root)
    with messages.notes(messages.COMPILING):
        dataset = info.read(root)
        old = stored.read(dataset)
        if not check:
            jsonfile.check_writable(old.path)
        measured = interruptibly(lambda: recompute.entries(dataset, videos))
        old = stored.read(dataset)  # It may have been edited in the meantime.
        found = stored.differences(old, measured)
    stale = {name: differences for name, differences in found.items() if differences}
    done = None if check else stored.replace(old, measured)
    _print_line(f"{counted(dataset.frames, 'frame')}, {counted(len(found), 'feature')}")
    if stale:
        labels = {feature.name: feature.labels for feature in dataset.features}
        rows = [row for name, x in stale.items() for row in _rows(name, labels[name], x)]
        _print_table([["", "", "differ", "most at", "old", "new"], *rows], "<<><>>")
    if check and stale:
        raise DataError(
            f"{old.path} differs from the data in {counted(len(stale), 'feature')}; "
            "run without --check to rewrite it"
        )
    _print_line(done or f"{old.path} is up to date")


@export.command()
def nnunet(
    root: Annotated[str, _path("DATASET", "The folder that holds dataset.json.")],
    output: Annotated[
        str,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="The file to write. nnU-Net looks for dataset_fingerprint.json in the dataset's "
            "folder in nnUNet_preprocessed.",
            show_default=False,
        ),
    ],
    memory: Annotated[
        str, Option(metavar="SIZE", help="Working memory; 1GiB by default.", show_default=False)
    ] = "1GiB",
    threads: Annotated[
        int | None,
        Option(metavar="N", help="Threads; by default one for each core.", show_default=False),
    ] = None,
) -> None:
    """Write the fingerprint of an nnU-Net dataset, from every foreground voxel."""
    from ogive.export.nnunet import cases, fingerprint
    from ogive.sources.faults import counted

    request = fingerprint.checked(memory, threads)
    with messages.notes(messages.COMPILING):
        dataset = cases.read(root)
        fingerprint.check_output(output, dataset)
        found = interruptibly(lambda: fingerprint.measure(dataset, request))
    fingerprint.write(output, found)
    _print_line(
        f"{counted(len(dataset.cases), 'case')}, {counted(len(dataset.channels), 'channel')}"
    )
    channels = zip(dataset.channels, found[fingerprint.INTENSITIES].items(), strict=True)
    rows = [[f"{i} {name}", *map(_shown, x.values())] for name, (i, x) in channels]
    _print_table([["", "min", "max", "mean", "std", "0.5%", "50%", "99.5%"], *rows], "<>>>>>>>")
    _print_line(f"wrote {output}")


@export.command()
def cmvn(
    paths: Annotated[
        list[str],
        _path(
            "LIST_OR_FOLDER...",
            "Recordings, folders of them, a wav.scp, or a list that ends in .txt, .list or .lst.",
        ),
    ],
    format: Annotated[
        str,
        Option("--format", metavar="wenet|kaldi|espnet", help="The toolkit that will read it."),
    ],
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="The file to write.")],
    mels: Annotated[int, Option(metavar="N", help="The number of mel filters.")] = 80,
    sample_rate: Annotated[
        int | None, Option(metavar="HZ", help="Resample to this rate; by default the files' own.")
    ] = None,
    mono: Annotated[bool, Option("--mono", help="Average the channels of each file.")] = False,
    threads: Annotated[
        int | None,
        Option(metavar="N", help="Threads; by default one for each core.", show_default=False),
    ] = None,
) -> None:
    """Write the global CMVN statistics of Kaldi's filter banks, for WeNet, Kaldi or ESPnet."""
    from ogive.cli import path_lists, writing
    from ogive.core import checks
    from ogive.export import cmvn
    from ogive.fn._front_ends import MOST_FILTERS
    from ogive.sources import dataset
    from ogive.sources.faults import counted

    checks.choice("--format", format, cmvn.FORMATS)
    checks.whole("--mels", mels, 1, MOST_FILTERS)
    if threads is not None:
        checks.whole("--threads", threads, 1)
    cmvn.check_output(output, format)
    if os.path.realpath(output) in map(os.path.realpath, paths):
        raise ArgumentError(f"-o {output} would overwrite an input; choose another name")
    with messages.notes():
        files = path_lists.expanded(paths)
        catalog = dataset.catalog_of(
            interruptibly(
                lambda: dataset.open(files, kind="audio", sample_rate=sample_rate, mono=mono)
            )
        )
        writing.check_not_inputs({"-o": output}, catalog)
        found = interruptibly(lambda: cmvn.measure(catalog, mels, threads))
    cmvn.write(output, format, found)
    sizes = counted(found.frames, "frame"), counted(mels, "bin")
    _print_line(f"{catalog.subject(len(catalog.samples))}, {sizes[0]} of {sizes[1]}")
    _print_line(f"wrote {output}")


def _rows(name: str, labels: list[str], differences: "list[Difference]") -> Iterator[list[str]]:
    for number, x in enumerate(differences):
        where = ["", ""]
        if x.entries > 1:
            where = [f"{x.differing} of {x.entries}", labels[x.entry] if labels else str(x.entry)]
        digits = 4
        if isinstance(x.old, float):
            digits = next((n for n in range(4, 17) if f"{x.old:.{n}g}" != f"{x.new:.{n}g}"), 17)
        values = _shown(x.old, digits), _shown(x.new, digits)
        yield [name * (not number), x.statistic, *where, *values]


def _shown(value: Any, digits: int = 4) -> str:
    from ogive.stats.display.cells import number

    if isinstance(value, list):
        return f"[{', '.join(_shown(x, digits) for x in value)}]"
    if isinstance(value, float):
        return number(value, digits)
    return "none" if value is None else str(value)


def _print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    from rich.cells import cell_len

    from ogive.stats.display.cells import printable

    rows = [[printable(text) for text in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        padded = (f"{x:{side}{width + len(x) - cell_len(x)}}" for x, side, width in cells)
        print("  ".join(padded).rstrip(), flush=True)


def _print_line(text: str) -> None:
    _print_table([[text]], "<")
