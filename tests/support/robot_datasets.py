"""Small LeRobot v3.0 datasets, laid out as LeRobot records them."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

LEVELS = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}


def column(values):
    if values.ndim == 1:
        return pa.array(values)
    return pa.FixedSizeListArray.from_arrays(
        column(values.reshape(-1, *values.shape[2:])), values.shape[1]
    )


def shard(root, number):
    return Path(root, f"data/chunk-000/file-{number:03}.parquet")


def write_dataset(root, arrays, lengths, features=None):
    """Write an episode to a file. `features` adds to `meta/info.json`, or replaces its entries."""
    for folder in "data/chunk-000", "meta/episodes/chunk-000":
        Path(root, folder).mkdir(parents=True)
    table = pa.table({name: column(values) for name, values in arrays.items()})
    for number, length in enumerate(lengths):
        pq.write_table(table.slice(sum(lengths[:number]), length), shard(root, number))
    listed = {x: {"dtype": v.dtype.name, "shape": v.shape[1:] or [1]} for x, v in arrays.items()}
    listed |= features or {}
    episodes = {"length": lengths}
    for prefix in ["data", *(f"videos/{x}" for x in listed if listed[x]["dtype"] == "video")]:
        episodes[f"{prefix}/chunk_index"] = [0] * len(lengths)
        episodes[f"{prefix}/file_index"] = list(range(len(lengths)))
    pq.write_table(pa.table(episodes), Path(root, "meta/episodes/chunk-000/file-000.parquet"))
    info = {"codebase_version": "v3.0", "fps": 30, "total_frames": sum(lengths), "features": listed}
    Path(root, "meta/info.json").write_text(json.dumps(info))


def expected(values):
    rows = values.reshape(-1, values.shape[-1] if values.ndim > 1 else 1).astype(float)
    moments = {name: getattr(rows, name)(axis=0) for name in ("min", "max", "mean", "std")}
    quantiles = {name: np.quantile(rows, q, axis=0) for name, q in LEVELS.items()}
    return moments | {"count": np.array([len(values)])} | quantiles


def write_example(root):
    """Write the dataset of the docs, whose stored quantiles are averages of the episodes' own."""
    action = np.float32(np.repeat([[10, 1], [50, 1]], [900, 100], axis=0))
    features = {
        "action": {"dtype": "float32", "shape": [2], "names": ["elbow", "gripper"]},
        "observation.images.top": {"dtype": "video", "shape": [48, 64, 3]},
    }
    write_dataset(root, {"action": action, "index": np.arange(1000)}, [900, 100], features)
    stats = {
        "action": expected(action) | dict.fromkeys(LEVELS, np.array([14, 1])),
        "index": expected(np.arange(1000)),
    }
    Path(root, "meta/stats.json").write_text(json.dumps(stats, indent=4, default=np.ndarray.tolist))
