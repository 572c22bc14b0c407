"""`Stats` as the plain values of strict JSON, and back."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.core.errors import DataError
from ogive.kernels.methods import METHODS
from ogive.stats import group_labels
from ogive.stats.fields import damaged, from_lists, result_type, to_lists
from ogive.stats.result import Stats
from ogive.stats.statistics import FIELDS

FORMAT = 1
_NEWEST_FORMAT = 2
"""That of a result with groups, weights or given edges, which format 1 cannot express."""
_SETTINGS = ("dtype", "method", "ddof", "abs", "unit", "rtol")
"""With groups or weights, these keys lie inside "settings".

The first reader of format 2 knew only given edges, and ignores unknown keys. It would take groups
for channels, but it refuses a file that lacks these keys.
"""
_REQUIRED = (
    *("count", "nans", "masked", "min", "max", "mean", "var", "std", "q", "quantiles"),
    *("histogram", "skipped", *_SETTINGS),
)
"""The keys of every file, in order. A later field is written only if it was measured."""


def encode(stats: Stats) -> dict[str, Any]:
    plain = stats.groups is None and stats.weight is None
    content: dict[str, Any] = {
        "format": FORMAT if plain and stats.edges is None else _NEWEST_FORMAT
    }
    if stats.groups is not None:
        content["groups"] = [group_labels.encode(label) for label in stats.groups]
        if names := vars(stats).get("_group_names"):
            content["group_names"] = [str(name) for name in names]
    content |= dict.fromkeys(_REQUIRED)
    for field in FIELDS:
        if (value := getattr(stats, field.name)) is not None:
            content[field.name] = field.encode(value)
    if 0 in (shape := np.shape(stats.count))[:-1]:
        content["count"] = {"shape": list(shape)}  # Lists cannot tell (0, 3) from (0,).
    if stats.labels is not None:
        content["labels"] = [_label(label) for label in stats.labels]
    content |= {
        "q": to_lists(stats.q),
        "skipped": list(stats.skipped),
        "dtype": stats.dtype,
        "method": stats.method,
        "ddof": stats.ddof if type(stats.ddof) is int else float(stats.ddof),
        "abs": stats.abs,
        "unit": stats.unit,
        "rtol": float(stats.rtol),
    }
    if not plain:
        content["settings"] = {name: content.pop(name) for name in _SETTINGS}
    return content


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
    groups = _groups(content.get("groups"), count)
    types = result_type(dtype, absolute, unit, METHODS[method].picks, len(q))
    types = types._replace(weighted="weight" in content, grouped=groups is not None)
    values = {
        field.name: field.decode(content[field.name], count, types)
        for field in FIELDS
        if field.name in content and field.name != "count"
    }
    stats = Stats(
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
        labels=_labels(content.get("labels"), math.prod(count.shape[groups is not None :])),
        groups=groups,
    )
    if (names := content.get("group_names")) is not None:
        vars(stats)["_group_names"] = _group_names(names, groups)
    return stats


def _groups(saved: Any, count: Array) -> tuple[Any, ...] | None:
    if saved is None:
        return None
    if count.shape[:1] != (len(groups := group_labels.decode(saved)),):
        raise damaged("groups", saved)
    return groups


def _group_names(saved: Any, groups: tuple[Any, ...] | None) -> tuple[str, ...]:
    """There is a name for each part of a label."""
    if groups is not None and isinstance(saved, list) and set(map(type, saved)) == {str}:
        parts = [len(label) if isinstance(label, tuple) else 1 for label in groups[:1]]
        if parts in ([], [len(saved)]):
            return tuple(saved)
    raise damaged("group_names", saved)


def _label(label: Any) -> Any:
    """JSON has no NaN or infinity, and as plain text they would load as names."""
    finite = not isinstance(label, float) or math.isfinite(label)
    return label if finite else {"number": str(label)}


def _labels(saved: Any, channels: int) -> tuple[Any, ...] | None:
    if saved is None:
        return None
    if isinstance(saved, list) and len(saved) == channels:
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
    if content["format"] > FORMAT and isinstance(settings := content.get("settings"), Mapping):
        content = {**content, **{name: settings[name] for name in _SETTINGS if name in settings}}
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
