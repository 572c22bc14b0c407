"""JPEGs in a folder and in tar shards, and the command line's start-up."""

import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import simplejpeg
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import ogive as og
from benchmarks.timing import THREADS, Case
from ogive.core.pool import share


def write_photos(
    folder: Path, count: int, size: tuple[int, int] = (500, 375), **options: int
) -> list[Path]:
    """Save random crops of real photographs, by default at ImageNet's usual size."""
    rng = np.random.default_rng(0)
    names = "astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"
    photos = [Image.open(Path(skimage.data.__path__[0], name)).convert("RGB") for name in names]
    paths = [folder / f"{i:04}.jpg" for i in range(count)]
    for i, path in enumerate(paths):
        photo = photos[i % len(photos)]
        left, top = rng.integers(0, 60, 2).tolist()
        photo.resize(size, box=(left, top, *photo.size)).save(path, **options)
    return paths


def _decode_all(decode: Callable[[bytes], Any], paths: list[Path]) -> None:
    share(paths, lambda some: all(decode(path.read_bytes()).size for _, path in some), THREADS)


def jpegs() -> Iterator[Case]:
    """Counting costs the same for each pixel, so it shows most where decoding is cheapest."""
    yield from _jpegs(500, (500, 375), quality=90)
    yield from _jpegs(500, (500, 375), quality=96, subsampling=0)
    yield from _jpegs(5000, (32, 32), quality=90)
    yield from _in_parquet()


def _jpegs(count: int, shape: tuple[int, int], **options: int) -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        paths, q = write_photos(Path(folder), count, shape, **options), [0.01, 0.5, 0.99]
        size = np.mean([path.stat().st_size for path in paths])

        def check(stats: og.Stats) -> None:
            green = np.stack([np.asarray(Image.open(path))[..., 1] for path in paths])
            assert_array_equal(stats.quantiles[:, 1], np.quantile(green, q))
            assert_allclose(stats.std[1], green.std(), rtol=1e-9)

        decoders: dict[str, Callable[[bytes], Any]] = {
            "simplejpeg": simplejpeg.decode_jpeg,
            "imagecodecs": imagecodecs.jpeg8_decode,
            "OpenCV": lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
        }
        yield Case(
            f"{count:,} JPEGs of {shape[0]}x{shape[1]} and {size / 1000:.0f} kB, with quantiles",
            partial(og.summarize, folder, per="C", quantiles=q, threads=THREADS, progress=False),
            {
                f"{name} decoding only": partial(_decode_all, f, paths)
                for name, f in decoders.items()
            },
            check,
            nbytes=count * shape[0] * shape[1] * 3,
        )


def shards() -> Iterator[Case]:
    """Both sides list their files anew for each call."""
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "photos")).mkdir()
        paths = write_photos(folder, 1000, quality=90)
        for number in range(4):
            with tarfile.open(Path(top, f"shard-{number}.tar"), "w") as shard:
                for path in paths[250 * number : 250 * (number + 1)]:
                    path.with_suffix(".cls").write_text("0")
                    for each in path, path.with_suffix(".cls"):
                        shard.add(each, each.name)
        measure = partial(og.summarize, per="C", threads=THREADS, progress=False)
        expected = measure(folder).std
        yield Case(
            "1,000 JPEGs with their labels in 4 tar shards",
            partial(measure, f"{top}/*.tar"),
            {"ogive on the unpacked folder": partial(measure, folder)},
            lambda stats: assert_array_equal(stats.std, expected),
            nbytes=len(paths) * 500 * 375 * 3,
        )


def _in_parquet() -> Iterator[Case]:
    """Hugging Face writes images in row groups of 100."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as other:
        paths, table = write_photos(Path(folder), 500, quality=90), Path(other, "train.parquet")
        cells = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
        pq.write_table(pa.table({"image": cells}), table, row_group_size=100)

        def measure(path: str | Path) -> og.Stats:
            images = og.open(path, kind="image")
            return og.summarize(images, per="C", threads=THREADS, progress=False)

        yield Case(
            "500 JPEGs in a Parquet file",
            partial(measure, table),
            {"ogive on the same JPEGs in a folder": partial(measure, folder)},
            lambda stats: assert_allclose(stats.std, measure(folder).std, rtol=1e-12),
            nbytes=len(paths) * 500 * 375 * 3,
        )


def _python(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return done.stdout.decode()


def start_up() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "ogive", "stats", str(write_photos(Path(folder), 1)[0])

        def check(output: str) -> None:
            assert "187,500" in output, output

        def first_ever() -> str:
            return _python(*command, OGIVE_CACHE_DIR=tempfile.mkdtemp(dir=folder))

        imports = "import numpy, llvmlite.binding"
        peers = {"importing NumPy and llvmlite": partial(_python, "-c", imports)}
        yield Case("`ogive stats` on one image", partial(_python, *command), dict(peers), check)
        yield Case("the same, first ever run", first_ever, {}, check)
