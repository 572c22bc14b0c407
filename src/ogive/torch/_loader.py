"""`Loader`, which lets a pipeline replace a torch `DataLoader`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from types import SimpleNamespace
from typing import Any

from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, named
from ogive.core.samples import to_torch
from ogive.pipeline.pipeline import Pipeline


class Loader:
    """A replacement for `DataLoader` that yields one epoch of a pipeline per loop.

    Each item is a tuple with one tensor per output, which shares the memory of the pipeline's
    batch. An output whose samples differ in shape is a list of tensors instead, and a text field of
    a reader is a list of strings. As in DALI, the labels of `fn.readers.file` are int32 with shape
    (batch, 1), so a loss needs `labels.squeeze(1).long()`.

    Args:
        pipeline: The pipeline to iterate over.
        names: A key for each output, which makes each item a dict. A pipeline that returns a dict
            has its keys by default.
        ragged: The names or positions of outputs that are always lists of tensors, even in a batch
            whose samples happen to have one shape.

    Examples:
        >>> import ogive as og
        >>> @og.pipeline_def(batch_size=2)
        ... def tokens(rows):
        ...     return og.fn.readers.dataset(rows)
        >>> rows = [("a cat", [4, 7]), ("a dog", [4, 9])]
        >>> next(iter(Loader(tokens(rows), names=["text", "ids"], ragged=["ids"])))
        {'text': ['a cat', 'a dog'], 'ids': [tensor([4, 7]), tensor([4, 9])]}
    """

    def __init__(
        self,
        pipeline: Pipeline,
        names: Iterable[str] | None = None,
        ragged: Iterable[str | int] | str | int = (),
    ) -> None:
        if not isinstance(pipeline, Pipeline):
            raise ArgumentTypeError(
                f"Loader takes a Pipeline, not a {type(pipeline).__name__}; "
                "a function under pipeline_def returns one when it is called"
            )
        self.pipeline, texts = pipeline, pipeline._texts
        with named("Loader"):
            self._names = pipeline._keys if names is None else _checked(_listed(names), len(texts))
            lists = {_position(x, self._names or [], len(texts)) for x in _listed(ragged)}
        self._converters: list[Callable[[Batch], Any]] = [
            _strings if text else _list if i in lists else _tensors for i, text in enumerate(texts)
        ]

    @property
    def batch_size(self) -> int | Any:
        """The number of samples in a full batch, or None if a `batch_sampler` decides it."""
        return self.pipeline.batch_size

    def set_epoch(self, epoch: int) -> None:
        """Skip ahead to the start of `epoch`, as `Pipeline.set_epoch` does."""
        self.pipeline.set_epoch(epoch)

    @property
    def sampler(self) -> Any:
        """An object with a `set_epoch` method, which Lightning and most training loops look for
        here.
        """
        return SimpleNamespace(set_epoch=self.set_epoch)

    def __len__(self) -> int:
        return len(self.pipeline)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, self.pipeline)

    def _item(self, outputs: Any) -> Any:
        batches = outputs.values() if isinstance(outputs, dict) else outputs
        values = tuple(convert(x) for convert, x in zip(self._converters, batches, strict=True))
        return values if self._names is None else dict(zip(self._names, values, strict=True))

    def state_dict(self) -> dict[str, Any]:
        """Return the pipeline's position, as `Pipeline.state_dict` does."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from a saved position, as `Pipeline.load_state_dict` does."""
        self.pipeline.load_state_dict(state)


def _tensors(batch: Batch) -> Any:
    return batch.torch() if len(set(batch.shapes)) == 1 else _list(batch)


def _list(batch: Batch) -> list[Any]:
    return list(map(to_torch, batch))


def _strings(batch: Batch) -> list[str]:
    samples = batch if batch._gpu is None else batch._downloaded()
    return [sample.tobytes().decode(errors="replace") for sample in samples]


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _checked(names: list[Any], count: int) -> list[Any]:
    if not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"names must be strings, not {names}")
    if not len(set(names)) == len(names) == count:
        raise ArgumentError(f"names must be {count} different keys, one per output, not {names}")
    return names


def _position(output: Any, names: list[Any], count: int) -> int:
    """Return the position of an output that is given by its name or by its position."""
    if output in names:
        return names.index(output)
    if type(output) is int and -count <= output < count:
        return output % count
    known = f"one of {names} or " if names else ""
    raise ArgumentError(f"ragged has {output!r}, which is not {known}a position below {count}")
