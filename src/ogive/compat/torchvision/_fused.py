"""Reading, decoding and transforming a batch of image files as one graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms import Compose
from ogive.compat.torchvision.transforms._base import is_known
from ogive.compat.torchvision.transforms._items import (
    is_pil,
    leaves_of,
    pil_image,
    sample_of,
    with_leaves,
)
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.core.recycling import Recycler
from ogive.core.samples import to_torch
from ogive.fn._image_decoder import image
from ogive.fn._stored_files import contents
from ogive.fn._users_code import called
from ogive.graph.executor import Graph
from ogive.graph.feed import Feed, Fetched, PipelineStep
from ogive.graph.lazy import Lazy
from ogive.graph.node import defining, source
from ogive.graph.run import Run
from ogive.pipeline.producer import Producer
from ogive.sources.filesystem import LOCAL


class Job(NamedTuple):
    """How the batches of an epoch are computed."""

    seed: int
    threads: int = 1
    skip: bool = False
    """Whether a broken file is left out of its batch."""


class Images(NamedTuple):
    """The results for a batch of files."""

    batches: Any
    """A `Batch`, or a list or dict of them if the transform is a list or dict."""
    kept: list[int]
    """The places of the files that were not skipped."""
    skipped: list[BadFileError]


class _Files(Feed):
    """The source of a graph whose caller chooses the files of each batch."""

    name = "ImageFolder"

    def known(self) -> list[Any]:
        return [Lazy.of(Batch(np.empty((0, 0), np.uint8))), Lazy.of(Batch(np.empty(0, np.int64)))]

    def fetch(self, step: PipelineStep) -> None:
        return None

    @staticmethod
    def fetched(paths: Sequence[str], ids: Array) -> Fetched:
        """Return the batch of `paths`. Its outputs are each file's bytes, and its place."""

        def load(run: Run, kept: Sequence[int]) -> list[Lazy]:
            run.names = names = [paths[i] for i in kept]
            places = Lazy.of(Batch(np.array(kept, np.int64)), own=True)
            return [contents(run, LOCAL, names)._replace(names=names), places]

        return Fetched(len(paths), load, ids, paths)


class FusedTransform:
    """A dataset's transform, with the decoding that comes before it.

    The steps before the first callable of the user's form one graph. That callable is called anew
    for each sample, since it may draw random numbers of its own. A list or dict of transforms gives
    a list or dict of results, which share the decoded image.
    """

    def __init__(self, transform: Any, job: Job, memory: Recycler) -> None:
        self._transform, self._job = transform, job
        self._later: list[list[Any]] = []
        """For each result, the steps that the graph leaves to be done."""
        with defining():
            files, places = source(_Files.name)(_Files)()
            decoded, outputs = image(files, adjust_orientation=False), []
            for steps in map(steps_of, leaves_of(transform)):
                node = decoded
                while steps and not users_callables(steps[0]):
                    node = steps.pop(0)(node)
                outputs.append(node)
                self._later.append(steps)
        self._producer = Producer(Graph([*outputs, places]), job.skip)
        self._producer._memory = memory  # The buffers outlive the graph, which serves one epoch.

    def images(self, paths: Sequence[str], ids: Array) -> Images:
        """Run the graph on some files. `ids` seed the random draws of each."""
        step = PipelineStep(self._job.seed, len(paths), False, self._job.threads)
        output = self._producer.compute(step, len(paths), [_Files.fetched(paths, ids)])
        if not output.batches:
            return Images(None, [], output.skipped)
        *batches, places = output.batches
        nested = with_leaves(self._transform, iter(batches))
        return Images(nested, places.numpy().tolist(), output.skipped)

    def samples(self, images: Images, paths: Sequence[str]) -> list[Any]:
        """Finish the transform, and return what the dataset would give for each kept file."""
        if not images.kept:
            return []
        names = [paths[i] for i in images.kept]
        columns = [
            _finished(batch, steps, names)
            for batch, steps in zip(leaves_of(images.batches), self._later, strict=True)
        ]
        return [with_leaves(self._transform, iter(row)) for row in zip(*columns, strict=True)]


def steps_of(transform: Any) -> list[Any]:
    """Return the steps of a transform, with every `Compose` taken apart."""
    if isinstance(transform, Compose) and is_known(transform):
        return [step for part in transform.transforms for step in steps_of(part)]
    return [] if transform is None else [transform]


def users_callables(transform: Any) -> list[Any]:
    """Return the callables within a transform that only Python can run."""
    if not is_known(transform):
        return [] if transform is None else [transform]
    if hasattr(transform, "lambd"):
        return [transform.lambd]
    return [x for part in getattr(transform, "transforms", ()) for x in users_callables(part)]


def _finished(values: Batch | list[Any], steps: list[Any], paths: Sequence[str]) -> list[Any]:
    """Apply the steps that are not in the graph. ogive's own take a whole batch where they can."""
    for step in steps:
        if not users_callables(step) and isinstance(values := _as_batch(values), Batch):
            values = step(values)
        else:
            values = list(_each(step, _as_samples(values), paths))
    return _as_samples(values)


def _each(step: Callable[[Any], Any], values: list[Any], paths: Sequence[str]) -> Iterator[Any]:
    for value, path in zip(values, paths, strict=True):
        yield called(f"the transform of {path}", step, value)


def _as_samples(values: Batch | list[Any]) -> list[Any]:
    """Return the PIL images or tensors that torchvision would hold."""
    if not isinstance(values, Batch):
        return values
    return list(map(pil_image if values.layout == "HWC" else to_torch, values))


def _as_batch(values: Batch | list[Any]) -> Batch | list[Any]:
    """Return a batch of the values if they are all plain images of one kind."""
    if isinstance(values, Batch) or len(kinds := set(map(_kind, values))) > 1 or None in kinds:
        return values
    samples, layouts = zip(*map(sample_of, values), strict=True)
    return Batch(samples, layouts[0])


def _kind(value: Any) -> Any:
    if is_pil(value):
        return value.mode if value.mode in ("RGB", "L") else None
    return (value.dtype, value.device) if type(value) is torch.Tensor and value.ndim == 3 else None
