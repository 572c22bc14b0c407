"""The shortcut for one small, plain array, where planning would cost more than measuring.

It runs the kernels that the plans would, and returns None for whatever it leaves to them. On a
GPU, the moments of a tensor of any size are quick enough to count as small.
"""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, as_tensor, is_tensor
from ogive.core.block import Block, canonical
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import FlatTensors
from ogive.kernels import finish, rows
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT, COUNTS, GREATEST, LEAST, MASKED, NANS
from ogive.stats.fields import ResultType, result_type
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows
from ogive.stats.request import Request
from ogive.stats.result import Stats
from ogive.stats.statistics import requested
from ogive.stats.statistics.base import decoded

MOST = 1 << 15
_SERVES = frozenset({"moments", "quantiles"})
_PLAIN = {dtype.storage: dtype for dtype in dtypes.ALL.values() if dtype.storage == dtype.numpy}


def summarize(data: Any, spec: InputSpec, request: Request) -> Stats | None:
    block = _block_of(data, spec, request) if spec.axis is None else None
    if block is None or not requested(request) <= _SERVES:
        return None
    dtype, absolute, types = block.dtype, request.absolute, _types(block, request)
    table, moments = (
        backend_for(block.device).scans.small_moments(block, absolute),
        np.empty((3, 1)),
    )
    if not _is_defined(table.item(COUNT), block, request):
        return None
    words = _of_all(block, request) if len(request.q) else None
    values = (
        np.empty(0, types.quantile.numpy) if words is None else _typed(words, types, block, request)
    )
    values.setflags(write=False)
    finish.conclude(coding(dtype, absolute), float(request.ddof), table, moments)
    element, extremes = types.element.numpy.type, decoded(table, dtype, absolute)
    return Stats._of(
        count=table[COUNT, 0],
        nans=table[NANS, 0],
        masked=table[MASKED, 0],
        min=element(extremes.item(LEAST)),
        max=element(extremes.item(GREATEST)),
        mean=moments[0, 0],
        var=moments[1, 0],
        std=moments[2, 0],
        q=request.q,
        quantiles=values,
        histogram=None,
        skipped=(),
        dtype=dtype.name,
        method=request.method_name,
        ddof=request.ddof,
        abs=absolute,
        unit=False,
        rtol=0.0,
    )


def quantile(data: Any, spec: InputSpec, request: Request) -> Any:
    if not len(request.q) or (block := _block_of(data, spec, request)) is None:
        return None
    if (words := (_of_all if spec.axis is None else _along_axis)(block, request)) is None:
        return None
    types = _types(block, request)
    values = _typed(words, types, block, request)
    if spec.axis is not None:
        axis = spec.axis % data.ndim
        values = values.reshape(-1, *data.shape[:axis], *data.shape[axis + 1 :])
    values = values[0] if request.scalar else values
    if type(data) is np.ndarray:
        return values
    return as_tensor(values, types.quantile)


def _block_of(data: Any, spec: InputSpec, request: Request) -> Block | None:
    """Return the array as a block: one slice, or a slice for each line along an int `axis`."""
    if not spec.is_plain or request.nodata is not None or request.keepdims or request.progress:
        return None
    if type(data) is np.ndarray:
        dtype = _PLAIN.get(data.dtype)
    elif on_gpu(data):
        flat = None if len(request.q) else FlatTensors.of([data])
        return flat.block if flat else None
    elif is_tensor(data):
        data, dtype, _ = adopt(data)
    else:
        return None
    if dtype is None or not 0 < data.size <= MOST:
        return None
    if (axis := spec.axis) is None:
        values = data.ravel("K")[None, None]
    elif type(axis) is int and -data.ndim <= axis < data.ndim:
        order = list(range(data.ndim))
        order.append(order.pop(axis))
        values = data.transpose(order).reshape(1, -1, data.shape[axis])
    else:
        return None
    return Block(values=canonical(values, dtype), dtype=dtype)


def _of_all(block: Block, request: Request) -> Array | None:
    """Return the kernel's words for the quantiles of a block of one slice."""
    table = np.zeros((COUNTS + len(request.ascending), 1), np.int64)
    absolute, method, answers = request.absolute, request.method, table[COUNTS:]
    rows.short_rows(block, absolute, method, request.ascending, table, answers)
    return answers[:, 0] if _is_defined(table.item(COUNT), block, request) else None


def _along_axis(block: Block, request: Request) -> Array | None:
    """Return the kernel's words `[quantile, slice]`, unless some slice has a NaN."""
    _, slices, length = block.values.shape
    reduction = Reduction(
        statistics=requested(request),
        dtype=block.dtype,
        absolute=request.absolute,
        slices=slices,
        length=length,
        q=request.ascending,
        method=request.method,
    )
    plan: Plan[Any] = (Networks if Networks.suits(reduction, False) else Rows)(reduction)
    plan.scan(tally := plan.start(), block)
    output = plan.finish(tally)
    assert isinstance(output, PlanOutput)
    has_nan = output.met or (output.counts is not None and output.counts[NANS].any())
    return None if has_nan else output.tables["quantiles"]


def _is_defined(count: int, block: Block, request: Request) -> bool:
    """Tell whether the results are numbers. The plans handle NaN results, and their errors."""
    return count == block.values.size or (count > 0 and request.nan_policy == "omit")


def _types(block: Block, request: Request) -> ResultType:
    return result_type(block.dtype, request.absolute, False, request.method.picks, len(request.q))


def _typed(words: Array, types: ResultType, block: Block, request: Request) -> Array:
    values = decoded(words, block.dtype, request.absolute, request.method.picks)
    values = values if request.order is None else values[request.order]
    return values.astype(types.quantile.numpy)
