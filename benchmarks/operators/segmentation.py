"""The operators on masks, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import ndimage  # type: ignore[import-untyped]

from benchmarks.dali import Graph, agrees, both
from benchmarks.timing import Case


def _masks(rng: np.random.Generator, count: int, shape: tuple[int, ...], grain: int) -> np.ndarray:
    """Return masks whose objects, of three nested classes, are about `grain` pixels wide."""
    coarse = rng.normal(size=(count, *(side // grain for side in shape))).astype(np.float32)
    smooth = ndimage.zoom(coarse, (1, *[grain] * len(shape)), order=1)
    return np.asarray(np.digitize(smooth, np.quantile(smooth, [0.9, 0.96, 0.99])), np.uint8)


def _case(work: str, graph: Graph, tolerance: float | None, **inputs: Any) -> Case:
    size = len(next(iter(inputs.values())))
    ours, theirs = both(graph, {name: (x, "") for name, x in inputs.items()}, size)
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def _largest_object(cached: bool) -> Graph:
    return lambda fn, x: fn.segmentation.random_object_bbox(
        x, format="box", classes=[1], k_largest=1, cache_objects=cached
    )


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    kinds = {
        "2 volumes of 128^3": _masks(rng, 2, (128, 128, 128), 16),
        "2 speckled volumes of 128^3": _masks(rng, 2, (128, 128, 128), 2),
        "64 images of 256^2": _masks(rng, 64, (256, 256), 16),
    }
    for kind, masks in kinds.items():
        for cached in False, True:
            work = f"`segmentation.random_object_bbox(cache_objects={cached})`, {kind}"
            yield _case(work, _largest_object(cached), 0, x=masks)
    images = kinds["64 images of 256^2"]
    yield _case(
        "`segmentation.random_mask_pixel(foreground=1)`, 64 images of 256^2",
        lambda fn, x: fn.segmentation.random_mask_pixel(x, foreground=1),
        None,
        x=images,
    )
    yield _case(
        "`roi_random_crop()`, 64 images",
        lambda fn, x, start: fn.roi_random_crop(
            x, crop_shape=[96, 96], roi_start=start, roi_shape=[40, 40]
        ),
        None,
        x=images,
        start=rng.integers(0, 200, (64, 2), np.int32),
    )
    edges = np.arange(9, dtype=np.int32) * 30
    yield _case(
        "`segmentation.select_masks()`, 4 of 8 polygons in each of 64 images",
        lambda fn, **given: tuple(fn.segmentation.select_masks(*given.values())),
        0,
        ids=np.array([rng.permutation(8)[:4] for _ in range(64)], np.int32),
        polygons=np.tile(np.column_stack([edges[:-1] // 30, edges[:-1], edges[1:]]), (64, 1, 1)),
        vertices=rng.random((64, 240, 2), np.float32),
    )
