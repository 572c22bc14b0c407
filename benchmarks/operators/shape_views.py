"""Indexing, shapes, joins, rearrangements and constants, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.dali import Graph, agrees, both
from benchmarks.timing import Case

BATCH = 64


def _inputs() -> dict[str, tuple[Any, str]]:
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    return {
        "images": (images, "HWC"),
        "planes": (images[..., 0].copy(), "HW"),
        "masks": (images[..., 0] % 21, "HW"),
        "clips": (images.reshape(BATCH, 16, 64, 64, 3), "FHWC"),
        "labels": (rng.integers(0, 1000, (BATCH, 1), np.int32), ""),
        "anchors": (rng.random((BATCH, 4), np.float32), ""),
        "boxes": ([rng.random((n, 4), np.float32) for n in rng.integers(1, 30, BATCH)], ""),
    }


def _halved_size(fn: Any, x: Any) -> Any:
    shape = x.shape()
    return fn.stack(shape[0] * 0.5, shape[1] * 0.5)


_ORDER = np.random.default_rng(0).permutation(BATCH).tolist()
_GRAPHS: list[tuple[str, str, Graph]] = [
    ("x[16:240, 16:240]", "images", lambda fn, x: x[16:240, 16:240]),
    ("x[:, ::2]", "images", lambda fn, x: x[:, ::2]),
    ("x[:, :, ::-1]", "images", lambda fn, x: x[:, :, ::-1]),
    ("x[:, :, 0]", "images", lambda fn, x: x[:, :, 0]),
    ("x[1:3]", "anchors", lambda fn, x: x[1:3]),
    ("x[:, :2]", "boxes", lambda fn, x: x[:, :2]),
    ("x.shape()", "images", lambda fn, x: x.shape()),
    ("stack(h * 0.5, w * 0.5)", "images", _halved_size),
    ("copy", "images", lambda fn, x: fn.copy(x)),
    # ogive's outputs never share an input's memory, so the views are taken of a copy in both.
    ("per_frame(copy)", "clips", lambda fn, x: fn.per_frame(fn.copy(x))),
    ("reshape(copy)", "images", lambda fn, x: fn.reshape(fn.copy(x), shape=[-1, 3])),
    ("reinterpret(copy)", "masks", lambda fn, x: fn.reinterpret(fn.copy(x), dtype="float32")),
    ("expand_dims(copy)", "images", lambda fn, x: fn.expand_dims(fn.copy(x), axes=0)),
    ("squeeze(x[:1])", "clips", lambda fn, x: fn.squeeze(x[:1], axes=0)),
    ("cat of 2, axis 0", "images", lambda fn, x: fn.cat(x, x)),
    ("cat of 2, axis 1", "images", lambda fn, x: fn.cat(x, x, axis=1)),
    ("cat of 2, axis 2", "images", lambda fn, x: fn.cat(x, x, axis=2)),
    ("cat of 8, axis 2", "images", lambda fn, x: fn.cat(*[x] * 8, axis=2)),
    ("cat(x[2:], x[:2])", "anchors", lambda fn, x: fn.cat(x[2:], x[:2])),
    ("cat of 2, axis 0", "boxes", lambda fn, x: fn.cat(x, x)),
    ("stack of 3, axis 2", "planes", lambda fn, x: fn.stack(x, x, x, axis=2)),
    ("stack of 16, axis 0", "planes", lambda fn, x: fn.stack(*[x] * 16)),
    ("stack of 16, axis 2", "planes", lambda fn, x: fn.stack(*[x] * 16, axis=2)),
    ("element_extract", "clips", lambda fn, x: tuple(fn.element_extract(x, element_map=[0, 9]))),
    (
        "sequence_rearrange",
        "clips",
        lambda fn, x: fn.sequence_rearrange(x, new_order=[5, 0, 9] * 5),
    ),
    ("permute_batch", "images", lambda fn, x: fn.permute_batch(x, indices=_ORDER)),
    ("one_hot of 1000", "labels", lambda fn, x: fn.one_hot(x, num_classes=1000)),
    ("one_hot of 21", "masks", lambda fn, x: fn.one_hot(x, num_classes=21, dtype="uint8")),
    ("cast_like", "images", lambda fn, x: fn.cast_like(x, fn.zeros(dtype="float32"))),
    ("constant", "anchors", lambda fn, x: fn.constant(fdata=[1, 2, 3, 4])),
    ("zeros", "anchors", lambda fn, x: fn.zeros(shape=[256, 256, 3], dtype="uint8")),
    ("ones", "anchors", lambda fn, x: fn.ones(shape=[4])),
    ("full", "anchors", lambda fn, x: fn.full(x, shape=[1024, 4])),
    ("zeros_like", "images", lambda fn, x: fn.zeros_like(x)),
    ("ones_like", "images", lambda fn, x: fn.ones_like(x)),
    ("full_like", "images", lambda fn, x: fn.full_like(x, np.uint8([1, 2, 3]))),
]


def cases() -> Iterator[Case]:
    inputs = _inputs()
    for work, kind, graph in _GRAPHS:
        ours, theirs = both(graph, {"x": inputs[kind]}, BATCH)
        yield Case(f"`{work}`, {kind}", ours, {"DALI": theirs}, agrees(theirs, 0))
