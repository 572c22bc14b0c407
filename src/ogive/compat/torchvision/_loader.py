"""`DataLoader`, which runs an image folder and its transforms as one pipeline."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from ogive.compat.torchvision import _workers
from ogive.compat.torchvision._epoch import Epoch, check_owner
from ogive.compat.torchvision._folders import Loaded, python_parts
from ogive.compat.torchvision._torch import torch
from ogive.core import checks, processes
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError, named
from ogive.core.recycling import Recycler
from ogive.sources.faults import note, note_skipped, some

_FORMAT = 1
_SPARE_BYTES = 4 << 30
_data = torch.utils.data


class DataLoader(_data.DataLoader):  # type: ignore[misc, name-defined]
    """torch's `DataLoader`, which fuses the decoding and the transforms of an `ImageFolder`.

    It is a subclass of torch's, with the same arguments, attributes and order of samples. The
    folder may be inside any `Subset` and `ConcatDataset`, and `num_workers` threads then compute
    each batch. The user's own Python, which is any other dataset, a callable among the transforms
    or a `collate_fn`, runs in `num_workers` of torch's worker processes, with what can be fused.

    Args:
        dataset: The samples.
        batch_size: The number of samples in a batch.
        shuffle: Whether each epoch has a new random order.
        sampler: The indices of an epoch.
        batch_sampler: The list of indices for each batch of an epoch.
        num_workers: The number of threads or processes. With 0, the caller does the work.
        collate_fn: Makes a batch from a list of samples.
        pin_memory: Whether batches are in pinned memory, if there is a GPU.
        drop_last: Whether to leave out a last batch that is not full.
        timeout: How many seconds to wait for a worker process.
        worker_init_fn: Called in each worker process, with its number.
        multiprocessing_context: How worker processes are started.
        generator: The source of the order and the random draws, by default torch's global one.
        prefetch_factor: How many batches are computed ahead, by all threads or by each process.
        persistent_workers: Whether worker processes live on between epochs.
        pin_memory_device: Passed on to torch.
        in_order: Has no effect, since batches always come in order.
        on_error: "raise", or "skip" to leave a broken file out of its batch and list it in
            `skipped`. torch lacks this argument.

    Examples:
        >>> import pathlib, tempfile
        >>> from PIL import Image
        >>> from ogive.compat.torchvision import datasets, transforms
        >>> with tempfile.TemporaryDirectory() as root:
        ...     for name in ("cat", "dog"):
        ...         pathlib.Path(root, name).mkdir()
        ...         Image.new("RGB", (6, 4)).save(f"{root}/{name}/1.png")
        ...     pets = datasets.ImageFolder(root, transforms.ToTensor())
        ...     [(images, labels)] = DataLoader(pets, batch_size=2)
        >>> images.shape, labels
        (torch.Size([2, 3, 4, 6]), tensor([0, 1]))
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        on_error: str = "raise",
    ) -> None:
        with named("DataLoader"):
            self.on_error = checks.choice("on_error", on_error, ("raise", "skip"))
            checks.whole("num_workers", num_workers, 0, checks.MOST_THREADS)
            if prefetch_factor is not None:
                checks.whole("prefetch_factor", prefetch_factor, 1, 1024)
        super().__init__(
            *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
            *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context, generator),
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        if on_error == "skip" and not self._is_indexed:
            raise ArgumentError('DataLoader: on_error="skip" needs batches of an indexed dataset')
        self._progress = _Progress()

    @property
    def _is_indexed(self) -> bool:
        """Whether its batches are lists of indices, which ogive can compute and resume."""
        return self.batch_sampler is not None and not isinstance(
            self.dataset, _data.IterableDataset
        )

    @property
    def skipped(self) -> tuple[str, ...]:
        """The files that `on_error="skip"` has left out so far."""
        return tuple(self._progress.skipped)

    def __iter__(self) -> Iterator[Any]:
        """Return the batches of a new epoch, or the rest of one that was loaded."""
        if not self._is_indexed:
            self._note_once("an iterable dataset, or one without batches,")
            return super().__iter__()  # type: ignore[no-any-return]
        self._progress.epoch = None
        return _Loop(self)

    def _note_once(self, what: str) -> None:
        if not self._progress.noted:
            self._progress.noted = True
            note(f"DataLoader: {what} cannot be fused, and runs as Python for each sample")

    def state_dict(self) -> dict[str, Any]:
        """Return the position of the latest loop as plain values, for `load_state_dict`.

        After a loop's last batch, the position is the start of the next epoch.
        """
        progress = self._progress
        # Reading the sampler to its end may move the generator, so that comes first.
        epoch = progress.saved or (progress.epoch and progress.epoch.state())
        return {
            "format": _FORMAT,
            "samples": self._size(),
            "epoch": epoch,
            "rank": processes.rank(),
            "generator": self._source.get_state().numpy().tobytes().hex(),
            "skipped": list(progress.skipped),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop continue from a `state_dict`, with the same samples and draws.

        So that later epochs follow as they would have, the rank that saved the state also gets back
        its `generator`, or torch's global generator if it has none.
        """
        with named("load_state_dict"):
            try:
                self._load(state)
            except OgiveError:
                raise
            except (KeyError, TypeError, ValueError, RuntimeError) as error:
                raise ArgumentError(f"this is not the state of a DataLoader ({error!r})") from None

    def _load(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping):
            raise ArgumentTypeError(f"the state is a dict, not a {type(state).__name__}")
        checks.not_newer(checks.whole("format", state["format"], 1), _FORMAT)
        saved, skipped = state["epoch"], dict.fromkeys(state["skipped"])
        generator = torch.tensor(list(bytes.fromhex(state["generator"])), dtype=torch.uint8)
        if saved is not None:
            if state["samples"] != (own := self._size()):
                raise ArgumentError(
                    f"the state is for {state['samples']} samples, but the dataset has {own}; "
                    "build the loader as it was"
                )
            check_owner(self.batch_sampler, saved["owner"])
        if not self._is_indexed:
            note("DataLoader: without batches of indices, the next loop starts a whole epoch")
        if state["rank"] == processes.rank():
            self._source.set_state(generator)
        self._progress.epoch, self._progress.saved, self._progress.skipped = None, saved, skipped

    @property
    def _source(self) -> Any:
        """The generator from which the loader draws."""
        return self.generator or torch.default_generator

    def _size(self) -> int | None:
        return len(self.dataset) if hasattr(self.dataset, "__len__") else None


def _name_of(part: Any) -> str:
    """Return what a note calls a dataset or a callable."""
    name: str = getattr(part, "__name__", type(part).__name__)
    return f"torchvision's {name}" if type(part).__module__.startswith("torchvision.") else name


class _Progress:
    """What a loader keeps from one loop to the next. A copy of the loader starts without it."""

    def __init__(self) -> None:
        self.epoch: Epoch | None = None
        """The epoch of the latest loop."""
        self.saved: dict[str, Any] | None = None
        """The loaded state of an epoch, which the next loop continues."""
        self.skipped: dict[str, None] = {}
        self.noted = False
        self.memory = Recycler(_SPARE_BYTES)
        self.idle: _workers.Processes | None = None
        """Persistent workers that no loop is using."""

    def __reduce__(self) -> Any:
        return _Progress, ()


class _Loop:
    """One loop over a loader. As in torch, it can go on after a batch has raised an error."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader, self._progress = loader, loader._progress
        self._batches: Iterator[Loaded] | None = None
        self._workers: _workers.Processes | None = None

    def _begin(self) -> Iterator[Loaded]:
        """Start at the first batch, since some programs set the sampler's epoch after `iter`."""
        loader, progress = self._loader, self._progress
        saved, progress.saved = progress.saved, None
        if not (epoch := saved and Epoch.resumed(loader.batch_sampler, saved)):
            # torch makes the same draw, so that the samplers then give the same order as there.
            seed = torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
            epoch = Epoch(loader.batch_sampler, int(seed))
        self._epoch = progress.epoch = epoch
        if python := python_parts(loader.dataset):
            loader._note_once(some(list(dict.fromkeys(map(_name_of, python)))))
        elif loader.collate_fn is _data.default_collate:
            return _workers.on_threads(loader, epoch, epoch.seed, progress.memory)
        self._workers, progress.idle = progress.idle or _workers.Processes(loader), None
        return self._workers.batches(epoch, epoch.seed)

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        with named("DataLoader"):
            self._batches = self._batches or self._begin()
            while True:
                try:
                    batch, skipped = next(self._batches)
                except StopIteration:
                    self._release()
                    raise
                except Exception:  # After an interrupt, a saved state still has the batch.
                    self._epoch.deliver()
                    raise
                self._epoch.deliver()
                for error in skipped:
                    if error.path not in self._progress.skipped:
                        self._progress.skipped[error.path] = None
                        note_skipped(error)
                if batch is not None or not skipped:
                    return batch

    def _release(self) -> None:
        """Hand persistent workers on to the next loop."""
        if self._workers and self._loader.persistent_workers:
            self._progress.idle = self._workers
        self._batches, self._workers = iter(()), None

    __del__ = _release
