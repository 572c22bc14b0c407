"""Iterators that give torch tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.compat.dali._errors import Refused, RefusedData, as_dali, missing_from
from ogive.compat.dali._torch import TorchPythonFunction  # noqa: F401
from ogive.compat.dali._values import DALIDataType, to_numpy_type
from ogive.compat.dali.pipeline import Pipeline
from ogive.compat.dali.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from ogive.compat.dali.plugin.pytorch import experimental, fn  # noqa: F401
from ogive.compat.dali.tensors import _Tensor, _TensorList
from ogive.core.samples import to_torch

__all__ = [
    "DALIClassificationIterator",
    "DALIGenericIterator",
    "DALIRaggedIterator",
    "LastBatchPolicy",
    "feed_ndarray",
]


def __getattr__(name: str) -> Any:
    if name != "to_torch_type":
        return missing_from("plugin.pytorch")(name)
    import torch

    numeric = [x for x in DALIDataType if 0 <= x.value <= DALIDataType.BOOL.value]
    globals()[name] = {x: getattr(torch, np.dtype(to_numpy_type(x)).name) for x in numeric}
    return globals()[name]


def feed_ndarray(dali_tensor: Any, arr: Any, cuda_stream: Any = None) -> Any:
    """Copy a tensor, or a batch whose samples have one shape, into a torch tensor, and return that.

    Args:
        dali_tensor: An output of a pipeline, one of its samples, or its `as_tensor()`.
        arr: A torch tensor of the same shape and dtype, on any device.
        cuda_stream: Ignored. The copy is ordered on the current stream.
    """
    tensor = dali_tensor.as_tensor() if isinstance(dali_tensor, _TensorList) else dali_tensor
    if not isinstance(tensor, _Tensor):
        raise Refused(f"feed_ndarray copies a pipeline's output, not {type(tensor).__name__}")
    source = to_torch(tensor._array)
    if not isinstance(arr, type(source)):
        raise Refused(f"feed_ndarray copies into a torch tensor, not {type(arr).__name__}")
    if (arr.shape, arr.dtype) != (source.shape, source.dtype):
        raise RefusedData(
            f"feed_ndarray: arr is {arr.dtype} of shape {list(arr.shape)}; "
            f"make it {source.dtype} of shape {list(source.shape)}"
        )
    arr.detach().copy_(source)
    return arr


class DALIGenericIterator(_DaliBaseIterator):
    """Yields a list with a dict of tensors for each pipeline, for one epoch at a time.

    Args:
        pipelines: One or several, of one batch size.
        output_map: A key for each output.
        size: The samples in an epoch, over all pipelines. With neither this nor `reader_name`, an
            epoch lasts until a pipeline raises StopIteration.
        reader_name: The `name` of the reader whose shard is an epoch.
        auto_reset: Call `reset` at the end of each epoch. A new `for` loop does so in any case.
        fill_last_batch: The old spelling of FILL, or if False of PARTIAL.
        last_batch_padded: With `size`, whether the last batch is filled by padding, and not by
            samples of the next epoch.
        last_batch_policy: What becomes of a batch that reaches past the end of the epoch.

    `dynamic_shape` and `prepare_first_batch` have no effect.
    """

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        auto_reset: str | bool | None = False,
        fill_last_batch: bool | None = None,
        dynamic_shape: bool | None = False,
        last_batch_padded: bool = False,
        last_batch_policy: LastBatchPolicy = LastBatchPolicy.FILL,
        prepare_first_batch: bool = True,
    ) -> None:
        self.output_map = self._distinct(output_map)
        self._output_categories = set(self.output_map)
        last_batch = fill_last_batch, last_batch_padded, last_batch_policy
        _DaliBaseIterator.__init__(
            self, pipelines, size, reader_name, auto_reset, *last_batch, prepare_first_batch
        )

    def __next__(self) -> list[dict[str, Any]]:
        return self._next_dicts(self.output_map, lambda _, output, kept: _dense(output, kept))


class DALIClassificationIterator(DALIGenericIterator):
    """A `DALIGenericIterator` whose keys are "data" and "label"."""

    def __init__(
        self, pipelines: Pipeline | Sequence[Pipeline], *arguments: Any, **named: Any
    ) -> None:
        super().__init__(pipelines, ["data", "label"], *arguments, **named)


class DALIRaggedIterator(DALIGenericIterator):
    """A `DALIGenericIterator` for outputs whose samples differ in shape.

    Args:
        output_types: A tag for each output. `DENSE_TAG`, the default, gives one tensor.
            `SPARSE_LIST_TAG` gives a list with a tensor for each sample. `SPARSE_COO_TAG` gives a
            sparse tensor with a row for each sample, and only their first axes may differ.
    """

    DENSE_TAG = "dense"
    SPARSE_LIST_TAG = "sparse_list"
    SPARSE_COO_TAG = "sparse_coo"

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        output_map: Sequence[str],
        size: int = -1,
        reader_name: str | None = None,
        output_types: Sequence[str] | None = None,
        *arguments: Any,
        **named: Any,
    ) -> None:
        tags = [self.DENSE_TAG] * len(output_map) if output_types is None else list(output_types)
        if len(tags) != len(output_map) or not all(tag in list(_FORMS) for tag in tags):
            raise Refused(
                f"{type(self).__name__}: output_types needs one of {list(_FORMS)} for each key in "
                f"output_map, not {output_types!r}"
            )
        self.__forms = [_FORMS[tag] for tag in tags]
        super().__init__(pipelines, output_map, size, reader_name, *arguments, **named)

    def __next__(self) -> list[dict[str, Any]]:
        return self._next_dicts(self.output_map, lambda i, x, kept: self.__forms[i](x, kept))


def _dense(output: _TensorList, kept: int) -> Any:
    with as_dali():
        return output._batch.torch()[:kept]


def _listed(output: _TensorList, kept: int) -> list[Any]:
    return [to_torch(sample) for sample in output._batch][:kept]


def _sparse(output: _TensorList, kept: int) -> Any:
    import torch

    shapes = output.shape()
    if not output.ndim() or len({shape[1:] for shape in shapes}) > 1:
        raise RefusedData(
            f"SPARSE_COO_TAG needs samples that differ only in a first axis, not of shapes {shapes}"
            "; use SPARSE_LIST_TAG"
        )
    lengths = np.array([shape[0] for shape in shapes[:kept]], np.int64)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
    values = torch.cat(_listed(output, len(output)))[: len(rows)]
    indices = torch.from_numpy(np.stack([rows, columns])).to(values.device)
    size = len(lengths), int(lengths.max(initial=0)), *shapes[0][1:]
    return torch.sparse_coo_tensor(indices, values, size, check_invariants=False, is_coalesced=True)


_FORMS = {
    DALIRaggedIterator.DENSE_TAG: _dense,
    DALIRaggedIterator.SPARSE_LIST_TAG: _listed,
    DALIRaggedIterator.SPARSE_COO_TAG: _sparse,
}
