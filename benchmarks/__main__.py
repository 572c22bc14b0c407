import argparse
import os
from collections.abc import Callable, Collection

from benchmarks import report
from benchmarks.timing import THREADS, measure

os.environ["POLARS_MAX_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(THREADS)

README = report.DOCS.parent / "README.md"
Chooser = Callable[[Collection[str]], Collection[str]]
EFFORT = {
    "size": (5, 4.0),
    "sweep": (5, 0.2),
    "sizes": (15, 1.0),
    "files": (15, 6.0),
    "readers": (9, 2.0),
    "small-objects": (5, 10.0),
    "large-objects": (5, 10.0),
    "jobs": (5, 4.0),
    "pipelines": (15, 6.0),
    "operators": (9, 1.0),
    **dict.fromkeys(("warps", "filters", "reductions", "colour", "random", "shapes"), (15, 0.7)),
    **dict.fromkeys(("boxes", "pipeline-readers", "video"), (15, 0.7)),
    "programs": (7, 4.0),
}
"""Rounds and patience, where the usual would take too long or be too noisy."""


def on_cpu(chosen: Chooser, dry_run: bool) -> None:
    import cv2
    import torch

    from benchmarks import (
        arrays,
        audio,
        axes,
        charts,
        containers,
        cores,
        covariance,
        files,
        first_calls,
        front_ends,
        grouped_moments,
        growing,
        histograms,
        large_objects,
        metrics,
        pipelines,
        preprocessing,
        pruning,
        rasters,
        remote_files,
        robots,
        robust,
        size,
        sizes,
        streams,
        tables,
        weighted_quantiles,
    )  # fmt: skip

    sections = {
        "headline": [arrays.headline],
        "files": [
            files.jpegs,
            files.shards,
            files.start_up,
            growing.one_percent_more,
            arrays.small,
        ],
        "readers": [rasters.cases, containers.cases, tables.cases],
        "small-objects": [remote_files.jpegs],
        "large-objects": [large_objects.moments],
        "jobs": [pruning.cases, robots.cases],
        "streams": [streams.meters, streams.small, metrics.averages],
        "size": [size.percentiles],
        "pipelines": [pipelines.in_memory, pipelines.jpegs],
        "operators": [pipelines.operators],
        **preprocessing.SECTIONS,
        "large-jpegs": [pipelines.large_jpegs],
        "audio": [audio.features],
        "front-ends": [front_ends.cases],
        "audio-operators": [audio.operators],
        "axes": [axes.medians, axes.moments, axes.higher_moments],
        "more-statistics": [
            covariance.cases,
            histograms.cases,
            robust.cases,
            weighted_quantiles.cases,
            grouped_moments.cases,
        ],
        "sizes": [sizes.cases],
        "sweep": [axes.sweep],
        "distributions": [arrays.distributions],
    }
    torch.set_num_threads(THREADS)
    cv2.setNumThreads(THREADS)
    in_new_processes = {"first-calls": first_calls.table, "cores": cores.table}
    plots = {"sweep": charts.curves, "sizes": charts.by_size}
    for name in chosen([*in_new_processes, *sections]):
        if name in in_new_processes:
            print(table := in_new_processes[name](), flush=True)
            if not dry_run:
                report.write(name, table)
            continue
        rows = [
            report.shown(measure(case, *EFFORT.get(name, ())))
            for cases in sections[name]
            for case in cases()
        ]
        if not dry_run:
            report.write("machine", report.machine())
            page = report.OPERATORS if name in preprocessing.SECTIONS else report.MAIN
            report.write(name, plots.get(name, report.table)(rows), page)
            if name == "pipelines":
                report.write("epochs", report.growth(pipelines.memory_by_epoch()))
            if name == "audio":
                report.write("clips", audio.long_clips())
            if name == "jobs":
                report.write("pruning-memory", pruning.memory())
            if name == "large-objects":
                report.write("large-objects-memory", large_objects.memory())
            if name == "size":
                report.write("size-files", size.files())
                report.write("tallies", size.tallies(), report.DOCS / "size.md")
            if name == "headline":
                charts.bars(rows, name)
                report.write("readme", report.summary(rows), README)


def on_cuda(chosen: Chooser, dry_run: bool) -> None:
    import torch

    from benchmarks import cuda, cuda_operators

    if not torch.cuda.is_available():
        raise SystemExit("--device cuda needs a GPU, and a build of torch for CUDA")
    sections = {"headline": cuda.headline, "shapes": cuda.others, "operators": cuda_operators.cases}
    print(cuda.machine())
    torch.manual_seed(0)
    for name in chosen(sections):
        rows = [report.shown(cuda.timed(case)) for case in sections[name]()]
        if not dry_run:
            report.write("cuda-machine", cuda.machine())
            report.write("cuda-" + name, report.table(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time ogive and rewrite docs/performance.md.")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", nargs="+", metavar="SECTION")
    parser.add_argument("--dry-run", action="store_true", help="print, and leave the docs alone")
    options = parser.parse_args()

    def chosen(sections: Collection[str]) -> Collection[str]:
        if unknown := set(options.only or ()) - set(sections):
            parser.error(
                f"no section is called {unknown.pop()}; choose among {', '.join(sections)}"
            )
        return options.only or sections

    (on_cuda if options.device == "cuda" else on_cpu)(chosen, options.dry_run)


if __name__ == "__main__":  # Dask's workers import this module.
    main()
