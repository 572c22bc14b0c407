"""The readers of array files, and the operators that read and describe files, beside DALI."""

import os
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.dali import Graph, Inputs, agrees, both, endless
from benchmarks.timing import Case

_PATCH = {"roi_start": [10, 50, 60], "roi_shape": [128] * 3, "roi_axes": [1, 2, 3]}


def _case(work: str, graph: Graph, inputs: Inputs, size: int) -> Case:
    ours, theirs = both(graph, inputs, size)
    return Case(work, endless(ours), {"DALI": theirs}, agrees(theirs, 0), repeat=8)


def _copies(path: Path, size: int) -> list[str]:
    """Return enough paths that no epoch ends during a measurement."""
    return [str(path)] * size * 2000


def _reader(work: str, path: Path, array: Any, size: int, **region: Any) -> Case:
    np.save(path, array)
    files = _copies(path, size)
    return _case(work, lambda fn: fn.readers.numpy(files=files, **region), {}, size)


def _as_input(content: bytes, size: int) -> Inputs:
    return {"x": ([np.frombuffer(content, np.uint8).copy() for _ in range(size)], "")}


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as name:
        folder = Path(name)
        vector, image = rng.random(1024, "f4"), rng.random((224, 224, 3), "f4")
        volume = rng.random((4, 155, 240, 240), "f4")
        yield _reader("`readers.numpy`, 4 KB each", folder / "a.npy", vector, 256)
        yield _reader("`readers.numpy`, 600 KB each", folder / "b.npy", image, 64)
        yield _reader("`readers.numpy`, a 128³ region", folder / "c.npy", volume, 2, **_PATCH)
        work = "`readers.numpy`, a 128³ region, `dont_use_mmap`"
        yield _reader(work, folder / "d.npy", volume, 2, dont_use_mmap=True, **_PATCH)
        inputs = _as_input((folder / "b.npy").read_bytes(), 64)
        yield _case("`decoders.numpy`", lambda fn, x: fn.decoders.numpy(x), inputs, 64)

        Image.fromarray(rng.integers(0, 256, (375, 500, 3), "u1")).save(file := BytesIO(), "JPEG")
        (folder / "a.jpg").write_bytes(jpeg := file.getvalue())
        inputs = _as_input(os.fsencode(folder / "a.jpg"), 256)
        yield _case("`io.file.read`", lambda fn, x: fn.io.file.read(x), inputs, 256)
        inputs = _as_input(jpeg, 256)
        yield _case("`peek_image_shape`", lambda fn, x: fn.peek_image_shape(x), inputs, 256)
