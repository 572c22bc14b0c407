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
"""The most values of an array that a shortcut may copy, as it does for quantiles."""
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
    whole = _is_whole(spec, request)
    if dtype is None:
        flat = FlatTensors.of([data]) if whole and on_gpu(data) and not len(request.q) else None
        return _summary_of_all(flat.block, request) if flat else None
    if whole and 0 < values.size <= MOST:
        return _summary_of_all(_one_slice(values, dtype), request)
    return None if len(request.q) else _moments_of_slices(values, dtype, spec, request)


def quantile(data: Any, spec: InputSpec, request: Request) -> Any:
    if not (len(request.q) and _is_plain(spec, request)):
        return None
    values, dtype = _on_host(data)
    if dtype is None or not 0 < values.size <= MOST:
        return None
    if _is_whole(spec, request):
        words, shape = _of_all(_one_slice(values, dtype), request), None
    else:
        layout = _layout(values.shape, spec.cached_axes().kept(values.shape), request.keepdims)
        slices = values.transpose(layout.kept_first).reshape(1, layout.slices, -1)
        words, shape = _of_slices(canonical(slices, dtype), dtype, request), layout.result_shape
    if words is None:
        return None
    types = _types(dtype, request)
    found = _typed(words, types, dtype, request)
    if shape is not None and len(shape) != 1:
        found = found.reshape(-1, *shape)
    found = found[0] if request.scalar else found
    return found if type(data) is np.ndarray else as_tensor(found, types.quantile)


def _summary_of_all(block: Block, request: Request) -> Stats | None:
    table = backend_for(block.device).scans.small_moments(block, request.absolute)
    if not _is_defined(table.item(COUNT), block, request):
        return None
    if not len(request.q):
        return _stats(table, (), block.dtype, request)
    words = _of_all(block, request)
    assert words is not None
    quantiles = _typed(words, _types(block.dtype, request), block.dtype, request)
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
    kept_first: tuple[int, ...]
    """The order of axes in which the kept ones come first."""
    joined_shape: tuple[int, ...]
    joined_kept: tuple[bool, ...]
    """The axes of a contiguous array, once those that are alike and adjacent are merged."""


@lru_cache(maxsize=64)
def _layout(shape: tuple[int, ...], kept: tuple[bool, ...], keepdims: bool) -> _Layout:
    result = (with_ones if keepdims else kept_shape)(shape, kept)
    sizes, flags = joined(shape, kept)
    order = tuple(sorted(range(len(kept)), key=lambda axis: not kept[axis]))
    return _Layout(math.prod(result), result, order, tuple(sizes), tuple(flags))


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


def _is_whole(spec: InputSpec, request: Request) -> bool:
    """Tell whether a call names no axes, and wants results that have none."""
    return spec.axis is spec.per is spec.layout is None and not request.keepdims


def _on_host(data: Any) -> tuple[Array, DType | None]:
    """Return a plain array or tensor on the host with its dtype. All else has the dtype None."""
    if type(data) is np.ndarray:
        return data, _PLAIN.get(data.dtype)
    return adopt(data)[:2] if is_tensor(data) and data.is_cpu else (data, None)


def _one_slice(values: Array, dtype: DType) -> Block:
    return Block(values=canonical(values.ravel("K")[None, None], dtype), dtype=dtype)


def _of_all(block: Block, request: Request) -> Array | None:
    """Return the kernel's words for the quantiles of a block of one slice."""
    table = np.zeros((COUNTS + len(request.ascending), 1), np.int64)
    absolute, method, answers = request.absolute, request.method, table[COUNTS:]
    rows.short_rows(block, absolute, method, request.ascending, table, answers)
    return answers[:, 0] if _is_defined(table.item(COUNT), block, request) else None


def _of_slices(values: Array, dtype: DType, request: Request) -> Array | None:
    """Return the kernel's words `[quantile, slice]` for a block's values, unless any is NaN."""
    plan = _plan_for_slices(request, dtype, values.shape)
    if values.size <= _MOST_REORDERED:
        values = np.asarray(values, order="F" if isinstance(plan, Networks) else "C")
    plan.scan(tally := plan.start(), Block(values=values, dtype=dtype))
    output = plan.finish(tally)
    assert isinstance(output, PlanOutput)
    has_nan = output.met or (output.counts is not None and np.count_nonzero(output.counts[NANS]))
    return None if has_nan else output.tables["quantiles"]


@lru_cache(maxsize=16)
def _plan_for_slices(request: Request, dtype: DType, shape: tuple[int, ...]) -> Plan[Any]:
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


def _typed(words: Array, types: ResultType, dtype: DType, request: Request) -> Array:
    values = decoded(words, dtype, request.absolute, request.method.picks)
    values = values if request.order is None else values[request.order]
    return values.astype(types.quantile.numpy)
