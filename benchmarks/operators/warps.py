"""`rotate`, `warp_affine`, `warp_perspective`, `water` and `sphere`, beside DALI and OpenCV."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

import ogive as og
from benchmarks.dali import Graph, Inputs, agrees, both
from benchmarks.timing import THREADS, Call, Case
from ogive.core.pool import each

BATCH = 64


def _case(work: str, graph: Graph, inputs: Inputs, tolerance: float, **peers: Call) -> Case:
    ours, theirs = both(graph, inputs, len(inputs["x"][0]))
    return Case(work, ours, {"DALI": theirs, **peers}, agrees(theirs, tolerance))


def _rotate(images: np.ndarray, angles: np.ndarray, **arguments: Any) -> Case:
    """OpenCV's threads each take whole samples. Its matrices and outputs are made beforehand."""
    rotated = og.fn.rotate(og.Batch(images, "HWC"), angle=og.Batch(angles), **arguments)
    results, size, matrices = [x.copy() for x in rotated], np.array(images.shape[2:0:-1]), []
    for angle, result in zip(angles.tolist(), results, strict=True):
        matrices.append(cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), angle, 1))
        matrices[-1][:, 2] += (result.shape[1::-1] - size) / 2
    border = cv2.BORDER_CONSTANT if "fill_value" in arguments else cv2.BORDER_REPLICATE

    def opencv(i: int) -> Any:
        shape = results[i].shape[1::-1]
        return cv2.warpAffine(images[i], matrices[i], shape, results[i], cv2.INTER_LINEAR, border)

    assert np.abs(opencv(0) - rotated[0].astype(np.float64)).mean() < 2
    shown = "".join(f", {name}={value}" for name, value in arguments.items())
    return _case(
        f"rotate by random angles, {images.dtype}{shown}",
        lambda fn, x, angle: fn.rotate(x, angle=angle, **arguments),
        {"x": (images, "HWC"), "angle": (angles, "")},
        1,
        OpenCV=lambda: each(opencv, range(len(images)), THREADS),
    )


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    angles = rng.uniform(-180, 180, BATCH).astype(np.float32)
    yield _rotate(images, angles)
    yield _rotate(images, angles, keep_size=True, fill_value=0)
    yield _rotate(images.astype(np.float32), angles, keep_size=True, fill_value=0)
    plain = {"x": (images, "HWC")}
    spread = [[0.1, 0.1, 10], [0.1, 0.1, 10], [2e-4, 2e-4, 0]]
    matrices = rng.normal(np.eye(3), spread, (BATCH, 3, 3)).astype(np.float32)
    yield _case(
        "warp_affine, uint8",
        lambda fn, x, matrix: fn.warp_affine(x, matrix=matrix, fill_value=0),
        plain | {"matrix": (matrices[:, :2].copy(), "")},
        1,
    )
    yield _case(
        "experimental.warp_perspective, uint8",
        lambda fn, x, matrix: fn.experimental.warp_perspective(x, matrix=matrix),
        plain | {"matrix": (matrices, "")},
        1,
    )
    yield _case("water, uint8, linear", lambda fn, x: fn.water(x, interp_type="linear"), plain, 1)
    yield _case("sphere, uint8, linear", lambda fn, x: fn.sphere(x, interp_type="linear"), plain, 1)
