"""`Stats` as the plain values of strict JSON, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.kernels.methods import METHODS
from ogive.stats.fields import damaged, from_lists, result_type, to_lists
from ogive.stats.result import Stats
from ogive.stats.statistics import FIELDS

FORMAT = 1
_NEWEST_FORMAT = 2
"""That of a result with given edges, whose last bin an earlier reader would misread."""
_REQUIRED = (
    *("count", "nans", "masked", "min", "max", "mean", "var", "std", "q", "quantiles"),
    *("histogram", "skipped", "dtype", "method", "ddof", "abs", "unit", "rtol"),
)
"""The keys of every file, in order. A later field is written only if it was measured."""


def encode(stats: Stats) -> dict[str, Any]:
    number = FORMAT if stats.edges is None else _NEWEST_FORMAT
    content: dict[str, Any] = {"format": number} | dict.fromkeys(_REQUIRED)
    for field in FIELDS:
        if (value := getattr(stats, field.name)) is not None:
            content[field.name] = field.encode(value)
    if 0 in (shape := np.shape(stats.count))[:-1]:
        content["count"] = {"shape": list(shape)}  # Lists cannot tell (0, 3) from (0,).
    if stats.labels is not None:
        content["labels"] = [_label(label) for label in stats.labels]
    return content | {
        "q": to_lists(stats.q),
        "skipped": list(stats.skipped),
        "dtype": stats.dtype,
        "method": stats.method,
        "ddof": stats.ddof if type(stats.ddof) is int else float(stats.ddof),
        "abs": stats.abs,
        "unit": stats.unit,
        "rtol": float(stats.rtol),
    }


def decode(content: object) -> Stats:
    """Return the `Stats` in `content`, with the shapes and dtypes that it was measured in."""
    content = _recognised(content)
    dtype = dtypes.ALL[_among(content, "dtype", dtypes.ALL)]
    method = _among(content, "method", METHODS)
    absolute, unit = _typed(content, "abs", bool), _typed(content, "unit", bool)
    skipped = _typed(content, "skipped", list)
    if not all(isinstance(path, str) for path in skipped):
        raise damaged("skipped", skipped)

    count, q = _count(content["count"]), from_lists("q", content["q"], dtypes.FLOAT64.numpy)
    if q.ndim != 1:
        raise damaged("q", content["q"])
    types = result_type(dtype, absolute, unit, METHODS[method].picks, len(q))
    values = {
        field.name: field.decode(content[field.name], count, types)
        for field in FIELDS
        if field.name in content and field.name != "count"
    }
    return Stats(
        count=count[()],
        **values,
        q=q,
        skipped=tuple(skipped),
        dtype=dtype.name,
        method=method,
        ddof=_typed(content, "ddof", int, float),
        abs=absolute,
        unit=unit,
        rtol=_typed(content, "rtol", int, float),
        labels=_labels(content.get("labels"), count),
    )


def _label(label: Any) -> Any:
    """JSON has no NaN or infinity, and as plain text they would load as names."""
    finite = not isinstance(label, float) or math.isfinite(label)
    return label if finite else {"number": str(label)}


def _labels(saved: Any, count: Array) -> tuple[Any, ...] | None:
    if saved is None:
        return None
    if isinstance(saved, list) and len(saved) == count.size:
        special = [_label(x) for x in (math.nan, math.inf, -math.inf)]
        labels = tuple(float(x["number"]) if x in special else x for x in saved)
        if all(isinstance(label, str | int | float) for label in labels):
            return labels
    raise damaged("labels", saved)


def _recognised(content: object) -> Mapping[str, Any]:
    if not isinstance(content, Mapping) or type(content.get("format")) is not int:
        raise DataError('it is not a Stats file (it has no "format" number)')
    if content["format"] > _NEWEST_FORMAT:
        raise DataError(
            f"it has format {content['format']}, but this ogive reads only up to format "
            f"{_NEWEST_FORMAT}; upgrade ogive"
        )
    if content["format"] < 1:
        raise damaged("format", content["format"])
    if "each" in content:
        raise DataError(
            'it holds a Stats for each sample; pass an entry of its "each" to Stats.from_dict'
        )
    if missing := [name for name in _REQUIRED if name not in content]:
        raise DataError(f'it is not a Stats file (it has no "{missing[0]}")')
    return content


def _typed(content: Mapping[str, Any], name: str, *types: type) -> Any:
    if type(content[name]) not in types:
        raise damaged(name, content[name])
    return content[name]


def _among(content: Mapping[str, Any], name: str, allowed: Mapping[str, object]) -> str:
    if _typed(content, name, str) not in allowed:
        raise damaged(name, content[name])
    return str(content[name])


def _count(value: Any) -> Array:
    if not isinstance(value, Mapping):
        return from_lists("count", value, dtypes.INT64.numpy)
    if not isinstance(value.get("shape"), list) or 0 not in value["shape"]:
        raise damaged("count", value)
    return from_lists("count", [], dtypes.INT64.numpy, tuple(value["shape"]))
