"""SSD's pipeline, which is examples/detect_objects.py under each library."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Call, Case

BATCH, BATCHES = 64, 8
WIDTH, HEIGHT = 640, 480
_EXAMPLE = Path(__file__).parents[2] / "examples" / "detect_objects.py"


def write_dataset(folder: str, count: int) -> str:
    """Write photographs with random objects, 7.3 on average as in COCO. Return the JSON file."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for i, path in enumerate(write_photos(Path(folder), count, quality=90)):
        Image.open(path).resize((WIDTH, HEIGHT)).save(path, quality=90)
        images.append({"id": i, "file_name": path.name, "width": WIDTH, "height": HEIGHT})
        for _ in range(rng.geometric(1 / 7.3)):
            size = np.sqrt(30 ** -rng.random() * 30 ** -rng.random(2)) * [WIDTH, HEIGHT]
            corner = rng.uniform(0, [WIDTH, HEIGHT] - size)
            angles = np.linspace(0, 2 * np.pi, 28, endpoint=False)[:, None]
            outline = corner + size * (1 + np.cos(angles - [0, np.pi / 2])) / 2
            annotations.append(
                {
                    "image_id": i,
                    "category_id": int(rng.zipf(1.5) % 80),
                    "bbox": np.round([*corner, *size], 2).tolist(),
                    "segmentation": [outline.round(2).ravel().tolist()],
                }
            )
    categories = [{"id": number} for number in range(80)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (path := Path(folder, "instances.json")).write_text(json.dumps(document))
    return str(path)


def _running(package: str, *arguments: Any) -> Call:
    """Return what runs a batch. It does not work ahead, which would slow what is timed next."""
    program: dict[str, Any] = {"__name__": package}
    exec(_EXAMPLE.read_text().replace("ogive.compat.dali", package), program)
    pipeline = program["detection"](
        *arguments,
        batch_size=BATCH,
        num_threads=THREADS,
        prefetch_queue_depth=1,
        exec_async=False,
        exec_pipelined=False,
        exec_dynamic=False,
    )
    pipeline.build()
    return pipeline.run


def cases() -> Iterator[Case]:
    packages = "ogive.compat.dali", "nvidia.dali"
    with tempfile.TemporaryDirectory() as folder:
        dataset = folder, write_dataset(folder, BATCHES * BATCH)

        def check(outputs: Any) -> None:
            shapes = [x.as_array().shape for x in outputs]
            assert shapes == [(BATCH, 3, 300, 300), (BATCH, 8732, 4), (BATCH, 8732)]
            validation = (_running(package, *dataset, False)() for package in packages)
            for own, other, tolerance in zip(*validation, (0.02, 1e-6, 0), strict=True):
                assert np.abs(own.as_array() - other.as_array()).max() <= tolerance

        ours, theirs = (_running(package, *dataset, True) for package in packages)
        work = f"SSD: {BATCH} JPEGs of {WIDTH}x{HEIGHT}, from COCO files to encoded boxes"
        yield Case(work, ours, {"DALI": theirs}, check, repeat=BATCHES)
