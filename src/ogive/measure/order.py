"""The results of `quantile` and `median`: values, and their positions if asked."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, as_tensor
from ogive.core.dtypes import DType
from ogive.core.errors import ArgumentError
from ogive.core.spans import Span
from ogive.inputs.arrays import Arrays
from ogive.inputs.source import Source
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import masked_beside
from ogive.kernels.backend import backend_for
from ogive.kernels.methods import METHODS
from ogive.measure.dispatch import measure
from ogive.stats.builder import ResultBuilder
from ogive.stats.request import Request

_PICKING = tuple(name for name, method in METHODS.items() if method.picks)


def check_indexed(spec: InputSpec, method: str) -> None:
    """Check that the arguments allow `return_index`. Opening the data checks the rest."""
    if method not in _PICKING:
        raise ArgumentError(
            f"return_index needs a method that picks an element ({', '.join(_PICKING)}), "
            f"not {method!r}"
        )
    if isinstance(spec.dim, tuple | list | set | frozenset) or spec.dim is ...:
        raise ArgumentError(f"return_index needs the name of one dimension, not dim={spec.dim!r}")
    if isinstance(spec.axis, tuple | list) or (
        spec.axis is None and spec.per not in (None, (), [])
    ):
        given = "per" if spec.axis is None else f"axis={spec.axis!r}"
        raise ArgumentError(
            f"return_index needs an int axis, or none for a flat index; not {given}"
        )


def no_gradients() -> ArgumentError:
    return ArgumentError(
        "no gradients flow through quantiles with weights or equal_samples, but a tensor requires "
        "them; pass its detach(), or call under torch.no_grad()"
    )


def quantiles(source: Source, request: Request, tensors: bool, indexed: bool) -> Any:
    results = measure(source, request)
    tensors = tensors or source.tensors
    if source.home:
        values = placed(results, source.home)
        found = (values, _indices(source, request, values)) if indexed else (values,)
        found = found if tensors else tuple(map(_as_numpy, found))
        return found if indexed else found[0]
    values = results.quantiles()
    if not indexed:
        return as_tensor(values, results.dtype) if tensors else values
    indices = _indices(source, request, np.asarray(values))[()]
    if tensors:
        return as_tensor(values, results.dtype), as_tensor(indices, dtypes.INT64)
    return values, indices


def placed(results: ResultBuilder, device: Any) -> Any:
    """Return the quantiles as a tensor on a GPU."""
    if (rows := results.device_quantiles()) is not None:
        return rows
    return as_tensor(results.quantiles(), results.dtype).to(device)


def _as_numpy(tensor: Any) -> Any:
    values, dtype, _ = adopt(tensor.cpu())
    return dtypes.to_numpy(values, dtype)[()]


def _indices(source: Source, request: Request, values: Any) -> Any:
    assert isinstance(source, Arrays)
    span = source.given[0] if source.in_memory else masked_beside(source.given[0])
    # A flat index counts in C order, whatever the strides.
    ties = ties_of(span, request, source.dtype, reorder=span.kept.count(False) < 2)
    return ties.first(values.reshape(source.result_shape)).reshape(values.shape)


def ties_of(span: Span, request: Request, dtype: DType, reorder: bool = True) -> Any:
    """Return the `Ties` of an array that was measured as `dtype`, on whichever device it lies."""
    from ogive.kernels.ties import TieOptions

    options = TieOptions(
        dtype=dtype,
        absolute=request.absolute,
        memory=request.memory,
        threads=request.threads,
        reorder=reorder,
    )
    return backend_for(span.device).ties(span, options)
