import argparse
import os

from benchmarks.timing import THREADS, measure

os.environ["POLARS_MAX_THREADS"] = os.environ["NUMBA_NUM_THREADS"] = str(THREADS)

EFFORT = {
    "size": (5, 4.0),
    "sweep": (5, 0.2),
    "files": (15, 6.0),
    "pipelines": (15, 6.0),
    "operators": (9, 1.0),
}
"""Rounds and patience, where the usual would take too long or be too noisy."""


def main() -> None:
    import cv2
    import torch

    from benchmarks import arrays, audio, axes, files, metrics, pipelines, report, size, streams

    sections = {
        "headline": [arrays.headline],
        "files": [files.jpegs, files.start_up, arrays.small],
        "streams": [streams.meters, streams.small, metrics.averages],
        "size": [size.percentiles],
        "pipelines": [pipelines.in_memory, pipelines.jpegs],
        "operators": [pipelines.operators],
        "audio": [audio.features],
        "audio-operators": [audio.operators],
        "axes": [axes.medians, axes.moments],
        "sweep": [axes.sweep],
        "distributions": [arrays.distributions],
    }
    parser = argparse.ArgumentParser(description="Time ogive and rewrite docs/performance.md.")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--dry-run", action="store_true", help="print, and leave the docs alone")
    options, readme = parser.parse_args(), report.DOCS.parent / "README.md"
    torch.set_num_threads(THREADS)
    cv2.setNumThreads(THREADS)
    for name in options.only:
        rows = []
        for cases in sections[name]:
            for case in cases():
                rows.append(measure(case, *EFFORT.get(name, ())))
                print(" | ".join(report.cells(rows[-1]).values()).replace("**", ""), flush=True)
        if not options.dry_run:
            report.write("machine", report.machine())
            report.write(name, report.curves(rows) if name == "sweep" else report.table(rows))
            if name == "pipelines":
                report.write("epochs", report.growth(pipelines.memory_by_epoch()))
                report.write("readme-" + name, report.summary(rows), readme)
            if name == "audio":
                report.write("clips", audio.long_clips())
                report.write("readme-audio", report.summary(rows[:1]), readme)
            if name == "size":
                report.write("size-files", size.files())
                report.write("tallies", size.tallies(), report.DOCS / "size.md")
            if name == "headline":
                report.bars(rows, name)
                report.write("readme", report.summary(rows), readme)


if __name__ == "__main__":  # Dask's workers import this module.
    main()
