"""The statistics of a LeRobot dataset, against only reading its columns."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.testing import assert_allclose

from benchmarks.timing import Case
from ogive.export.lerobot import info, recompute

FRAMES, FILES, EPISODE, JOINTS = 10_000_000, 10, 1000, 6


def _write(root: Path) -> list[Path]:
    """Write an arm's recordings as LeRobot does, with a row group for each episode."""
    rng, rows = np.random.default_rng(0), FRAMES // FILES
    paths = [root / f"data/chunk-000/file-{number:03}.parquet" for number in range(FILES)]
    paths[0].parent.mkdir(parents=True)

    def angles() -> Any:
        steps = rng.standard_normal((rows // EPISODE, EPISODE, JOINTS), np.float32)
        return pa.FixedSizeListArray.from_arrays(steps.cumsum(axis=1).ravel(), JOINTS)

    for number, path in enumerate(paths):
        index = number * rows + np.arange(rows)
        columns = {
            "action": angles(),
            "observation.state": angles(),
            "timestamp": np.float32(index % EPISODE / 30),
            "frame_index": index % EPISODE,
            "episode_index": index // EPISODE,
            "index": index,
            "task_index": index // EPISODE % 7,
        }
        pq.write_table(pa.table(columns), path, row_group_size=EPISODE)
    features = {
        name: {"dtype": x.dtype.name, "shape": [1]}
        if isinstance(x, np.ndarray)
        else {"dtype": "float32", "shape": [JOINTS]}
        for name, x in columns.items()
    }
    (root / "meta").mkdir()
    content = {"codebase_version": "v3.0", "total_frames": FRAMES, "features": features}
    (root / "meta/info.json").write_text(json.dumps(content))
    return paths


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        paths = _write(Path(folder))

        def read(names: list[str] | None = None) -> list[Any]:
            return [pq.ParquetFile(path).read(names) for path in paths]

        def check(entries: dict[str, Any]) -> None:
            action = pa.concat_tables(read(["action"]))["action"].combine_chunks()
            last = action.flatten().to_numpy()[JOINTS - 1 :: JOINTS].astype(float)
            found = [entries["action"][name][-1] for name in recompute.LEVELS]
            assert_allclose(found, np.quantile(last, [*recompute.LEVELS.values()]), rtol=2e-7)
            assert_allclose(entries["action"]["std"][-1], last.std(), rtol=1e-11)

        yield Case(
            f"LeRobot statistics of 10M frames, {JOINTS} joints",
            lambda: recompute.entries(info.read(folder), with_cameras=False),
            {"pyarrow reading only": read},
            check,
        )
