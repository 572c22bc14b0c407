"""The operators for colour, masks, pasting and resizing, beside DALI."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import types

from benchmarks.dali import Graph, Inputs, agrees, both
from benchmarks.timing import Case
from ogive import fn as native

BATCH = 64
_SPACES = {name.lower(): getattr(types, name) for name in ("RGB", "BGR", "GRAY", "YCbCr")}


def _case(work: str, graph: Graph, inputs: Inputs, tolerance: float) -> Case:
    ours, theirs = both(graph, inputs, BATCH)
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def _call(name: str, **constants: Any) -> Graph:
    return lambda fn, x, **varying: getattr(fn, name)(x, **constants, **varying)


def _conversion(source: str, target: str) -> Graph:
    def graph(fn: Any, x: Any) -> Any:
        given, wanted = (name if fn is native else _SPACES[name] for name in (source, target))
        return fn.color_space_conversion(x, image_type=given, output_type=wanted)

    return graph


def _mosaics(rng: np.random.Generator) -> dict[str, Any]:
    """Return the arguments that fill each output with four regions, which meet at one point."""
    meetings, lower = rng.integers(64, 192, (BATCH, 1, 2)), np.array(list(np.ndindex(2, 2)))
    shapes = np.where(lower, 256 - meetings, meetings)
    arguments = {
        "in_ids": rng.integers(0, BATCH, (BATCH, 4)),
        "in_anchors": rng.integers(0, 257 - shapes),
        "shapes": shapes,
        "out_anchors": lower * meetings,
    }
    return {name: values.astype(np.int32) for name, values in arguments.items()}


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    # Blocks of one colour with some noise compress about as photographs do.
    blocks = rng.integers(0, 240, (BATCH, 16, 16, 3), np.uint8).repeat(16, 1).repeat(16, 2)
    images = blocks + rng.integers(0, 16, blocks.shape, np.uint8)
    grey = np.ascontiguousarray(images[..., :1])

    def drawn(low: float, high: float, dtype: str = "float32") -> Any:
        return rng.uniform(low, high, BATCH).astype(dtype)

    for pair in ("rgb bgr", "rgb gray", "gray rgb", "rgb ycbcr", "ycbcr rgb"):
        source, target = pair.split()
        work = f"`color_space_conversion`, {source} to {target}"
        inputs = {"x": (grey if source == "gray" else images, "HWC")}
        yield _case(work, _conversion(source, target), inputs, 1)

    places = {"paste_x": drawn(0, 1), "paste_y": drawn(0, 1), "ratio": drawn(1, 2)}
    window = {"crop_pos_x": drawn(0, 1), "mirror": drawn(0, 2, "int32")}
    # Each has its input, constants and per-sample arguments, and how far it may differ from DALI.
    calls: list[tuple[str, Any, dict[str, Any], dict[str, Any], float]] = [
        ("grid_mask", images, {"tile": 40}, {"angle": drawn(0, 3), "ratio": drawn(0.3, 0.6)}, 0),
        ("paste", images, {"fill_value": [124, 116, 104]}, places, 0),
        ("multi_paste", images, {}, _mosaics(rng), 0),
        ("resize_crop_mirror", images, {"resize_shorter": 200, "crop": [176, 176]}, window, 1),
        ("tensor_resize", images, {"sizes": [160, 160], "axes": [0, 1]}, {}, 1),
        ("clahe", images, {"tiles_x": 8, "tiles_y": 8, "clip_limit": 2.0}, {}, 0),
        ("debayer", grey, {"blue_position": [0, 1]}, {}, 0),
        ("jpeg_compression_distortion", images, {}, {"quality": drawn(20, 95, "int32")}, 0),
    ]
    for name, data, constants, varying, tolerance in calls:
        inputs = {"x": (data, "HWC")} | {key: (values, "") for key, values in varying.items()}
        yield _case(f"`{name}`, uint8", _call(name, **constants), inputs, tolerance)
