"""Computing an epoch's batches: on threads if they are fused, or else in torch's workers."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any

from ogive.compat.torchvision._epoch import Order
from ogive.compat.torchvision._folders import Folders, Loaded, is_plain_folder, parts_of
from ogive.compat.torchvision._fused import Job
from ogive.compat.torchvision._torch import torch
from ogive.core.errors import BadFileError
from ogive.core.recycling import Recycler
from ogive.fn._users_code import called

_data = torch.utils.data
_PASSED_ON = (
    "num_workers",
    "pin_memory",
    "timeout",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory_device",
)


def on_threads(
    loader: Any, orders: Iterable[Order], seed: int, memory: Recycler
) -> Iterator[Loaded]:
    """Return the batches of a dataset whose transforms are all ogive's."""
    job = Job(seed, max(loader.num_workers, 1), loader.on_error == "skip")
    folders, pin = Folders(loader.dataset, job, memory), _pinner(loader.pin_memory)

    def work(order: Order) -> Loaded:
        pair, skipped = folders.stacked(order.indices, order.ids)
        return Loaded(pair and (pin(pair[0]), pair[1]), skipped)

    def with_targets(loaded: Loaded) -> Loaded:
        # This is on the caller's thread, since a target_transform may draw random numbers.
        if loaded.value is None:
            return loaded
        images, rows = loaded.value
        targets = _data.default_collate([row.target() for row in rows])
        return loaded._replace(value=[images, pin(targets)])

    if not loader.num_workers:
        return map(with_targets, map(work, orders))
    # A second thread plans one batch while the kernels of another run.
    futures = _started(work, orders, loader.prefetch_factor, min(job.threads, 2))
    return map(with_targets, map(Future.result, futures))


def _started(
    work: Callable[[Order], Loaded], orders: Iterable[Order], ahead: int, threads: int
) -> Iterator[Future[Loaded]]:
    """Yield the future of each batch, once the next `ahead` have been started too."""
    executor = ThreadPoolExecutor(threads, "ogive-prefetch")
    try:
        futures = (executor.submit(work, order) for order in orders)
        queue = deque(islice(futures, ahead))
        while queue:
            queue.extend(islice(futures, 1))
            yield queue.popleft()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _pinner(wanted: bool) -> Callable[[Any], Any]:
    """Return a function that any thread can call to pin tensors, if that is wanted and possible."""
    if not (wanted and torch.cuda.is_available()):
        return _unchanged
    device = torch.cuda.current_device()

    def pin(tensors: Any) -> Any:
        with torch.cuda.device(device):  # A new thread would start a context on the first GPU.
            return _data._utils.pin_memory.pin_memory(tensors)

    return pin


def _unchanged(value: Any) -> Any:
    return value


class _Relay:
    """A sampler that passes on the orders of the current epoch."""

    orders: Iterable[Order] = ()

    def __iter__(self) -> Iterator[Order]:
        return iter(self.orders)


class Processes:
    """torch's own workers. They run the user's Python side by side, which threads cannot."""

    def __init__(self, loader: Any) -> None:
        self._skip = loader.on_error == "skip"
        self._loader = _data.dataloader.DataLoader(
            _Batches(loader.dataset, loader.collate_fn, self._skip),
            batch_size=None,
            sampler=_Relay(),
            collate_fn=_unchanged,
            worker_init_fn=partial(_start_worker, loader.worker_init_fn),
            generator=torch.Generator(),
            **{name: getattr(loader, name) for name in _PASSED_ON},
        )

    def batches(self, orders: Iterable[Order], seed: int) -> Iterator[Loaded]:
        """Return the batches of an epoch."""
        self._loader.sampler.orders = orders
        self._loader.generator.manual_seed(seed)
        return map(self._checked, self._loader)

    def _checked(self, loaded: Loaded) -> Loaded:
        if loaded.skipped and not self._skip:
            raise loaded.skipped[0]
        return loaded


def _start_worker(users: Callable[[int], None] | None, number: int) -> None:
    """Let the user's code find its own dataset through `get_worker_info`, and then call it."""
    info = _data.get_worker_info()
    object.__setattr__(info, "dataset", info.dataset.dataset)
    if users is not None:
        users(number)


class _Batches:
    """A dataset whose index is an `Order`, and whose item is a collated batch."""

    def __init__(self, dataset: Any, collate: Callable[[list[Any]], Any], skip: bool) -> None:
        self.dataset, self._collate, self._skip = dataset, collate, skip
        self._folders: dict[int, Folders] = {}
        """The graphs of the current epoch, under its seed."""
        self._memory = Recycler(1 << 30)

    def __getitem__(self, order: Order) -> Loaded:
        try:
            samples, skipped = self._samples(order)
        except BadFileError as error:  # torch would raise it again as a RuntimeError.
            return Loaded(None, [error])
        return Loaded(self._collate(samples) if samples else None, skipped)

    def _samples(self, order: Order) -> Loaded:
        indices, ids, seed = order
        if seed not in self._folders and all(map(is_plain_folder, parts_of(self.dataset))):
            self._folders = {seed: Folders(self.dataset, Job(seed, 1, self._skip), self._memory)}
        if seed in self._folders:
            return self._folders[seed].samples(indices, ids)
        if not self._skip and all(map(_takes_batches, [self.dataset, *parts_of(self.dataset)])):
            return Loaded(called(f"dataset[{indices}]", self.dataset.__getitems__, indices), [])
        samples, skipped = [], []
        for index in indices:
            try:
                samples.append(called(f"dataset[{index!r}]", self.dataset.__getitem__, index))
            except BadFileError as error:
                skipped.append(error)
        return Loaded(samples, skipped)


def _takes_batches(dataset: Any) -> bool:
    return callable(getattr(type(dataset), "__getitems__", None))
