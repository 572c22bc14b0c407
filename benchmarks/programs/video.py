"""The video reader and decoder, and a training pipeline over clips, beside DALI on the CPU."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from scipy import ndimage

from benchmarks.dali import Graph, agrees, both, endless
from benchmarks.timing import Case

HEIGHT, WIDTH, FRAMES, BETWEEN_KEYS = 256, 340, 128, 32


def _write(path: Path, seed: int) -> str:
    """Write a pan over a smooth scene as VP9, since DALI decodes no H.264 on a CPU."""
    coarse = np.random.default_rng(seed).integers(0, 256, (32, 80, 3), np.uint8)
    scene = ndimage.zoom(coarse, (8, 8, 1), order=1)
    options = {"g": str(BETWEEN_KEYS), "deadline": "realtime", "cpu-used": "8", "b": "600k"}
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream("libvpx-vp9", 30, options=options)
        stream.height, stream.width = HEIGHT, WIDTH
        for i in range(FRAMES):
            pixels = scene[:HEIGHT, 2 * i : 2 * i + WIDTH].copy()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return str(path)


def _case(work: str, graph: Graph, tolerance: float | None) -> Case:
    ours, theirs = both(graph, {}, 4)
    # DALI's reader always works ahead, so only a run of batches shows what one costs it.
    return Case(work, endless(ours), {"DALI": theirs}, agrees(theirs, tolerance), repeat=6)


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [_write(Path(folder, f"{i}.mp4"), i) for i in range(4)]

        def clips(fn: Any, **more: Any) -> Any:
            return fn.experimental.readers.video(filenames=paths, sequence_length=16, **more)

        def decoded(fn: Any, **which: Any) -> Any:
            return fn.decoders.video(fn.readers.file(files=paths)[0], **which)

        def training(fn: Any) -> Any:
            x = fn.resize(clips(fn, stride=2, step=8, random_shuffle=True), resize_shorter=128)
            where = {"crop_pos_x": fn.random.uniform(range=[0, 1]), "mirror": fn.random.coin_flip()}
            return fn.crop_mirror_normalize(
                x, crop=[112, 112], mean=[110.0], std=[58.0], output_layout="CFHW", **where
            )

        what = f"4 clips of 16 x {HEIGHT} x {WIDTH} from VP9"
        reader = f"`experimental.readers.video`, {what}"
        yield _case(f"{reader}, in order", clips, 0)
        yield _case(f"{reader}, overlapping", lambda fn: clips(fn, step=4), 0)
        yield _case(f"{reader}, shuffled", lambda fn: clips(fn, random_shuffle=True), None)
        yield _case(f"`decoders.video`, 4 whole videos of {FRAMES} frames", decoded, 0)
        yield _case(
            f"`decoders.video`, {what}",
            lambda fn: decoded(fn, start_frame=70, sequence_length=16),
            0,
        )
        yield _case(f"Resized, cropped and normalised clips, {what}", training, None)
