"""Pipelines with conditionals, beside DALI."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from nvidia import dali
from nvidia.dali.pipeline import pipeline_def

import ogive as og
from benchmarks.dali import Graph, agrees
from benchmarks.timing import THREADS, Case

BATCH = 64


def sometimes_mirrored(fn: Any, x: Any, pick: Any) -> Any:
    if pick < 2:
        x = fn.flip(x)
    return x


def four_ways(fn: Any, x: Any, pick: Any) -> Any:
    if pick == 0:
        x = fn.flip(x)
    elif pick == 1:
        x = fn.brightness(x, brightness=1.5)
    elif pick == 2:
        x = fn.hsv(x, saturation=0.5)
    return fn.crop_mirror_normalize(x, crop=[224, 224], mean=128, std=64)


def guarded(fn: Any, x: Any, pick: Any) -> Any:
    if pick > 0 and not pick > 1:
        x = fn.resize(x, size=[128, 128])
    return fn.crop(x, crop=[96, 96])


def _case(work: str, graph: Graph, tolerance: float) -> Case:
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    picks = rng.integers(0, 4, BATCH, np.int32)

    def defined(fn: Any) -> Any:
        x = fn.external_source(cycle([images]), layout="HWC", no_copy=True)
        return graph(fn, x, fn.external_source(cycle([picks])))

    shared: dict[str, Any] = {"batch_size": BATCH, "enable_conditionals": True}
    ours = og.pipeline_def(defined, threads=THREADS, prefetch=0, **shared)(og.fn)
    shared |= {"exec_pipelined": False, "exec_async": False, "exec_dynamic": False}
    shared |= {"num_threads": THREADS, "device_id": None, "prefetch_queue_depth": 1}
    theirs: Any = pipeline_def(**shared)(defined)
    pipeline = theirs(dali.fn)
    return Case(work, ours.run, {"DALI": pipeline.run}, agrees(pipeline.run, tolerance))


def cases() -> Iterator[Case]:
    yield _case("if: flip half of the images", sometimes_mirrored, 0)
    yield _case("if, elif: four branches, then crop and normalize", four_ways, 2 / 64)
    yield _case("if, and, not: resize a quarter, then crop", guarded, 1)
