"""The share of one thread's time that holds the GIL, as py-spy samples it.

`python -m benchmarks.gil JOB FOLDER` repeats one job until its standard input is closed.
"""

import select
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ogive as og
from benchmarks.timing import Call
from ogive import fn

RATE, SECONDS = 500, 20
PHOTOS, BATCH = 1024, 256


def _of_array(function: Callable[..., Any], _: str, threads: int) -> Call:
    x = np.random.default_rng(0).standard_normal(1 << 26, dtype=np.float32)
    return partial(function, x, threads=threads)


def _of_channels(dtype: str, _: str, threads: int) -> Call:
    pixels = np.random.default_rng(0).integers(0, 256, (664, 224, 224, 3), np.uint8)
    pixels = pixels[: len(pixels) // np.dtype(dtype).itemsize].astype(dtype)
    return partial(og.summarize, pixels, per=-1, threads=threads)


def _of_folder(folder: str, threads: int) -> Call:
    q = [0.01, 0.5, 0.99]
    return partial(og.summarize, folder, per="C", quantiles=q, threads=threads, progress=False)


def _training(folder: str, threads: int) -> Call:
    @og.pipeline_def(batch_size=BATCH, threads=threads, prefetch=0, seed=0)
    def batches() -> Any:
        files, labels = fn.readers.file(file_root=folder, random_shuffle=True)
        images = fn.random_resized_crop(fn.decoders.image(files), size=[224, 224])
        mirror = fn.random.coin_flip()
        return fn.crop_mirror_normalize(images, mean=128.0, std=64.0, mirror=mirror), labels

    pipeline = batches()
    return lambda: sum(1 for _ in pipeline)


JOBS: dict[str, tuple[str, Callable[[str, int], Call]]] = {
    "median": ("median of 2^26 float32", partial(_of_array, og.median)),
    "moments": ("min, max, mean, std of the same", partial(_of_array, og.summarize)),
    "channels": ("per-channel mean and std, 100 MB of uint8 NHWC", partial(_of_channels, "u1")),
    "float-channels": ("the same, 100 MB of float32", partial(_of_channels, "f4")),
    "folder": (f"{PHOTOS:,} JPEGs of 500x375 in a folder, with quantiles", _of_folder),
    "training": (f"the same JPEGs to training batches of {BATCH}", _training),
}
"""Each job's description, and what prepares it from a folder of JPEGs and a number of threads."""


def stacks(job: str, folder: str, seconds: int = SECONDS) -> dict[str, float]:
    """Return the share of a job's time that each stack of calls spends holding the GIL."""
    command = [sys.executable, "-m", "benchmarks.gil", job, folder]
    with (
        tempfile.NamedTemporaryFile("r") as samples,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child,
    ):
        assert child.stdout is not None
        assert child.stdout.readline(), f"{job} failed"
        spy = [str(Path(sys.executable).with_name("py-spy")), "record", "--gil", "--format=raw"]
        spy += [f"--pid={child.pid}", f"--rate={RATE}", f"--duration={seconds}"]
        subprocess.run([*spy, f"--output={samples.name}"], check=True, capture_output=True)
        lines = (line.rpartition(" ") for line in samples)
        # py-spy looks exactly this many times, and records a stack only if it holds the GIL.
        return {stack: int(count) / (RATE * seconds) for stack, _, count in lines}


if __name__ == "__main__":
    call = JOBS[sys.argv[1]][1](sys.argv[2], 1)
    call()
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        call()
