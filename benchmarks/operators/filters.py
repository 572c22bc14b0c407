"""`gaussian_blur`, `laplacian` and `filter`, beside DALI and OpenCV."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np

from benchmarks.dali import Graph, Inputs, agrees, both
from benchmarks.timing import THREADS, Case
from ogive.core.pool import each

BATCH = 64


def _case(
    work: str,
    graph: Graph,
    inputs: Inputs,
    tolerance: float,
    opencv: Callable[[int], Any] | None = None,
) -> Case:
    """`opencv` filters one sample. Each thread takes whole samples, as in ogive."""
    size = len(inputs["x"][0])
    ours, theirs = both(graph, inputs, size)
    peers = {"DALI": theirs}
    if opencv:
        peers["OpenCV"] = lambda: each(opencv, range(size), THREADS)
    return Case(work, ours, peers, agrees(theirs, tolerance))


def _blur(images: np.ndarray, sigmas: np.ndarray, size: int) -> Case:
    results = np.empty_like(images)

    def opencv(i: int) -> Any:
        side = size or 2 * math.ceil(3 * sigmas[i]) + 1
        return cv2.GaussianBlur(images[i], (side, side), float(sigmas[i]), results[i])

    return _case(
        f"gaussian_blur, {images.dtype}, sigma 0.1 to 2" + f", window {size}" * bool(size),
        lambda fn, x, sigma: fn.gaussian_blur(x, sigma=sigma, window_size=size),
        {"x": (images, "HWC"), "sigma": (sigmas, "")},
        1 if images.dtype == np.uint8 else 1e-5,
        opencv,
    )


def _filter(images: np.ndarray, weights: np.ndarray) -> Case:
    results, side = np.empty_like(images), weights.shape[1]
    return _case(
        f"filter, uint8, {side}x{side} for each sample",
        lambda fn, x, weights: fn.filter(x, weights),
        {"x": (images, "HWC"), "weights": (weights, "")},
        1,
        lambda i: cv2.filter2D(images[i], -1, weights[i], results[i]),
    )


def cases() -> Iterator[Case]:
    rng, threads = np.random.default_rng(0), cv2.getNumThreads()
    images = rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    sigmas = rng.uniform(0.1, 2, BATCH).astype(np.float32)
    cv2.setNumThreads(1)
    yield _blur(images, sigmas, 0)
    yield _blur(images, sigmas, 23)
    yield _blur(images.astype(np.float32) / 255, sigmas, 0)
    volumes = rng.random((4, 1, 128, 128, 128), np.float32)
    yield _case(
        "gaussian_blur, 4 float32 volumes of 128x128x128, sigma 0.5 to 1",
        lambda fn, x, sigma: fn.gaussian_blur(x, sigma=sigma),
        {"x": (volumes, "CDHW"), "sigma": (rng.uniform(0.5, 1, 4).astype(np.float32), "")},
        1e-5,
    )
    yield _case("laplacian, uint8", lambda fn, x: fn.laplacian(x), {"x": (images, "HWC")}, 0)
    for side in (3, 7, 31):
        yield _filter(images, rng.random((BATCH, side, side), np.float32) * 2 / side**2)
    cv2.setNumThreads(threads)
