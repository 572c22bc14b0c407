"""nnU-Net's training pipeline, as examples/segment_volumes.py has it, under ogive and DALI."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import THREADS, Case

_EXAMPLE = Path(__file__).parents[2] / "examples" / "segment_volumes.py"
PATCH = (128, 128, 128)
CHANNELS, SHAPE = 4, (136, 168, 136)
"""The size of a brain scan with four modalities, once it is cropped to the brain."""


def _program(package: str, may_map: bool = True) -> dict[str, Any]:
    source = _EXAMPLE.read_text().replace("ogive.compat.dali", package)
    if not may_map:
        source = source.replace("fn.readers.numpy(", "fn.readers.numpy(dont_use_mmap=True, ")
    names: dict[str, Any] = {"__name__": _EXAMPLE.stem}
    exec(compile(source, _EXAMPLE, "exec"), names)
    return names


def _check(outputs: Any) -> None:
    scans, labels = (output.as_array() for output in outputs)
    assert scans.shape[1:] == (CHANNELS, *PATCH)
    assert labels.shape[1:] == (1, *PATCH)
    # Objects are brighter, so this fails unless each scan has been moved as its labels have.
    assert np.corrcoef(scans[:, 0].ravel(), labels.ravel())[0, 1] > 0.3


def _case(folder: str, size: int, may_map: bool) -> Case:
    # Neither works ahead, which would slow whatever is timed next.
    options = dict.fromkeys(("exec_async", "exec_pipelined", "exec_dynamic"), False)
    ours, theirs = (
        _program(package, may_map)["training"](
            folder,
            PATCH,
            batch_size=size,
            num_threads=THREADS,
            seed=0,
            prefetch_queue_depth=1,
            **options,
        )
        for package in ("ogive.compat.dali", "nvidia.dali")
    )
    _check(theirs.run())
    for _ in range(16 // size):  # Some kernels are compiled only once a draw needs them.
        ours.run()
    work = f"nnU-Net's pipeline, {size} patches of 4 x 128^3 from `.npy`"
    return Case(work + ", `dont_use_mmap`" * (not may_map), ours.run, {"DALI": theirs.run}, _check)


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        _program("ogive.compat.dali")["make_scans"](folder, 8, SHAPE, CHANNELS)
        for size, may_map in (2, True), (2, False), (8, False):
            yield _case(folder, size, may_map)
