"""Quantiles as registered torch operators, which autograd and `torch.compile` both understand.

The compiler traces `quantile`, so it stays plain: checks that need values run in the operator.
"""

from typing import Any

import numpy as np
import torch

from ogive.core import dtypes
from ogive.core.adopt import adopt, dtype_of
from ogive.core.axes import Axes
from ogive.core.errors import ArgumentTypeError
from ogive.inputs.arrays import Arrays
from ogive.inputs.in_memory import arrays_of, no_positions
from ogive.inputs.source import kept_shape, with_ones
from ogive.inputs.spec import InputSpec
from ogive.measure import gradient, order
from ogive.stats.fields import result_type
from ogive.stats.request import Options, Request, checked_request

_OPTIONS = "method", "nan_policy", "absolute", "keepdims", "nodata", "memory", "threads", "progress"
"""A torch schema has only flat arguments. These end `_CALL`, in this order."""
_CALL = (
    "Tensor[] data, Tensor[] masks, Tensor q, int[] named, bool reduces, str? layout, bool indexed,"
    " str method, str nan_policy, bool absolute, bool keepdims, Scalar? nodata, str memory,"
    " int? threads, bool? progress"
)


def checked_quantile(data: Any, spec: InputSpec, request: Request) -> Any:
    """Like `quantile`, with the plain values of a request in place of the caller's own."""
    options: Any = {name: getattr(request, name) for name in _OPTIONS}
    q = request.q.item() if request.scalar else request.q.tolist()
    return quantile(data, spec, q, options | {"method": request.method_name})


def quantile(data: Any, spec: InputSpec, q: Any, options: Options) -> Any:
    axes, where, indexed = spec.axes(), spec.where, bool(spec.indexed)
    if spec.axis is not None and isinstance(data, list | tuple):
        data = torch.stack(_together(data))
    if indexed:
        order.check_indexed(spec, options["method"])
        if not isinstance(data, torch.Tensor):
            raise no_positions()
    if isinstance(data, torch.Tensor):
        data, where = [data], None if where is None else [where]
    elif isinstance(data, dict):
        where = [where[key] for key in data] if isinstance(where, dict) else where
        data = list(data.values())
    each = isinstance(where, list | tuple) and not isinstance(where[0], bool)
    masks = [] if where is None else where if each else [where]
    flat: Any = {**options, "memory": str(options["memory"])}
    values, indices = _forward(
        _together(data),
        [_tensor(True if mask is None else mask) for mask in masks],
        torch.as_tensor(q, dtype=torch.float64).detach(),
        *(list(axes.named), axes.reduces, axes.layout, indexed),
        *[flat[name] for name in _OPTIONS],
    )
    return (values, indices) if indexed else values


def _together(data: Any) -> list[Any]:
    """Return a collection as tensors on one device: the first GPU among them, if there is one."""
    tensors = [_tensor(entry) for entry in data]
    device = next((x.device for x in tensors if not x.is_cpu), tensors[0].device)
    return [x if x.device == device else x.to(device) for x in tensors]


def _tensor(value: Any) -> Any:
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentTypeError(
            "masked arrays cannot stand beside tensors with gradients; use where"
        )
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value.copy())
    return torch.as_tensor(value)


def _request(q: Any, options: Any) -> Request:
    named: Any = dict(zip(_OPTIONS, options, strict=True))
    return checked_request(q, named)


def _prepared(
    data: Any, masks: Any, q: Any, named: Any, reduces: bool, layout: Any, _: bool, *options: Any
) -> tuple[Arrays, Request]:
    asked = _request(q.tolist(), options)
    where = None if not masks else masks[0] if len(masks) == 1 else masks
    axes = Axes(tuple(named), reduces, layout)
    return arrays_of(data[0] if len(data) == 1 else data, axes, where, asked.nodata), asked


def _measure(data: Any, masks: Any, q: Any, *rest: Any) -> tuple[Any, Any]:
    indexed = rest[3]
    found = order.quantiles(*_prepared(data, masks, q, *rest), True, indexed)
    return found if indexed else (found, found.new_empty(0, dtype=torch.int64))


def _shapes(data: Any, masks: Any, q: Any, *rest: Any) -> tuple[Any, Any]:
    named, reduces, layout, indexed, *options = rest
    asked, shape = _request((), options), tuple(data[0].shape)
    kept = Axes(tuple(named), reduces, layout).kept(shape)
    shape = with_ones(shape, kept) if asked.keepdims else kept_shape(shape, kept)
    dtype = dtype_of(data[0])
    for tensor in data:
        dtype = dtypes.common(dtype, dtype_of(tensor)) or dtype
    name = result_type(dtype, asked.absolute, False, asked.method.picks, 0).quantile.name
    values = data[0].new_empty((*q.shape, *shape), dtype=getattr(torch, name))
    return values, data[0].new_empty(shape if indexed else 0, dtype=torch.int64)


def _empty_like(tensor: Any, dtype: Any) -> Any:
    """Allocate through NumPy, whose huge pages are several times faster to fill than torch's."""
    like = torch.empty_like(tensor, dtype=dtype, device="meta")
    storage = torch.from_numpy(np.empty(like.numel(), f"f{like.element_size()}")).untyped_storage()
    return torch.empty(0, dtype=dtype).set_(storage, 0, like.shape, like.stride())


def _differentiate(result: Any, upstream: Any, data: Any, *rest: Any) -> list[Any]:
    source, asked = _prepared(data, *rest)
    wide = torch.float64 if source.dtype is dtypes.FLOAT64 else torch.float32
    outs = [(torch.empty_like if source.on_device else _empty_like)(x, dtype=wide) for x in data]
    arrays = [tensor.to(wide) for tensor in (result, upstream, *outs)]
    if not source.on_device:
        arrays = [adopt(tensor).values for tensor in arrays]
    gradient.backward(source, asked, arrays[0], arrays[1], arrays[2:])
    return [out.to(tensor.dtype) for out, tensor in zip(outs, data, strict=True)]


# A CUDA graph cannot wait for a tally, and would replay uploads from memory that has been reused.
_TAGS = (torch.Tag.cudagraph_unsafe,)
_forward = torch.library.custom_op(
    "ogive::quantile",
    _measure,
    mutates_args=(),
    schema=f"({_CALL}) -> (Tensor, Tensor)",
    tags=_TAGS,
)
_backward = torch.library.custom_op(
    "ogive::quantile_backward",
    _differentiate,
    mutates_args=(),
    schema=f"(Tensor result, Tensor upstream, {_CALL}) -> Tensor[]",
    tags=_TAGS,
)
_forward.register_fake(_shapes)
_backward.register_fake(lambda _, __, data, *___: [torch.empty_like(tensor) for tensor in data])


def _remember(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    data, masks, q, *ctx.options = inputs
    ctx.arrays = len(data)
    ctx.save_for_backward(*output, q, *data, *masks)


def _gradients(ctx: Any, upstream: Any, _: Any) -> tuple[Any, ...]:
    values, indices, q, *tensors = ctx.saved_tensors
    data, masks = tensors[: ctx.arrays], tensors[ctx.arrays :]
    named, _, _, indexed, _, _, absolute, *_ = ctx.options
    if indexed:
        grads = [_to_index(data[0], named, indices, upstream, absolute)]
    else:
        grads = _backward(values, upstream, data, masks, q, *ctx.options)
    # torch wants the structure of the inputs, in which an empty list has no entry.
    return grads, [None] * len(masks), None, None if named else [], *[None] * (len(ctx.options) - 1)


def _to_index(data: Any, named: list[int], indices: Any, upstream: Any, absolute: bool) -> Any:
    if data.numel() == 0:
        return torch.zeros_like(data)
    rows, axis = (data, named[0] % data.ndim) if named and data.ndim else (data.reshape(-1), 0)
    shape = [1 if i == axis else size for i, size in enumerate(rows.shape)]
    places = indices.reshape(shape).clamp(min=0)
    upstream = torch.where(indices < 0, 0, upstream).reshape(shape)
    if absolute:
        picked = rows.gather(axis, places)
        upstream = torch.where(picked < 0, -upstream, torch.where(picked == 0, 0, upstream))
    return torch.zeros_like(rows).scatter_(axis, places, upstream).reshape(data.shape)


_forward.register_autograd(_gradients, setup_context=_remember)
