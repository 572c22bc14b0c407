"""RandAugment, AutoAugment and TrivialAugment, beside DALI."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from nvidia import dali

import ogive as og
from benchmarks.dali import agrees
from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Call, Case

BATCH = 64
EXAMPLE = Path(__file__).parents[2] / "examples" / "auto_augment.py"
IN_STEP = {
    "batch_size": BATCH,
    "num_threads": THREADS,
    "seed": 0,
    "prefetch_queue_depth": 1,
    "exec_async": False,
    "exec_pipelined": False,
    "exec_dynamic": False,
}
"""The settings of a DALI pipeline that does not work ahead, which would slow the next timing."""

COLD_START = """
import numpy as np
from {package} import fn, pipeline_def
from {package}.auto_aug.rand_augment import rand_augment

images = np.random.default_rng(0).integers(0, 256, ({batch}, 256, 256, 3), np.uint8)

@pipeline_def(batch_size={batch}, num_threads={threads}, device_id=None, enable_conditionals=True)
def training():
    x = rand_augment(fn.external_source(lambda: images, layout="HWC"), n=2, m=9)
    return fn.crop_mirror_normalize(x, crop=[224, 224], mirror=fn.random.coin_flip(), std=58.0)

print(training().run()[0].at(0).shape)
"""


def _in_memory(augment: Any, images: np.ndarray) -> tuple[Call, Call]:
    """Return what runs a batch in each. `augment` takes the package `auto_aug` and the images."""

    def graph(fn: Any, auto_aug: Any) -> Any:
        x = augment(auto_aug, fn.external_source(cycle([images]), layout="HWC", no_copy=True))
        mean, std, mirror = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4], fn.random.coin_flip()
        return fn.crop_mirror_normalize(x, crop=[224, 224], mirror=mirror, mean=mean, std=std)

    for module in og.fn.auto_aug.__all__:
        import_module(f"nvidia.dali.auto_aug.{module}")
    ours = og.pipeline_def(graph, batch_size=BATCH, threads=THREADS, seed=0, prefetch=0)
    theirs = dali.pipeline_def(device_id=None, enable_conditionals=True, **IN_STEP)(graph)
    return ours(og.fn, og.fn.auto_aug).run, theirs(dali.fn, dali.auto_aug).run


def _example(scratch: Path, package: str, *arguments: str) -> Call:
    """Return what runs a batch of the example program, with its imports taken from `package`."""
    path = scratch / f"{package.replace('.', '_')}.py"  # Rewriting conditionals needs a file.
    path.write_text(EXAMPLE.read_text().replace("ogive.compat.dali", package))
    sys.path.append(str(scratch))
    training = import_module(path.stem).training
    sys.path.pop()
    return training(*arguments, **IN_STEP).run


def _cold_start(scratch: Path, package: str) -> bytes:
    program = scratch / "cold_start.py"
    program.write_text(COLD_START.format(package=package, batch=BATCH, threads=THREADS))
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"OGIVE_CACHE_DIR": cache}
        command = [sys.executable, "-W", "ignore", program]
        return subprocess.check_output(command, env=environment)


def _check_batch(outputs: Any) -> None:
    assert outputs[0].as_array().shape == (BATCH, 3, 224, 224)


def _check_shape(printed: bytes) -> None:
    assert printed.strip() == b"(3, 224, 224)"


def cases() -> Iterator[Case]:
    """The two libraries draw differently, so only shapes are checked. tests/peers checks values."""
    images = np.random.default_rng(0).integers(0, 256, (BATCH, 256, 256, 3), np.uint8)
    for method, augment in [
        ("RandAugment(2, 9)", lambda m, x: m.rand_augment.rand_augment(x, 2, 9)),
        ("AutoAugment", lambda m, x: m.auto_augment.auto_augment_image_net(x)),
        ("TrivialAugment", lambda m, x: m.trivial_augment.trivial_augment_wide(x)),
    ]:
        ours, theirs = _in_memory(augment, images)
        work = f"{method}, then crop, mirror, normalize"
        yield Case(work, ours, {"DALI": theirs}, agrees(theirs, None), repeat=2)
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos", "class")).mkdir(parents=True)
        write_photos(folder, 4 * BATCH, quality=90)
        for method, key in [("AutoAugment", "auto"), ("TrivialAugment", "trivial")]:
            ours, theirs = (
                _example(Path(root), package, str(folder.parent), key)
                for package in ("ogive.compat.dali", "nvidia.dali")
            )
            work = f"JPEGs of 500x375: random crop, resize, flip, {method}, normalize"
            yield Case(work, ours, {"DALI": theirs}, _check_batch, repeat=4)
        yield Case(
            "one batch of RandAugment in a new process with no cached kernels, from start to exit",
            partial(_cold_start, Path(root), "ogive.compat.dali"),
            {"DALI": partial(_cold_start, Path(root), "nvidia.dali")},
            _check_shape,
        )
