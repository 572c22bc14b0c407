"""The shortcuts for one small, plain array, where planning would cost more than measuring.

They run the kernels that the plans would, and return None for whatever they leave to them. On a
GPU, the moments of a tensor of any size are quick enough to count as small.
"""

import math
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, as_tensor, is_tensor
from ogive.core.block import Block, block_bytes, canonical
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span, blocks, simplified
from ogive.inputs.source import with_ones
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import FlatTensors
from ogive.kernels import finish, moments, rows
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT, COUNTS, GREATEST, LEAST, MASKED, MOMENTS, NANS
from ogive.stats.fields import ResultType, result_type
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows
from ogive.stats.request import Request
from ogive.stats.result import Stats
from ogive.stats.statistics import requested
from ogive.stats.statistics.base import decoded

MOST = 1 << 15
"""The most values of an array that is copied if its strides do not suit the kernels."""
MOST_SLICES = 1 << 13
"""The most slices whose moments the planner takes at once. More could round differently."""
_SERVES = frozenset({"moments", "quantiles"})
_PLAIN = {dtype.storage: dtype for dtype in dtypes.ALL.values() if dtype.storage == dtype.numpy}


def summarize(data: Any, spec: InputSpec, request: Request) -> Stats | None:
    if not (requested(request) <= _SERVES and _is_plain(spec, request)):
        return None
    values, dtype = _on_host(data)
    if dtype is None:
        is_whole = on_gpu(data) and spec.is_plain and spec.axis is None and not request.keepdims
        flat = FlatTensors.of([data]) if is_whole and not len(request.q) else None
        return _summary_of_all(flat.block, request) if flat else None
    if spec.axis is None and (block := _block_of(values, dtype, spec, request)):
        return _summary_of_all(block, request)
    return None if len(request.q) else _moments_of_slices(values, dtype, spec, request)


def quantile(data: Any, spec: InputSpec, request: Request) -> Any:
    if not (len(request.q) and _is_plain(spec, request)):
        return None
    values, dtype = _on_host(data)
    if dtype is None or (block := _block_of(values, dtype, spec, request)) is None:
        return None
    if (words := (_of_all if spec.axis is None else _along_axis)(block, request)) is None:
        return None
    types = _types(block.dtype, request)
    values = _typed(words, types, block, request)
    if spec.axis is not None and data.ndim != 2:
        axis = spec.axis % data.ndim
        values = values.reshape(-1, *data.shape[:axis], *data.shape[axis + 1 :])
    values = values[0] if request.scalar else values
    if type(data) is np.ndarray:
        return values
    return as_tensor(values, types.quantile)


def _summary_of_all(block: Block, request: Request) -> Stats | None:
    table = backend_for(block.device).scans.small_moments(block, request.absolute)
    if not _is_defined(table.item(COUNT), block, request):
        return None
    words = _of_all(block, request) if len(request.q) else None
    types = _types(block.dtype, request)
    quantiles = None if words is None else _typed(words, types, block, request)
    return _stats(table, (), quantiles, block.dtype, request)


def _moments_of_slices(
    values: Array, dtype: DType, spec: InputSpec, request: Request
) -> Stats | None:
    """Sum an array that the plan would take in one piece, in the same blocks and so to the bit."""
    room = block_bytes(request.memory)
    if not 0 < values.nbytes <= room:
        return None
    kept = spec.cached_axes().kept(values.shape)
    shape = tuple(compress(values.shape, kept))
    slices = math.prod(shape)
    # Little memory makes the planner divide the slices, and other strides renumber them.
    if slices > min(MOST_SLICES, room >> 9) or (len(shape) > 1 and not values.flags.c_contiguous):
        return None
    table = np.zeros((MOMENTS, slices), np.int64)
    for block in blocks(simplified(Span(values, None, None, kept, dtype)), False):
        moments.moments(block, request.absolute, table)
    if np.count_nonzero(table[NANS]) and not (request.nan_policy == "omit" and table[COUNT].all()):
        return None
    shape = with_ones(values.shape, kept) if request.keepdims else shape
    return _stats(table, shape, None, dtype, request)


def _stats(
    table: Array, shape: tuple[int, ...], quantiles: Array | None, dtype: DType, request: Request
) -> Stats:
    """Return the result for a table of moments in which no slice is empty."""
    absolute, types = request.absolute, _types(dtype, request)
    reals = np.empty((3, table.shape[1]))
    finish.conclude(coding(dtype, absolute), float(request.ddof), table, reals)
    words, element = decoded(table, dtype, absolute), types.element.numpy
    quantiles = np.empty((0, *shape), types.quantile.numpy) if quantiles is None else quantiles
    quantiles.setflags(False)
    if shape:
        count, nans, masked = _rows(table[:COUNTS].copy(), shape)
        least, greatest = _rows(words[LEAST : GREATEST + 1].astype(element), shape)
        mean, var, std = _rows(reals, shape)
    else:
        count, nans, masked = table[COUNT, 0], table[NANS, 0], table[MASKED, 0]
        least, greatest = element.type(words.item(LEAST)), element.type(words.item(GREATEST))
        mean, var, std = reals[0, 0], reals[1, 0], reals[2, 0]
    return Stats._of(
        count=count,
        nans=nans,
        masked=masked,
        min=least,
        max=greatest,
        mean=mean,
        var=var,
        std=std,
        q=request.q,
        quantiles=quantiles,
        histogram=None,
        skipped=(),
        dtype=dtype.name,
        method=request.method_name,
        ddof=request.ddof,
        abs=absolute,
        unit=False,
        rtol=0.0,
    )


def _rows(table: Array, shape: tuple[int, ...]) -> list[Any]:
    """Return each row as a read-only array. Indexing is much quicker than iterating an array."""
    table.setflags(False)
    shaped = table if len(shape) == 1 else table.reshape(-1, *shape)
    return [shaped[i] for i in range(len(table))]


def _is_plain(spec: InputSpec, request: Request) -> bool:
    return spec.only_names_axes and request.nodata is None and not request.progress


def _on_host(data: Any) -> tuple[Array, DType | None]:
    """Return a plain array or tensor on the host with its dtype. All else has the dtype None."""
    if type(data) is np.ndarray:
        return data, _PLAIN.get(data.dtype)
    return adopt(data)[:2] if is_tensor(data) and data.is_cpu else (data, None)


def _block_of(data: Array, dtype: DType, spec: InputSpec, request: Request) -> Block | None:
    """Return the array as a block: one slice, or a slice for each line along an int `axis`."""
    if not (spec.per is spec.layout is None and 0 < data.size <= MOST) or request.keepdims:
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
    plan = _plan_along_axis(request, block.dtype, block.values.shape)
    plan.scan(tally := plan.start(), block)
    output = plan.finish(tally)
    assert isinstance(output, PlanOutput)
    has_nan = output.met or (output.counts is not None and np.count_nonzero(output.counts[NANS]))
    return None if has_nan else output.tables["quantiles"]


@lru_cache(maxsize=16)
def _plan_along_axis(request: Request, dtype: DType, shape: tuple[int, ...]) -> Plan[Any]:
    """A plan never changes, so that calls and threads can share it."""
    _, slices, length = shape
    reduction = Reduction(
        statistics=requested(request),
        dtype=dtype,
        absolute=request.absolute,
        slices=slices,
        length=length,
        q=request.ascending,
        method=request.method,
    )
    return (Networks if Networks.suits(reduction, False) else Rows)(reduction)


def _is_defined(count: int, block: Block, request: Request) -> bool:
    """Tell whether the results are numbers. The plans handle NaN results, and their errors."""
    return count == block.values.size or (count > 0 and request.nan_policy == "omit")


def _types(dtype: DType, request: Request) -> ResultType:
    return result_type(dtype, request.absolute, False, request.method.picks, len(request.q))


def _typed(words: Array, types: ResultType, block: Block, request: Request) -> Array:
    values = decoded(words, block.dtype, request.absolute, request.method.picks)
    values = values if request.order is None else values[request.order]
    return values.astype(types.quantile.numpy)
