"""Batches of small samples, for which planning in Python is much of the time, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.dali import Graph, agrees, both
from benchmarks.timing import Call, Case
from ogive.kernels.stages.jobs import Jobs

BATCH = 256
_MOMENTS = {"mean": [125.0, 123.0, 114.0], "std": [63.0, 62.0, 67.0]}


def _random_crop(fn: Any, x: Any) -> Any:
    at = {name: fn.random.uniform(range=[0.0, 1.0]) for name in ("crop_pos_x", "crop_pos_y")}
    mirror = fn.random.coin_flip()
    return fn.crop_mirror_normalize(x, crop=[28, 28], mirror=mirror, **at, **_MOMENTS)


def _resized_crop(fn: Any, x: Any) -> Any:
    x = fn.random_resized_crop(x, size=[32, 32])
    return fn.crop_mirror_normalize(x, mirror=fn.random.coin_flip(), **_MOMENTS)


def _colour(fn: Any, x: Any) -> Any:
    names = "brightness", "contrast", "saturation"
    factors = {name: fn.random.uniform(range=[0.6, 1.4]) for name in names}
    return fn.color_twist(x, hue=fn.random.uniform(range=[-20.0, 20.0]), **factors)


def _log_mel(fn: Any, x: Any) -> Any:
    power = fn.spectrogram(fn.preemphasis_filter(x), nfft=512, window_length=400, window_step=160)
    return fn.to_decibels(fn.mel_filter_bank(power, sample_rate=16000, nfilter=80), reference=1.0)


def _without_kernels(run: Call) -> Call:
    """Return a call that plans a batch as `run` does, but runs none of its jobs."""

    def call() -> None:
        claim, Jobs.claim = Jobs.claim, lambda *_: None  # type: ignore[method-assign]
        try:
            run()
        finally:
            Jobs.claim = claim  # type: ignore[method-assign]

    return call


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    sides, lengths = rng.integers(32, 48, (BATCH, 2)), rng.integers(3000, 5000, BATCH)
    images = {
        "images of 32x32": (rng.integers(0, 256, (BATCH, 32, 32, 3), np.uint8), "HWC"),
        "images of 32 to 47": ([rng.integers(0, 256, (*x, 3), np.uint8) for x in sides], "HWC"),
    }
    clips = {
        "clips of 4,000": (rng.random((BATCH, 4000), np.float32), "t"),
        "clips of 3,000 to 5,000": ([rng.random(x, np.float32) for x in lengths], "t"),
    }
    chains: list[tuple[str, Graph, dict[str, Any]]] = [
        ("random crop, mirror, normalize", _random_crop, images),
        ("random resized crop, mirror, normalize", _resized_crop, images),
        ("random colour twist", _colour, images),
        ("pre-emphasis to log-mel", _log_mel, clips),
    ]
    for work, graph, inputs in chains:
        for kind, data in inputs.items():
            ours, theirs = both(graph, {"x": data}, BATCH)
            peers = {"planning alone": _without_kernels(ours), "DALI": theirs}
            yield Case(f"{work}: {BATCH} {kind}", ours, peers, agrees(theirs, None), repeat=5)
