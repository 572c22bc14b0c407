"""`Stats` as the plain values of strict JSON, and back."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.kernels.methods import METHODS
from ogive.stats.result import Histogram, Stats, element_dtype, quantile_dtype

FORMAT = 1
_NAMES = [field.name for field in fields(Stats)]
_ARRAYS = _NAMES[: _NAMES.index("histogram")]
_NON_FINITE = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
_JSON_TYPES: dict[str, set[type]] = {"f": {int, float}, "i": {int}, "u": {int}, "b": {bool}}
_INT64, _FLOAT64 = dtypes.INT64.numpy, dtypes.FLOAT64.numpy


def encode(stats: Stats) -> dict[str, Any]:
    content = {"format": FORMAT} | {name: _lists(getattr(stats, name)) for name in _ARRAYS}
    if 0 in (shape := np.shape(stats.count))[:-1]:
        content["count"] = {"shape": list(shape)}  # Lists cannot tell (0, 3) from (0,).
    histogram = stats.histogram
    return content | {
        "histogram": histogram and {key: _lists(x) for key, x in histogram._asdict().items()},
        "skipped": list(stats.skipped),
        "dtype": stats.dtype,
        "method": stats.method,
        "ddof": stats.ddof if type(stats.ddof) is int else float(stats.ddof),
        "abs": stats.abs,
        "unit": stats.unit,
        "rtol": float(stats.rtol),
    }


def _lists(values: Any) -> Any:
    array = np.asarray(values)
    if (finite := np.isfinite(array)).all():
        return array.tolist()
    cells = array.astype(object)
    cells[~finite] = [str(x) for x in array[~finite].tolist()]
    return cells.tolist()


def decode(content: object) -> Stats:
    """Return the `Stats` in `content`, with the shapes and dtypes that it was measured in."""
    content = _recognised(content)
    dtype = dtypes.ALL[_among(content, "dtype", dtypes.ALL)]
    method = _among(content, "method", METHODS)
    absolute, unit = _typed(content, "abs", bool), _typed(content, "unit", bool)
    skipped = _typed(content, "skipped", list)
    if not all(isinstance(path, str) for path in skipped):
        raise _damaged("skipped", skipped)

    count, q = _count(content["count"]), _array("q", content["q"], _FLOAT64)
    if q.ndim != 1:
        raise _damaged("q", content["q"])
    shape = count.shape
    extremes = element_dtype(dtype, absolute, unit).numpy
    quantiles = quantile_dtype(dtype, absolute, unit, METHODS[method].picks).numpy
    if not count.all():  # An empty slice is NaN, which integers cannot hold.
        extremes, quantiles = (x if x.kind == "f" else _FLOAT64 for x in (extremes, quantiles))
    kinds = dict.fromkeys(["nans", "masked"], _INT64) | dict.fromkeys(["min", "max"], extremes)
    kinds |= dict.fromkeys(["mean", "var", "std"], _FLOAT64)
    return Stats(
        count=count[()],
        **{name: _array(name, content[name], kind, shape)[()] for name, kind in kinds.items()},
        q=q,
        quantiles=_array("quantiles", content["quantiles"], quantiles, (len(q), *shape)),
        histogram=_histogram(content["histogram"], shape),
        skipped=tuple(skipped),
        dtype=dtype.name,
        method=method,
        ddof=_typed(content, "ddof", int, float),
        abs=absolute,
        unit=unit,
        rtol=_typed(content, "rtol", int, float),
    )


def _recognised(content: object) -> Mapping[str, Any]:
    if not isinstance(content, Mapping) or type(content.get("format")) is not int:
        raise DataError('it is not a Stats file (it has no "format" number)')
    if content["format"] > FORMAT:
        raise DataError(
            f"it has format {content['format']}, but this ogive reads only format {FORMAT}; "
            "upgrade ogive"
        )
    if content["format"] < 1:
        raise _damaged("format", content["format"])
    if "each" in content:
        raise DataError(
            'it holds a Stats for each sample; pass an entry of its "each" to Stats.from_dict'
        )
    if missing := [name for name in _NAMES if name not in content]:
        raise DataError(f'it is not a Stats file (it has no "{missing[0]}")')
    return content


def _typed(content: Mapping[str, Any], name: str, *types: type) -> Any:
    if type(content[name]) not in types:
        raise _damaged(name, content[name])
    return content[name]


def _among(content: Mapping[str, Any], name: str, allowed: Mapping[str, object]) -> str:
    if _typed(content, name, str) not in allowed:
        raise _damaged(name, content[name])
    return str(content[name])


def _count(value: Any) -> Array:
    if not isinstance(value, Mapping):
        return _array("count", value, _INT64)
    if not isinstance(value.get("shape"), list) or 0 not in value["shape"]:
        raise _damaged("count", value)
    return _array("count", [], _INT64, tuple(value["shape"]))


def _histogram(value: Any, shape: tuple[int, ...]) -> Histogram | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise _damaged("histogram", value)
    counts = _array("histogram", value.get("counts"), _INT64)
    bins = counts.shape[-1] if counts.ndim and counts.size else 1
    return Histogram(
        _array("histogram", value["counts"], _INT64, (*shape, bins)),
        _array("histogram", value.get("edges"), _FLOAT64, (*shape, bins + 1)),
    )


def _array(name: str, value: Any, dtype: np.dtype[Any], shape: Any = None) -> Array:
    """Return nested lists as a read-only array, which must have `shape` if that is given."""
    allowed = _JSON_TYPES[dtype.kind]
    try:
        cells = np.array(value, object)
        numbers = [_NON_FINITE[x] if type(x) is str else x for x in cells.ravel().tolist()]
        shape = cells.shape if shape is None else shape
        if not allowed.issuperset(map(type, numbers)) or (numbers and cells.shape != shape):
            raise ValueError
        with np.errstate(over="raise"):
            array: Array = np.array(numbers, dtype).reshape(shape)
    except (ArithmeticError, KeyError, TypeError, ValueError):
        raise _damaged(name, value) from None
    array.flags.writeable = False
    return array


def _damaged(name: str, value: object) -> DataError:
    return DataError(f'it is damaged ("{name}" cannot be {reprlib.repr(value)})')
