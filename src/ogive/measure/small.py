"""The short cut for one small, plain array, where planning would cost more than measuring.

It runs the kernels that the plans would, and returns None for whatever it leaves to them. On a
GPU, the moments of a tensor of any size are quick enough to count as small.
"""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import adopt, is_tensor
from ogive.core.block import Block, canonical
from ogive.core.devices import download, on_gpu
from ogive.core.dtypes import Array, DType
from ogive.inputs.tensors import Flat
from ogive.kernels import finish, scan
from ogive.kernels.coding import coding
from ogive.kernels.tables import COUNT, COUNTS, GREATEST, LEAST, MASKED, MOMENTS, NANS
from ogive.stats.builder import decoded
from ogive.stats.plan import Plan, PlanOutput, Reduction
from ogive.stats.plans.networks import Networks
from ogive.stats.plans.rows import Rows
from ogive.stats.request import Request
from ogive.stats.result import Stats, element_dtype, quantile_dtype

MOST = 1 << 15
_PLAIN = {dtype.storage: dtype for dtype in dtypes.ALL.values() if dtype.storage == dtype.numpy}


def block_of(data: Any, request: Request, axis: Any = None) -> Block | None:
    """Return the array as a block: whole, or with a slice along each line of an int `axis`."""
    if request.nodata is not None or request.keepdims or request.histogram or request.progress:
        return None
    if type(data) is np.ndarray:
        dtype = _PLAIN.get(data.dtype)
    elif on_gpu(data):
        flat = None if len(request.q) else Flat.of([data])
        return flat.block if flat else None
    elif is_tensor(data):
        data, dtype, _ = adopt(data)
    else:
        return None
    if dtype is None or not 0 < data.size <= MOST:
        return None
    if axis is None:
        values = data.ravel("K")[None, None]
    elif type(axis) is int and -data.ndim <= axis < data.ndim:
        order = list(range(data.ndim))
        order.append(order.pop(axis))
        values = data.transpose(order).reshape(1, -1, data.shape[axis])
    else:
        return None
    return Block(canonical(values, dtype), None, dtype, 0, None)


def quantiles_along(block: Block, request: Request) -> tuple[Array, DType] | None:
    """Return `[quantile, slice]`, and its dtype."""
    (_, slices, length), absolute, method = block.values.shape, request.absolute, request.method
    reduction = Reduction(
        block.dtype,
        absolute,
        slices,
        length,
        request.ascending,
        method,
        False,
        False,
        False,
        0,
        False,
    )
    plan: Plan[Any] = (Networks if Networks.suits(reduction, False) else Rows)(reduction)
    plan.scan(tally := plan.start(), block)
    found = plan.finish(tally)
    assert isinstance(found, PlanOutput)
    assert found.answers is not None
    if found.met or (found.counts is not None and found.counts[NANS].any()):
        return None
    return _typed(found.answers, block, request)


def _typed(answers: Array, block: Block, request: Request) -> tuple[Array, DType]:
    values = decoded(answers, block.dtype, request.absolute, request.method.picks)
    dtype = quantile_dtype(block.dtype, request.absolute, False, request.method.picks)
    return (values if request.order is None else values[request.order]).astype(dtype.numpy), dtype


def quantiles(block: Block, request: Request) -> tuple[Array, DType] | None:
    """Return the quantiles, with one axis, and their dtype."""
    table = np.zeros((COUNTS + len(request.ascending), 1), np.int64)
    absolute, method, answers = request.absolute, request.method, table[COUNTS:]
    scan.short_rows(block, absolute, method, request.ascending, table, answers)
    if not _suffices(table.item(COUNT), block, request):
        return None
    return _typed(answers[:, 0], block, request)


def _suffices(count: int, block: Block, request: Request) -> bool:
    return count == block.values.size or (count > 0 and request.nan_policy == "omit")


def stats(block: Block, request: Request) -> Stats | None:
    dtype, absolute = block.dtype, request.absolute
    table, moments = np.zeros((MOMENTS, 1), np.int64), np.empty((3, 1))
    if block.on_device:
        from ogive.kernels.gpu.moments import summed

        table = download(summed(block, absolute))
    else:
        scan.run_moments(block, absolute, table)
    if not _suffices(table.item(COUNT), block, request):
        return None
    if len(request.q) and (found := quantiles(block, request)):
        values = found[0]
    else:
        values = np.empty(0, quantile_dtype(dtype, absolute, False, request.method.picks).numpy)
    values.setflags(write=False)
    finish.conclude(coding(dtype, absolute), float(request.ddof), table, moments)
    element = element_dtype(dtype, absolute, False).numpy.type
    words = decoded(table, dtype, absolute)
    return Stats(
        table[COUNT, 0],
        table[NANS, 0],
        table[MASKED, 0],
        element(words.item(LEAST)),
        element(words.item(GREATEST)),
        moments[0, 0],
        moments[1, 0],
        moments[2, 0],
        request.q,
        values,
        None,
        (),
        dtype.name,
        request.method_name,
        request.ddof,
        absolute,
        False,
    )
