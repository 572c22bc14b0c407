"""The shortcuts for one plain array, where planning would cost too much beside measuring.

They run the kernels that the plans would, and return None for whatever they leave to them. On a
GPU, the moments of a tensor of any size are quick enough to count as small.
"""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.adopt import adopt, as_tensor, is_tensor
from ogive.core.block import Block, block_bytes, canonical
from ogive.core.devices import on_gpu
from ogive.core.dtypes import Array, DType
from ogive.core.errors import OgiveError
from ogive.core.spans import Span, blocks, joined, simplified
from ogive.inputs.source import kept_shape, with_ones
from ogive.inputs.spec import InputSpec
from ogive.inputs.tensors import FlatTensors
from ogive.kernels import finish, moments
from ogive.kernels.backend import backend_for
from ogive.kernels.coding import Coding, coding
from ogive.kernels.tables import COUNT, COUNTS, GREATEST, LEAST, MASKED, MOMENTS, NANS
from ogive.measure import whole
from ogive.stats.fields import ResultType, result_type
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows
from ogive.stats.request import Request
from ogive.stats.result import Stats
from ogive.stats.statistics import requested
from ogive.stats.statistics.base import decoded

MOST = 1 << 20
"""The most values of an array that is measured along axes. With more, threads repay planning."""
_LONGER = 256
"""A whole array may have so many times more. It is measured before a progress bar would show."""
MOST_SLICES = 1 << 13
"""The most slices whose moments the planner takes at once. More could round differently."""
_MEMORY_PER_SLICE = 1 << 13
"""With less `memory` than this for each slice, the planner may take fewer slices at once."""
_MOST_REORDERED = 1 << 13
"""NumPy copies so few values into rows before the rows plan's own packing has started."""
_SERVES = frozenset({"moments", "quantiles"})


def summarize(data: Any, spec: InputSpec, request: Request) -> Stats | None:
    if not (requested(request) <= _SERVES and _is_plain(spec, request)):
        return None
    values, dtype = _on_host(data)
    is_whole = _is_whole(spec, request)
    if dtype is None:
        flat = FlatTensors.of([data]) if is_whole and on_gpu(data) and not len(request.q) else None
        return _summary_of_all(flat.block, request) if flat else None
    if is_whole and MOST < values.size <= _LONGER * MOST and not len(request.q):
        table = whole.long_moments(values, dtype, request)
        return None if table is None else _if_defined(table, (), dtype, request)
    if not 0 < values.size <= MOST:
        return None
    if is_whole and (values.size <= whole.MOST_COPIED or _suits_rows(values, dtype, request)):
        return _summary_of_all(Block(values=whole.one_run(values, dtype), dtype=dtype), request)
    return None if len(request.q) else _moments_of_slices(values, dtype, spec, request)


def quantile(data: Any, spec: InputSpec, request: Request) -> Any:
    if not (len(request.q) and _is_plain(spec, request)):
        return None
    values, dtype = _on_host(data)
    is_whole = _is_whole(spec, request)
    if dtype is None or not 0 < values.size <= (_LONGER * MOST if is_whole else MOST):
        return None
    if is_whole:
        found = whole.selector(request, dtype)(values)
    else:
        found = _quantiles_of_slices(values, dtype, spec, request)
    if found is None or type(data) is np.ndarray:
        return found
    return as_tensor(found, _types(dtype, request).quantile)


def quantile_of_array(values: Array, q: float, *options: Any) -> Any:
    """Like `quantile`, for a call that has only the unchecked options of `whole.selector_for`."""
    if not 0 < values.size <= _LONGER * MOST:
        return None
    try:
        select = whole.selector_for(values.dtype, q, *options)
    except (KeyError, TypeError, OgiveError):  # The usual path accepts or explains these.
        return None
    return select(values)


def _suits_rows(values: Array, dtype: DType, request: Request) -> bool:
    """Tell whether the planner would choose the rows plan, beside which moments round as here."""
    if not (len(request.q) and dtype.itemsize > 2 and values.flags.forc):
        return False
    return 4 * values.size <= whole.selector(request, dtype).fitting


def _summary_of_all(block: Block, request: Request) -> Stats | None:
    """Summarize one slice. NaN results, and their errors, are left to the plans."""
    table = backend_for(block.device).scans.small_moments(block, request.absolute)
    count = table.item(COUNT)
    if count != block.values.size and not (count and request.nan_policy == "omit"):
        return None
    if not len(request.q):
        return _stats(table, (), block.dtype, request)
    quantiles = np.atleast_1d(whole.selector(request, block.dtype)(block.values))
    quantiles.setflags(write=False)
    return _stats(table, (), block.dtype, request, quantiles=quantiles)


def _moments_of_slices(
    values: Array, dtype: DType, spec: InputSpec, request: Request
) -> Stats | None:
    """Sum an array that the plan would take in one piece, in the same blocks and so to the bit."""
    if values.nbytes > block_bytes(request.memory):
        return None
    kept = spec.cached_axes().kept(values.shape)
    layout = _layout(values.shape, kept, request.keepdims)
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
    return _if_defined(table, layout.result_shape, dtype, request)


def _if_defined(
    table: Array, shape: tuple[int, ...], dtype: DType, request: Request
) -> Stats | None:
    """Return the result for a table of moments, unless some of it is NaN or an error."""
    if np.count_nonzero(table[NANS]) and not (request.nan_policy == "omit" and table[COUNT].all()):
        return None
    return _stats(table, shape, dtype, request)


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
        return data, whole.PLAIN.get(data.dtype)
    # In Triton's interpreter, the CPU stands for the GPU.
    is_on_host = is_tensor(data) and data.is_cpu and not on_gpu(data)
    return adopt(data)[:2] if is_on_host else (data, None)


def _quantiles_of_slices(values: Array, dtype: DType, spec: InputSpec, request: Request) -> Any:
    if values.size > whole.MOST_COPIED:
        return None
    layout = _layout(values.shape, spec.cached_axes().kept(values.shape), request.keepdims)
    values = canonical(values.transpose(layout.kept_first).reshape(1, layout.slices, -1), dtype)
    plan = _plan_for_slices(request, dtype, values.shape)
    if values.size <= _MOST_REORDERED and not isinstance(plan, Networks):
        values = np.ascontiguousarray(values)
    plan.scan(tally := plan.start(), Block(values=values, dtype=dtype))
    output = plan.finish(tally)
    assert isinstance(output, PlanOutput)
    if output.met or (output.counts is not None and np.count_nonzero(output.counts[NANS])):
        return None
    found = decoded(output.tables["quantiles"], dtype, request.absolute, request.method.picks)
    found = found if request.order is None else found[request.order]
    found = found.astype(_types(dtype, request).quantile.numpy)
    if len(layout.result_shape) != 1:
        found = found.reshape(-1, *layout.result_shape)
    return found[0] if request.scalar else found


@lru_cache(maxsize=16)
def _plan_for_slices(request: Request, dtype: DType, shape: tuple[int, ...]) -> Plan[Any]:
    """Return the plan for a block. It never changes, so calls and threads can share it."""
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


def _types(dtype: DType, request: Request) -> ResultType:
    return result_type(dtype, request.absolute, False, request.method.picks, len(request.q))
