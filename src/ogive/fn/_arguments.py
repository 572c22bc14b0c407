"""Parsing and validating operators' arguments.

Numbers are returned as arrays with one row per sample, or with one row that all samples share.
"""

import marshal
import reprlib
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ogive.core import checks, dtypes
from ogive.core.adopt import adopt
from ogive.core.batch import Batch
from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError
from ogive.core.ragged import frozen, is_uniform, sizes_of
from ogive.core.samples import on_host
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, Node
from ogive.graph.run import NotYetKnown, current, refuse

T = TypeVar("T")
Data: TypeAlias = Any
"""An array or tensor, a `Batch`, or another operator's output."""
PerSample: TypeAlias = ArrayLike | Batch | Node
"""A constant, or a value for each sample."""
Numbers: TypeAlias = float | Sequence[float] | Array
if TYPE_CHECKING:
    from numpy.typing import DTypeLike as _DTypeLike

    DTypeLike: TypeAlias = _DTypeLike | None
else:
    DTypeLike = Any
_MOST_COORDINATE = 2.0**48
ignore_float_errors = np.errstate(all="ignore")
"""A decorator that silences NumPy's warnings, for operators whose factors may overflow."""


def varies(value: object) -> bool:
    """Whether an argument has a value per sample, rather than being a constant."""
    return isinstance(value, Lazy) or value is UNKNOWN


def _is_plain(value: Any) -> bool:
    """Whether a value is a Python number that needs no checks. This is the common, fast case."""
    return type(value) in (int, float) and abs(value) < _MOST_COORDINATE


_PLAIN = frozenset({int, float, bool, str, type(None)})
_MOST_CACHED = 256
"""The most results that a function caches, and the longest list that it caches them for."""


def memoized(read: Callable[..., T]) -> Callable[..., T]:
    """Cache a function's results for constant arguments, which recur with every batch.

    The function must depend on nothing else. Its results are shared, so callers must not modify
    them, and they must not be views of its arguments.
    """
    results: dict[bytes, T] = {}

    @wraps(read)
    def recall(*arguments: Any) -> T:
        known = arguments
        if not _PLAIN.issuperset(map(type, arguments)):
            known = tuple(map(_described, arguments))
            if Ellipsis in known:
                return read(*arguments)
        # Unlike ==, marshal distinguishes 1 from 1.0 and True, and 0.0 from -0.0.
        if (found := results.get(key := marshal.dumps(known, 2))) is None:
            if len(results) >= _MOST_CACHED:
                results.clear()
            found = results[key] = read(*arguments)
        return found

    return recall


def _described(value: Any) -> Any:
    """Return plain values that identify a short constant, or `Ellipsis` for anything else."""
    kind = type(value)
    if kind is np.ndarray and value.size <= _MOST_CACHED and value.dtype.kind in "biuf":
        return value.dtype.str, value.shape, value.tobytes()  # A graph keeps its lists as arrays.
    if kind is list or kind is tuple:
        return value if len(value) <= _MOST_CACHED and _PLAIN.issuperset(map(type, value)) else ...
    return value if kind in _PLAIN else ...


def constant(name: str, value: Any) -> Array:
    """Return a constant argument as an array of int64, uint64 or float64."""
    if varies(value):
        raise ArgumentTypeError(f"{name} is the same for all samples; give a constant")
    try:
        if type(value) is float or type(value) is int:
            return _widened(np.array(value))
        if type(value) is np.ndarray and value.dtype.kind in "biuf":
            return _widened(value)
        values, dtype, _ = adopt(on_host(value))
    except OverflowError:
        raise ArgumentError(f"{name} is far too large: {value.bit_length()} bits") from None
    except OgiveError:
        raise ArgumentTypeError(f"{name} must be numbers, not {reprlib.repr(value)}") from None
    return _widened(dtypes.to_numpy(values, dtype))


def _widened(values: Array) -> Array:
    if values.dtype.kind == "u" and values.itemsize == 8:
        return values.astype(np.uint64)
    return values.astype(np.int64 if values.dtype.kind in "biu" else np.float64)


def number(name: str, value: Any) -> float:
    """Return one finite number that is the same for all samples."""
    if _is_plain(value):
        return float(value)
    values = constant(name, value)
    if values.size != 1 or not np.isfinite(values).all():
        raise ArgumentError(f"{name} must be one finite number, not {values.tolist()}")
    return float(values.item())


def switch(name: str, value: Any) -> bool:
    """Return a flag, which DALI programs also write as 0 or 1."""
    return bool(value) if type(value) is int and value in (0, 1) else checks.flag(name, value)


def choice(name: str, value: Any, allowed: Sequence[str]) -> str:
    return checks.choice(name, value.lower() if isinstance(value, str) else value, allowed)


def seed_of(value: Any) -> int | None:
    return None if value is None else checks.seed(value)


@memoized
def dtype_of(value: Any) -> DType | None:
    """Return the dtype for a NumPy dtype, a torch dtype or a name, and None for None."""
    if value is None:
        return None
    try:
        torch = type(value).__module__ == "torch"
        dtype = dtypes.of(np.dtype(str(value).removeprefix("torch.") if torch else value))
        if dtype.storage == dtype.numpy:
            return dtype
    except (TypeError, ValueError):
        pass
    raise ArgumentTypeError(
        f"dtype must be bool, an integer type, float16, float32 or float64, not {value!r}"
    )


def ragged_rows(name: str, value: Any, finite: bool = True) -> tuple[Array, Array]:
    """Return an argument's list of numbers for each sample, zero-padded, and each list's length."""
    if not isinstance(value, Lazy) and value is not UNKNOWN:
        return _constant_row(name, value, finite)
    if value is UNKNOWN:
        raise NotYetKnown
    if not current().size:
        values, lengths = _widened(np.zeros((0, 1), value.dtype.numpy)), np.zeros(0, np.int64)
    else:
        value, lengths = value.placed(None), sizes_of(value.shapes)
        batch = (value if isinstance(value.origin, Batch) else small.settled(value)).batch()
        if batch._whole is not None:
            values = batch._whole.reshape(len(batch), lengths[0])
        else:
            values = np.zeros((len(batch), lengths.max()), batch.dtype)
            values[np.arange(values.shape[1]) < lengths[:, None]] = np.concatenate(
                [sample.ravel() for sample in batch]
            )
        values = _widened(values)
    return _finite(name, values) if finite else values, lengths


@memoized
def _constant_row(name: str, value: Any, finite: bool) -> tuple[Array, Array]:
    values = frozen(constant(name, value).reshape(1, -1))
    return _finite(name, values) if finite else values, frozen(np.array([values.size]))


def _finite(name: str, values: Array) -> Array:
    if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
        refuse(~np.isfinite(values), lambda i: f"{name} must be finite, not {shown(values[i])}")
    return values


def rows(name: str, value: Any, sizes: Sequence[int], finite: bool = True) -> Array:
    """Return an argument's list of numbers for each sample.

    All must have one length from `sizes`.
    """
    values, lengths = ragged_rows(name, value, finite)
    if not len(values):
        return values.reshape(0, sizes[-1])
    if values.shape[1] not in sizes or not is_uniform(lengths):
        wanted = " or ".join(map(str, dict.fromkeys(sizes)))
        refuse(
            (lengths != lengths[0]) | (lengths[0] not in sizes),
            lambda i: f"{name} must hold {wanted} number{'s' * (wanted != '1')}, not {lengths[i]}",
        )
    return values


def each(name: str, value: Any, finite: bool = True) -> Array:
    """Return one number for each sample, or one for all."""
    if _is_plain(value):
        return np.array([value])
    if isinstance(value, Lazy) and isinstance(batch := value.origin, Batch):
        whole = batch._whole
        if isinstance(whole, np.ndarray) and whole.size == len(whole):
            values = _widened(whole.ravel())
            return _finite(name, values) if finite else values
    return np.zeros(0) if value is UNKNOWN else rows(name, value, [1], finite)[:, 0]


def even_rows(name: str, value: Any) -> Array:
    """Return an argument's list of numbers for each sample, all of the same, arbitrary length.

    The length may decide an output's rank, so an empty batch raises `NotYetKnown`.
    """
    values, lengths = ragged_rows(name, value)
    if not len(values):
        raise NotYetKnown
    refuse(
        lengths != lengths[0],
        lambda i: (
            f"{name} must hold as many numbers as for sample 0: {lengths[0]}, not {lengths[i]}"
        ),
    )
    return values


def reals(name: str, value: Any) -> Array:
    """Like `each`, but as float64, so that products cannot overflow as integers would."""
    return each(name, value).astype(np.float64)


def single(name: str, values: Array) -> Array:
    """Return coordinates as int64 or float32, so that constants round as per-sample values do."""
    far = np.abs(values, dtype=np.float64) > _MOST_COORDINATE
    refuse(far, lambda i: f"{name} is far too large: {shown(values[i])}")
    return values.astype(np.float32 if values.dtype.kind == "f" else np.int64)


def shown(values: Array) -> str:
    return reprlib.repr(values.item() if values.size == 1 else values.tolist())


def at_most_one(**arguments: Any) -> str | None:
    """Return the name of the one argument that is not None, if any. Raise if there are several."""
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) > 1:
        raise ArgumentError(f"give {given[0]} or {given[1]}, not both")
    return given[0] if given else None
