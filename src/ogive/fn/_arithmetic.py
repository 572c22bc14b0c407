"""Arithmetic on samples: DALI's rules for dtypes, and NumPy's for shapes."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import dtype_of
from ogive.core.devices import on_gpu
from ogive.core.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, UINT64, Array, DType
from ogive.core.errors import DataError, DTypeError, LayoutError
from ogive.core.ragged import is_same, sizes_of
from ogive.core.samples import as_sample
from ogive.fn._arguments import varies
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise, spectra, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.pointwise import apply, cast
from ogive.graph.run import check_growth, refuse
from ogive.kernels.stages.terms import Term

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_BITWISE = ("and_", "or_", "xor")
_KEEP_DTYPE = (
    "add",
    "sub",
    "mul",
    "floordiv",
    "mod",
    "pow",
    "neg",
    "pos",
    "abs",
    "min",
    "max",
    "clamp",
)


def _promoted(a: DType, b: DType) -> DType:
    if floats := [dtype for dtype in (a, b) if dtype.kind == "f"]:
        return max(floats, key=lambda dtype: dtype.itemsize)
    return dtypes.common(a, b) or INT64


def _weak(values: Any) -> DType:
    """Return the dtype of a constant in promotion: float64 counts as float32, and int64 as int32.

    An int64 keeps its dtype if a value does not fit in 32 bits.
    """
    dtype = dtype_of(values)
    if dtype is INT64 and ((values >= -(2**31)) & (values < 2**31)).all():
        return INT32
    return FLOAT32 if dtype is FLOAT64 else dtype


def _common_shapes(operands: Sequence[Lazy]) -> Array:
    shapes = max([x.shapes for x in operands], key=lambda own: own.shape[1])
    # Most operands are scalars, or have the shapes of the result.
    others = [x for x in operands if x.ndim and not is_same(x.shapes, shapes)]
    for x in others:
        own = np.ones(shapes.shape, np.int64)
        own[:, shapes.shape[1] - x.ndim :] = x.shapes
        refuse(
            (own != shapes) & (own != 1) & (shapes != 1),
            lambda i: f"shapes {' and '.join(str(x.shape(i)) for x in operands)} do not broadcast",
            DataError,
        )
        shapes = np.where(own == 1, shapes, own)
    if others:
        check_growth(shapes, max((x.shapes for x in operands), key=lambda s: sizes_of(s).sum()))
    return shapes


def _broadcast(operands: Sequence[Lazy]) -> tuple[Lazy, list[Term]]:
    if len(operands) == 1:
        return operands[0], [operands[0].term]
    shapes = _common_shapes(operands)
    ndim = shapes.shape[1]
    layouts = sorted((x.layout for x in operands), key=len)
    if not all(layouts[-1].endswith(layout) for layout in layouts):
        raise LayoutError(f"layouts {' and '.join(filter(None, layouts))} differ; transpose one")
    result, terms = pointwise.joined([views.broadcast(x, shapes) for x in operands])
    info = max(operands, key=lambda x: x.info.rates is not None).info
    return result._replace(layout=layouts[-1] * (len(layouts[-1]) == ndim), info=info), terms


def _check_divisor(divisor: Any) -> Any:
    """Raise if an integer divisor contains a zero. Return the divisor, computed."""
    if not isinstance(divisor, Lazy):
        sound = divisor.all().reshape(1)
    elif (divisor := divisor.computed()).gpu:
        zeros = apply("eq", divisor.term, pointwise.scalar(0, divisor.dtype), dtype=BOOL)
        found = spectra.peaks_of(divisor._replace(term=cast(zeros, FLOAT32)))
        sound = found.batch().numpy() == 0
    elif (batch := divisor.origin)._whole is not None:
        sound = batch._whole.all(axis=tuple(range(1, 1 + batch.ndim)))
    else:
        sound = np.array([sample.all() for sample in batch])
    refuse(~sound, lambda _: "an integer is divided by zero; use / for infinities", DataError)
    return divisor


def _wrapped(x: Any) -> Any:
    """Reinterpret uint64 as int64, so that sums and masks wrap instead of saturating."""
    if not isinstance(x, Lazy):
        return x.view(np.int64) if x.dtype == np.uint64 else x
    return x._replace(term=apply("bits", x.term, dtype=INT64)) if x.dtype is UINT64 else x


def computed(name: str, *given: Any) -> Lazy:
    """Apply the elementwise operation `name` to operands, with promotion and broadcasting."""
    # If all operands are arrays, the first one of the highest rank is taken as the sample.
    values: list[Any] = [operand(x) if varies(x) else as_sample(x, "an operand") for x in given]
    if not any(isinstance(x, Lazy) for x in values):
        at = max(range(len(values)), key=lambda i: values[i].ndim)
        values[at] = operand(values[at])
    kinds = [x.dtype if isinstance(x, Lazy) else _weak(x) for x in values]
    dtype = reduce(_promoted, kinds)
    values = [operand(x) if on_gpu(x) else x for x in values]
    if name in _BITWISE and dtype.kind == "f":
        raise DTypeError(f"bitwise operators take integers or bool, not {dtype}")
    if dtype is BOOL and name in _KEEP_DTYPE:
        if name not in ("mul", "min", "max"):
            raise DTypeError("bool takes only *, &, |, ^ and comparisons; cast it first")
        name = "or_" if name == "max" else "and_"
    if dtype.kind != "f" and name not in (*_KEEP_DTYPE, *_BITWISE, *_COMPARISONS):
        dtype = FLOAT32
    if dtype.kind != "f" and name in ("floordiv", "mod"):
        values[1] = _check_divisor(values[1])
    if name in ("pow", "fpow") and not isinstance(values[1], Lazy) and values[1].tolist() == 2:
        name, values = "square", values[:1]

    work: DType | None = FLOAT32 if dtype is FLOAT16 else dtype
    if name in _COMPARISONS and work is INT64 and UINT64 in kinds:
        work = None  # No dtype holds both.
    elif work is INT64 and name not in ("min", "max", "clamp"):
        values = list(map(_wrapped, values))
    arrays = {
        i: x if isinstance(x, Lazy) else operand(pointwise.saturated(x, work) if work else x)
        for i, x in enumerate(values)
        if x.ndim or isinstance(x, Lazy) or work is None
    }
    result, found = _broadcast(list(arrays.values()))
    by_place = dict(zip(arrays, found, strict=True))
    if work is None:
        term = _compared_across_signs(name, *found)
    else:
        terms = [
            cast(by_place[i], work) if i in by_place else pointwise.scalar(x, work)
            for i, x in enumerate(values)
        ]
        term = _formula(name, terms)
    return rescaled(result)._replace(term=term if name in _COMPARISONS else cast(term, dtype))


def _formula(name: str, terms: list[Term]) -> Term:
    if name in _COMPARISONS:
        return apply(name, *terms, dtype=BOOL)
    if name == "clamp":
        return apply("min", apply("max", *terms[:2]), terms[2])
    if name == "square":
        return apply("mul", *terms, *terms)
    if name == "pow" and terms[0].dtype.kind != "f":
        return apply("ipow", *terms)
    return (
        terms[0] if name == "pos" else apply({"fpow": "pow", "fabs": "abs"}.get(name, name), *terms)
    )


def _compared_across_signs(name: str, a: Term, b: Term) -> Term:
    """Compare uint64 with a signed integer: by sign if one is negative, and else as uint64."""
    signed = a if a.dtype.kind == "i" else b
    negative = apply("lt", signed, pointwise.scalar(0, signed.dtype), dtype=BOOL)
    by_sign, by_size = (
        apply(name, cast(a, dtype), cast(b, dtype), dtype=BOOL) for dtype in (INT64, UINT64)
    )
    return apply("where", negative, by_sign, by_size)


def _operator(name: str) -> Callable[..., Any]:
    return operator(name.rstrip("_"))(lambda *operands: computed(name, *operands))


OPERATORS = {name: _operator(name) for name in (*_KEEP_DTYPE, *_BITWISE, *_COMPARISONS, "truediv")}
"""The operators behind `+`, `<` and the like, by the names that `core.arithmetic` uses."""
