"""The shortcuts for one small, plain array, where planning would cost more than measuring.

They run the kernels that the plans would, and return None for whatever they leave to them. On a
GPU, the moments of a tensor of any size are quick enough to count as small.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, as_tensor, is_tensor
from ogive.core.block import Block, block_bytes, canonical
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span, blocks, joined, simplified
from ogive.inputs.source import kept_shape, with_ones
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import FlatTensors
from ogive.kernels import finish, moments, rows
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import Coding, coding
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
_MEMORY_PER_SLICE = 1 << 13
_MOST_REORDERED = 1 << 13
"""NumPy copies so few values into a plan's order before the plan's own packing has started."""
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
    if not len(request.q):
        return _stats(table, (), block.dtype, request)
    words = _of_all(block, request)
    assert words is not None
    quantiles = _typed(words, _types(block.dtype, request), block, request)
    quantiles.setflags(write=False)
    return _stats(table, (), block.dtype, request, quantiles=quantiles)


def _moments_of_slices(
    values: Array, dtype: DType, spec: InputSpec, request: Request
) -> Stats | None:
    """Sum an array that the plan would take in one piece, in the same blocks and so to the bit."""
    if not 0 < values.nbytes <= block_bytes(request.memory):
        return None
    kept = spec.cached_axes().kept(values.shape)
    layout = _layout(values.shape, kept, request.keepdims)
    # With little memory, the planner takes fewer slices at once.
    if layout.slices > MOST_SLICES or layout.slices * _MEMORY_PER_SLICE > request.memory:
        return None
    if values.flags.c_contiguous:
        span = Span(values.reshape(layout.joined_shape), None, None, layout.joined_kept, dtype)
    elif kept.count(True) < 2:  # The plan numbers the slices of several axes by their strides.
        span = simplified(Span(values, None, None, kept, dtype))
    else:
        return None
    table = np.zeros((MOMENTS, layout.slices), np.int64)
    for block in blocks(span, False):
        moments.moments(block, request.absolute, table)
    if np.count_nonzero(table[NANS]) and not (request.nan_policy == "omit" and table[COUNT].all()):
        return None
    return _stats(table, layout.result_shape, dtype, request)


class _Layout(NamedTuple):
    slices: int
    result_shape: tuple[int, ...]
    joined_shape: tuple[int, ...]
    joined_kept: tuple[bool, ...]
    """The axes of a contiguous array, once those that are alike and adjacent are merged."""


@lru_cache(maxsize=64)
def _layout(shape: tuple[int, ...], kept: tuple[bool, ...], keepdims: bool) -> _Layout:
    result = (with_ones if keepdims else kept_shape)(shape, kept)
    sizes, flags = joined(shape, kept)
    return _Layout(math.prod(result), result, tuple(sizes), tuple(flags))


def _stats(
    table: Array, shape: tuple[int, ...], dtype: DType, request: Request, **quantiles: Array
) -> Stats:
    """Return the result for a table of moments in which no slice is empty."""
    code, element, settings = _constants(request, dtype, shape)
    reals = np.empty((3, table.shape[1]))
    finish.conclude(code, float(request.ddof), table, reals)
    words = decoded(table, dtype, request.absolute)
    if shape:  # The counts are copied, since a view would keep the whole table alive.
        counts, reals = _shaped(table[:COUNTS].copy(), shape), _shaped(reals, shape)
        extremes = _shaped(words[LEAST : GREATEST + 1].astype(element), shape)
        least, greatest = extremes[0], extremes[1]
    else:
        counts, reals = table[:, 0], reals[:, 0]
        least, greatest = element.type(words.item(LEAST)), element.type(words.item(GREATEST))
    return Stats._of(
        count=counts[COUNT],
        nans=counts[NANS],
        masked=counts[MASKED],
        min=least,
        max=greatest,
        mean=reals[0],
        var=reals[1],
        std=reals[2],
        **settings | quantiles,
    )


@lru_cache(maxsize=64)
def _constants(
    request: Request, dtype: DType, shape: tuple[int, ...]
) -> tuple[Coding, np.dtype[Any], dict[str, Any]]:
    """Return the coding of keys, the dtype of the extremes, and the fields that need no values."""
    types = _types(dtype, request)
    no_quantiles = np.empty((0, *shape), types.quantile.numpy)
    no_quantiles.setflags(write=False)
    settings = {
        "q": request.q, "quantiles": no_quantiles, "histogram": None, "skipped": (),
        "dtype": dtype.name, "method": request.method_name, "ddof": request.ddof,
        "abs": request.absolute, "unit": False, "rtol": 0.0,
    }  # fmt: skip
    return coding(dtype, request.absolute), types.element.numpy, settings


def _shaped(table: Array, shape: tuple[int, ...]) -> Array:
    """Return a table read-only, with `shape` in place of its last axis."""
    table.setflags(write=False)
    return table if len(shape) == 1 else table.reshape(-1, *shape)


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
    if block.values.size <= _MOST_REORDERED:
        order: Any = "F" if isinstance(plan, Networks) else "C"
        block = Block(values=np.asarray(block.values, order=order), dtype=block.dtype)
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
