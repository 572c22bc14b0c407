"""JPEGs to training batches, beside torchvision's `DataLoader` with as many persistent workers.

`python -m benchmarks.torchvision.loaders` prints the CPU time for each image, workers included.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision.transforms import v2

from benchmarks.files import write_photos
from benchmarks.timing import THREADS, Case
from ogive.compat.torchvision import DataLoader, datasets, transforms

BATCH, BATCHES = 64, 16
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
Recipe = Callable[[Any], Any]
"""Takes a `transforms` module, ogive's or torchvision's, and returns a transform."""


def normalized(t: Any) -> list[Any]:
    """Return the steps from a PIL image to a normalised tensor."""
    return [t.ToImage(), t.ToDtype(torch.float32, scale=True), t.Normalize(MEAN, STD)]


def crop_flip_erase(t: Any) -> Any:
    steps = [t.RandomResizedCrop(224), t.RandomHorizontalFlip()]
    return t.Compose([*steps, *normalized(t), t.RandomErasing(0.25)])


def validation(t: Any) -> Any:
    return t.Compose([t.Resize(256), t.CenterCrop(224), *normalized(t)])


@contextmanager
def photos(count: int = BATCH * BATCHES) -> Iterator[str]:
    """Yield an image folder of 500x375 JPEGs."""
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root, "photos")).mkdir()
        write_photos(folder, count, quality=90)
        yield root


def _epoch(loader: Any) -> Any:
    for batch in loader:
        last = batch
    return last


def _loaders(recipe: Recipe, root: str, workers: int) -> dict[str, Any]:
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": True}
    ours = datasets.ImageFolder(root, recipe(transforms))
    theirs = torchvision.datasets.ImageFolder(root, recipe(v2))
    return {
        "ogive": DataLoader(ours, BATCH, **options),
        "torchvision": torch.utils.data.DataLoader(theirs, BATCH, **options),
        "ogive's dataset in torch's loader": torch.utils.data.DataLoader(ours, BATCH, **options),
    }


def case(work: str, recipe: Recipe, root: str) -> Case:
    """Return the case of one epoch over the folder `root`, which `photos` has made."""
    ours, theirs, _ = _loaders(recipe, root, THREADS).values()

    def check(batch: Any) -> None:
        (images, labels), (wanted, _) = batch, _epoch(theirs)
        assert (images.shape, images.dtype, labels.dtype) == (
            wanted.shape,
            wanted.dtype,
            torch.long,
        )
        assert abs(images.mean() - wanted.mean()) < 0.4 * wanted.std()  # The draws differ.

    title = f"{len(ours.dataset):,} JPEGs of 500x375: {work}"
    return Case(title, partial(_epoch, ours), {"torchvision": partial(_epoch, theirs)}, check)


def cases() -> Iterator[Case]:
    with photos() as root:
        yield case("crop, flip, erase", crop_flip_erase, root)
        yield case("resize, centre crop", validation, root)


def _cpu_seconds(loader: Any) -> float:
    """Return the CPU time of this process and the loader's workers."""
    total = time.process_time()
    if isinstance(loader, DataLoader) and loader._progress.idle:
        loader = loader._progress.idle._loader
    for worker in getattr(loader._iterator, "_workers", ()):
        for thread in os.listdir(folder := f"/proc/{worker.pid}/task"):
            total += int(Path(folder, thread, "schedstat").read_text().split()[0]) / 1e9
    return total


def cpu_times(
    recipe: Recipe, root: str, rounds: int = 4, workers: int = THREADS
) -> dict[str, float]:
    """Return each loader's least CPU time for an image, in ms. A busy machine changes it little."""
    loaders, times = _loaders(recipe, root, workers), {}
    for _ in range(1 + rounds):
        for name, loader in loaders.items():
            start = _cpu_seconds(loader)
            _epoch(loader)
            spent = 1e3 * (_cpu_seconds(loader) - start) / len(loader.dataset)
            times[name] = round(min(spent, times.get(name, spent)), 3)
    return times


if __name__ == "__main__":
    with photos(8 * BATCH) as root:
        for recipe in (crop_flip_erase, validation):
            print(recipe.__name__, cpu_times(recipe, root))
