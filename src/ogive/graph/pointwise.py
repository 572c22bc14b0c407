"""Elementwise operations. They add nodes to an expression and compute nothing."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import INT32, Array, DType
from ogive.core.ragged import address_of, frozen, is_uniform
from ogive.graph.lazy import Lazy
from ogive.kernels.stages.terms import Apply, Read, Scalar, Table, Term

_MOST_CACHED = 1 << 10
"""Rows of up to this many numbers are cached, since constant arguments recur with every batch."""
_MOST_MIXED = 4
"""The most channels that both back ends can hold side by side."""


def cast(term: Term, dtype: DType) -> Term:
    if term.dtype is dtype:
        return term
    if isinstance(term, Apply) and term.name == "where" and dtype.itemsize > term.dtype.itemsize:
        # Cast each side before selecting. The sides are often computed in wide registers, and this
        # avoids narrowing them only to widen the result again.
        mask, *sides = term.operands
        return Apply(dtype, "where", (mask, *(cast(side, dtype) for side in sides)))
    return Apply(dtype, "cast", (term,))


def apply(name: str, *operands: Term, dtype: DType | None = None) -> Term:
    return Apply(dtype or operands[-1].dtype, name, operands)


def saturated(values: Array, dtype: DType) -> Array:
    """Convert an array on the host with the rounding and saturation that kernels use."""
    if values.dtype == dtype.numpy:
        return values.copy()
    if dtype.kind in "fb":
        with np.errstate(all="ignore"):
            return values.astype(dtype.numpy)
    limits = np.iinfo(dtype.numpy)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values.astype(np.float64))
        values = np.trunc(values + np.copysign(0.49999999999999994, values))
        inside = values.clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype.numpy)
        return np.asarray(np.where(values >= limits.max, dtype.numpy.type(limits.max), inside))
    if values.dtype.kind == "b":
        return values.astype(dtype.numpy)
    own = np.iinfo(values.dtype)
    return np.asarray(values.clip(max(limits.min, own.min), min(limits.max, own.max)), dtype.numpy)


def scalar(values: Array | float, dtype: DType) -> Term:
    """Return a term for one number per sample, or for one number that all samples share."""
    if type(values) is float or type(values) is int:
        # The repr keeps 0.0 and -0.0 apart in the cache.
        return _number(repr(values), values, dtype)
    if isinstance(values, np.ndarray) and values.size == 1 and values.ndim < 2:
        # Only the number is cached. A term that occurs twice is one step of the formula, so the
        # kernel would depend on whether two numbers happen to be equal.
        return Scalar(dtype, _converted(values.tobytes(), values.dtype, dtype))
    return Scalar(dtype, saturated(np.atleast_1d(values), dtype))


@lru_cache(256)
def _number(_: str, value: float, dtype: DType) -> Term:
    return Scalar(dtype, frozen(saturated(np.atleast_1d(value), dtype)))


@lru_cache(256)
def _converted(bits: bytes, given: Any, dtype: DType) -> Array:
    return frozen(saturated(np.frombuffer(bits, given), dtype))


def along(x: Lazy, axis: int | None, values: Array, dtype: DType) -> Term:
    """Return a term that varies along `axis`.

    `values` has one row per sample or one for all, and one column per index of `axis` or one for
    all.
    """
    if values.shape[1] == 1:
        return scalar(values[:, 0], dtype)
    if len(values) == 1 and values.size <= _MOST_CACHED:
        return _shared_row(x.ndim, axis, values.tobytes(), values.dtype, dtype)
    return _rows(x.ndim, axis, values, dtype)


@lru_cache(256)
def _shared_row(ndim: int, axis: int | None, bits: bytes, given: Any, dtype: DType) -> Term:
    return _rows(ndim, axis, np.frombuffer(bits, given)[None], dtype)


def _rows(ndim: int, axis: int | None, values: Array, dtype: DType) -> Term:
    values = np.ascontiguousarray(saturated(values, dtype))
    strides = np.zeros((1, ndim), np.int64)
    strides[:, axis] = dtype.itemsize
    offsets = np.arange(len(values)) * values.strides[0] + address_of(values)
    return Read(dtypes.of(values.dtype), frozen(values), frozen(offsets), frozen(strides))


def index(x: Lazy, axis: int, dtype: DType) -> Term:
    """Return a term for each element's index along `axis`."""
    longest = x.shapes[x.shapes.all(axis=1), axis].max(initial=1)
    return along(x, axis, np.arange(longest)[None], dtype)


def can_mix(x: Lazy, axis: int) -> bool:
    """Tell whether an axis is short and equally long in all samples, as a mixed axis must be."""
    lengths = x.shapes[:, axis]
    return bool(len(lengths) and is_uniform(lengths) and 1 < lengths[0] <= _MOST_MIXED)


def mixing(x: Lazy, axis: int) -> Lazy:
    """Return `x` with `axis` as its mixed axis, ending its stage if that is necessary."""
    if x.mixed not in (None, axis) or x.boxed(axis):
        x = x.staged()
    return x._replace(mixed=axis)


def looked_up(x: Lazy, tables: Array | Lazy, axis: int | None = None) -> Lazy:
    """Replace each value of a uint8 `x` by its entry in a table, which has the result's dtype.

    An array of `tables` has the shape (samples or 1, channels or 1, 256), and a batch has samples
    of shape (channels or 1, 256), none of them empty. `axis` is that of the channels.
    """
    if isinstance(tables, Lazy):
        read, _ = tables.read()
        table = Table(read.dtype, read.origin, read.offsets)
        samples, channels = 1, int(tables.shapes[:, 0].max(initial=1))
    else:
        table = Table(dtypes.of(tables.dtype), np.ascontiguousarray(tables))
        samples, channels, _ = tables.shape
    starts = 256 * np.arange(samples * channels).reshape(samples, channels)
    start = along(x, axis, starts, INT32)
    if channels > 1:
        assert axis is not None
        if not can_mix(x, axis):
            return x._replace(term=apply("lookup", apply("add", cast(x.term, INT32), start), table))
        x = mixing(x, axis)
    return x._replace(term=apply("lookup", x.term, table, start, dtype=table.dtype))


def mixed(x: Lazy, axis: int, matrices: Array, offsets: Array) -> Lazy:
    """Return `matrices @ x + offsets` along a short axis, as floats.

    `offsets` has a number for each sample or one for all, or else a row of them as for `along`.
    """
    x = mixing(x, axis)
    real = dtypes.work(x.dtype)
    values = cast(x.term, real)
    term = scalar(offsets, real) if offsets.ndim == 1 else along(x, axis, offsets, real)
    for k in range(matrices.shape[2]):
        channel = Apply(real, "channel", (values,), k)
        term = apply("fma", along(x, axis, matrices[:, :, k], real), channel, term)
    return x._replace(term=term)


def joined(operands: Sequence[Lazy]) -> tuple[Lazy, list[Term]]:
    """Prepare equally shaped operands to be combined.

    Return the result's metadata and their terms.
    """
    axis = next((x.mixed for x in operands if x.mixed is not None), None)
    if axis is not None:
        operands = [
            x.staged() if x.mixed not in (None, axis) or x.boxed(axis) else x for x in operands
        ]
    operators = tuple(name for x in operands for name in x.operators)
    return operands[0]._replace(mixed=axis, operators=operators), [x.term for x in operands]
