"""The random operators, `transforms` and `coord_transform`, beside DALI."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from benchmarks.dali import agrees, both
from benchmarks.timing import Case

BATCH = 64


def _case(name: str, kind: str, data: Any, arguments: Any, tolerance: float | None) -> Case:
    """Time one call. Its input, if it has one, is also every argument whose value is "x"."""

    def graph(fn: Any, **fed: Any) -> Any:
        given = {key: fed["x"] if value == "x" else value for key, value in arguments.items()}
        inputs = [] if "x" in arguments.values() else list(fed.values())
        count = 2 if name == "transforms.combine" else 1
        result = reduce(getattr, name.split("."), fn)(*inputs * count, **given)
        return tuple(result) if isinstance(result, list) else result

    ours, theirs = both(graph, {} if data is None else {"x": data}, BATCH)
    work = f"`{name}({', '.join(arguments)})`, {kind}"
    return Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    kinds = {
        "one number": None,
        "16x64x64": None,
        "uint8": (rng.integers(0, 256, (BATCH, 256, 256, 3), np.uint8), "HWC"),
        "float32 DHW": (rng.random((BATCH, 48, 64, 64), np.float32), "DHW"),
        "points": (rng.random((BATCH, 4096, 2), np.float32), ""),
        "angles": (rng.random(BATCH, np.float32), ""),
        "pairs": (rng.random((BATCH, 2), np.float32) + 1, ""),
        "matrices": (rng.random((BATCH, 2, 3), np.float32), ""),
        "shapes": (rng.integers(200, 500, (BATCH, 2)), ""),
        "choices": (rng.integers(0, 9, (BATCH, 4), np.int32), ""),
    }
    block, weights = {"shape": [16, 64, 64]}, {"p": [0.1, 0.2, 0.3, 0.4]}
    # Each has its kind of input, its arguments, and how far it may differ from DALI.
    calls: list[tuple[str, str, dict[str, Any], float | None]] = [
        ("random.normal", "one number", {}, None),
        ("random.normal", "float32 DHW", {}, None),
        ("random.beta", "one number", {"alpha": 0.2, "beta": 0.2}, None),
        ("random.beta", "16x64x64", block | {"alpha": 2.0}, None),
        ("random.choice", "choices", weights, None),
        ("random.choice", "choices", block | weights, None),
        ("noise.gaussian", "uint8", {"stddev": 10.0}, None),
        ("noise.gaussian", "float32 DHW", {}, None),
        ("noise.salt_and_pepper", "uint8", {}, None),
        ("noise.salt_and_pepper", "uint8", {"per_channel": True}, None),
        ("noise.shot", "uint8", {"factor": 20.0}, None),
        ("noise.shot", "float32 DHW", {"factor": 0.004}, None),
        ("batch_permutation", "one number", {}, None),
        ("random_crop_generator", "shapes", {}, None),
        ("transforms.translation", "pairs", {"offset": "x"}, 1e-5),
        ("transforms.scale", "pairs", {"scale": "x", "center": [8, 8]}, 1e-5),
        ("transforms.rotation", "angles", {"angle": "x", "center": [8, 8]}, 1e-5),
        ("transforms.shear", "pairs", {"angles": "x"}, 1e-5),
        ("transforms.crop", "pairs", {"from_end": "x"}, 1e-5),
        ("transforms.combine", "matrices", {}, 1e-5),
        ("coord_transform", "points", {"MT": [1.0, 2, 3, 4, 5, 6]}, 1e-5),
        ("coord_transform", "uint8", {"M": [0.3, 0.6, 0.1], "dtype": "uint8"}, 1),
    ]
    for name, kind, arguments, tolerance in calls:
        yield _case(name, kind, kinds[kind], arguments, tolerance)
