"""The reductions, `equalize` and `nonsilent_region`, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.dali import Graph, agrees, both
from benchmarks.timing import Case

BATCH = 64


def _reduction(name: str, axis_names: str) -> Graph:
    def graph(fn: Any, x: Any) -> Any:
        spread = name in ("variance", "std_dev")
        means = [fn.reductions.mean(x, axis_names=axis_names)] if spread else []
        return getattr(fn.reductions, name)(x, *means, axis_names=axis_names)

    return graph


def _case(work: str, graph: Graph, data: tuple[Any, str], tolerance: float) -> Case:
    ours, theirs = both(graph, {"x": data}, BATCH)
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def _utterances(rng: np.random.Generator) -> list[np.ndarray]:
    """Return clips of 4 to 16 seconds, whose loudness varies, between stretches of faint noise."""
    clips = []
    for length in rng.integers(64_000, 256_000, BATCH):
        levels = np.pad(rng.uniform(-2, -0.5, 40), 3, constant_values=-4.5)
        envelope = 10 ** np.interp(np.arange(length), np.linspace(0, length, len(levels)), levels)
        clips.append((envelope * rng.normal(size=length)).astype(np.float32))
    return clips


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    kinds = {
        "uint8": (images, "HWC"),
        "float32": (images.astype(np.float32) / 255, "HWC"),
        "CHW": (np.ascontiguousarray(images.transpose(0, 3, 1, 2)), "CHW"),
        "int16 DHW": (rng.integers(-1000, 1000, (BATCH, 48, 64, 64), np.int16), "DHW"),
    }
    # Each has its kind of input, its axes, and how far DALI's float32 sums may be off.
    calls = [
        ("sum", "uint8", "HWC", 0),
        ("sum", "uint8", "H", 0),
        ("mean", "uint8", "HW", 0.01),
        ("mean", "uint8", "C", 1e-4),
        ("mean", "float32", "HW", 1e-4),
        ("mean_square", "uint8", "HW", 1),
        ("rms", "float32", "W", 1e-4),
        ("min", "uint8", "HW", 0),
        ("max", "CHW", "HW", 0),
        ("max", "int16 DHW", "D", 0),
        ("variance", "uint8", "HW", 1),
        ("std_dev", "float32", "HWC", 1e-4),
    ]
    for name, kind, axes, tolerance in calls:
        work = f"`reductions.{name}(axis_names={axes})`, {kind}"
        yield _case(work, _reduction(name, axes), kinds[kind], tolerance)
    yield _case("`equalize()`, uint8", lambda fn, x: fn.equalize(x), kinds["uint8"], 0)
    clips = _utterances(rng), ""
    yield _case(
        "`nonsilent_region()`, float32", lambda fn, x: tuple(fn.nonsilent_region(x)), clips, 1
    )
