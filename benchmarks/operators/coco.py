"""`readers.coco`, with each kind of mask."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.dali import agrees, both
from benchmarks.programs.detection import write_dataset
from benchmarks.timing import Case

BATCH = 64


def _read(fn: Any, **arguments: Any) -> Any:
    """Return the outputs last first, since the first one is compared."""
    return tuple(fn.readers.coco(ratio=True, ltrb=True, **arguments))[::-1]


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        dataset = {"file_root": folder, "annotations_file": write_dataset(folder, 4 * BATCH)}
        for masks in ({}, {"polygon_masks": True}, {"pixelwise_masks": True}):
            ours, theirs = both(partial(_read, **dataset, **masks), {}, BATCH)
            work = f"`readers.coco({''.join(f'{name}=True' for name in masks)})`"
            # DALI's reader always works ahead, so only a run of batches shows what one costs it.
            yield Case(work, ours, {"DALI": theirs}, agrees(theirs, 0), repeat=16)
