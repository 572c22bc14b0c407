"""Iterators that give Paddle's `DenseTensor`s, which `Executor.run` and `paddle.to_tensor` take."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.compat.dali._errors import Refused, RefusedData, as_dali, missing_from
from ogive.compat.dali.pipeline import Pipeline
from ogive.compat.dali.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from ogive.compat.dali.tensors import _TensorList
from ogive.core import checks
from ogive.core.adopt import is_tensor
from ogive.core.devices import download

__all__ = ["DALIClassificationIterator", "DALIGenericIterator", "LastBatchPolicy", "feed_ndarray"]
__getattr__ = missing_from("plugin.paddle")


def feed_ndarray(dali_tensor: Any, ptr: Any, cuda_stream: Any = None) -> Any:
    """Copy a tensor or a batch to an address on the same device, and return the address.

    Args:
        dali_tensor: An output of a pipeline, one of its samples, or its `as_tensor()`.
        ptr: The address of enough memory, such as a Paddle tensor's `data_ptr()`.
        cuda_stream: As for `copy_to_external`.
    """
    dali_tensor.copy_to_external(ptr, cuda_stream)
    return ptr


class DALIGenericIterator(_DaliBaseIterator):
    """Yields a list with a dict of tensors for each pipeline, for one epoch at a time.

    Args:
        output_map: A key for each output, or a pair of a key and a level of detail (LoD). With a
            level of n, the samples may differ in their first n axes. Those are joined into one
            with the batch's axis, and the tensor's `lod()` tells where each part starts.

    The other arguments are those of `plugin.pytorch.DALIGenericIterator`.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str | tuple[str, int]],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool | None = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        pairs = [(x, 0) if isinstance(x, str) else x for x in output_map]
        if not all(isinstance(x, tuple | list) and len(x) == 2 for x in pairs):
            raise Refused(f"output_map holds keys, or pairs of a key and a level, not {output_map}")
        self.output_map = self._distinct([key for key, _ in pairs])
        with as_dali():
            self.normalized_map = {k: checks.whole(f"the level of {k!r}", n, 0) for k, n in pairs}
        last_batch = fill_last_batch, last_batch_padded, last_batch_policy
        _DaliBaseIterator.__init__(
            self, pipelines, size, reader_name, auto_reset, *last_batch, prepare_first_batch
        )

    def __next__(self) -> list[dict[str, Any]]:
        return self._next_dicts(self.output_map, self.__tensor)

    def __tensor(self, position: int, output: _TensorList, kept: int) -> Any:
        key = self.output_map[position]
        level, shapes = self.normalized_map[key], output.shape()
        if level > output.ndim() or len({shape[level:] for shape in shapes}) > 1:
            raise RefusedData(
                f"the samples of {key!r} have the shapes {shapes}, which a level of {level} does "
                "not fit; in output_map, pair the key with the number of leading axes that differ"
            )
        if not level:
            return _copied(output._batch._stacked()[:kept])
        leading = np.array(shapes, np.int64)[:kept, :level]
        lengths = [np.repeat(leading[:, i], leading[:, :i].prod(1)).tolist() for i in range(level)]
        rows = _joined(list(output._batch), level)
        tensor = _copied(rows[: sum(lengths[-1])])
        tensor.set_recursive_sequence_lengths(lengths)
        return tensor


class DALIClassificationIterator(DALIGenericIterator):
    """A `DALIGenericIterator` whose keys are "data" and "label"."""

    def __init__(
        self, pipelines: Pipeline | Sequence[Pipeline], *arguments: Any, **named: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **named)


def _joined(samples: list[Any], level: int) -> Any:
    """Merge the first `level` axes of each sample, and concatenate the samples along that axis."""
    rows = [x.reshape(math.prod(x.shape[:level]), *x.shape[level:]) for x in samples]
    return (sys.modules["torch"] if is_tensor(rows[0]) else np).concatenate(rows)


def _copied(array: Any) -> Any:
    """Return a `DenseTensor` with a copy of a NumPy array, or of a tensor on a GPU.

    To free shared memory, an executor's thread would need the GIL, which can deadlock.
    """
    import paddle

    if is_tensor(array) and array.is_cuda and paddle.is_compiled_with_cuda():
        array = array.contiguous()
        sys.modules["torch"].cuda.current_stream(array.device).synchronize()
        shared = paddle.base.core.from_dlpack(array.__dlpack__())
        return shared._copy(shared._place())
    tensor = paddle.base.core.DenseTensor()
    tensor.set(download(array) if is_tensor(array) else array, paddle.CPUPlace())
    return tensor
