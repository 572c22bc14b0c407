"""The operators on boxes, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.dali import agrees, both
from benchmarks.timing import Case

_SSD_CROP = {
    "thresholds": [0, 0.1, 0.3, 0.5, 0.7, 0.9],
    "scaling": [0.3, 1],
    "aspect_ratio": [0.5, 2],
}


def _anchors() -> list[float]:
    """Return 8,732 anchors on the six grids of SSD300."""
    grids = (38, 0.07, 4), (19, 0.15, 6), (10, 0.33, 6), (5, 0.51, 6), (3, 0.69, 4), (1, 0.87, 4)
    shapes = np.array([[1, 1], [1.3, 1.3], [1.4, 0.7], [0.7, 1.4], [1.7, 0.6], [0.6, 1.7]])
    corners = []
    for cells, size, count in grids:
        centres = (np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5) / cells
        corners += [np.c_[centres - half, centres + half] for half in shapes[:count] * size / 2]
    return list(np.concatenate(corners).clip(0, 1).ravel().tolist())


def _case(name: str, count: int, tolerance: float | None, note: str = "", **arguments: Any) -> Case:
    rng = np.random.default_rng(0)
    boxes = np.sort(rng.random((64, count, 2, 2), np.float32), axis=2).reshape(64, count, 4)
    inputs = {"boxes": (boxes, "")}
    if name not in ("bb_flip", "bbox_paste"):
        inputs["labels"] = rng.integers(1, 80, (64, count), np.int32), ""

    def graph(fn: Any, **given: Any) -> Any:
        outputs = getattr(fn, name)(*given.values(), **arguments)
        return tuple(outputs) if len(given) > 1 else outputs

    ours, theirs = both(graph, inputs, 64)
    work = f"`{name}({note})`, 64 images of {count} boxes"
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def cases() -> Iterator[Case]:
    yield _case("bb_flip", 8, 1e-6, ltrb=True)
    yield _case("bbox_paste", 8, 1e-6, ratio=2.0, ltrb=True)
    yield _case("bbox_rotate", 8, 1e-5, angle=20.0, input_shape=[480, 640])
    for count in 8, 100:
        yield _case("box_encoder", count, 1e-6, "8,732 anchors", anchors=_anchors())
    for attempts in 1, 50:
        note = f"num_attempts={attempts}"
        yield _case("random_bbox_crop", 8, None, note, num_attempts=attempts, **_SSD_CROP)
