"""`image_mean` and `image_std` of a Transformers image processor.

A processor computes `(pixel * rescale_factor - offset - image_mean) / image_std`, where the offset
is 0 or 1, so both are stored in the units that rescaling gives.
"""

import math
import os
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ogive.core.errors import DataError, OgiveError
from ogive.export import jsonfile, processors
from ogive.sources.faults import counted, note
from ogive.sources.urls import shown
from ogive.stats.result import Stats

KEYS = "image_mean", "image_std"
_NESTED, _NESTING_FILE = "image_processor", "processor_config.json"
_DEFAULTS = {"do_rescale": True, "rescale_factor": 1 / 255}
_IMAGE_KEYS = {*KEYS, "image_processor_type", "do_resize", "do_rescale", "crop_size"}
"""Any of these keys distinguishes an image processor's file from an audio feature extractor's."""
_WHITES = [(1 << bits) - 1 for bits in (8, 10, 12, 14, 16)]


class Updated(NamedTuple):
    path: str
    old: dict[str, Any]
    """The value of each of `KEYS`, or None."""
    new: dict[str, list[float]]


def export(stats_path: str, config_path: str) -> Updated:
    """Put the mean and deviation of a `Stats` file into a processor's file, or its folder's."""
    stats = Stats.load(stats_path)
    stats_path = shown(stats_path)
    _check_stats(stats, stats_path)
    file = jsonfile.read(_config_in(config_path) if os.path.isdir(config_path) else config_path)
    config = _nested(file.content) or file.content
    _check_config(config, file.path)
    processor = processors.named(processors.name_in(config))
    given = {key: value for key, value in config.items() if value is not None}
    settings = _DEFAULTS | dict(processor.defaults) | given
    _check_channels(len(stats.mean), settings, stats_path, file.path)
    scale, offset = _rescaling(stats, settings, stats_path, file.path)
    with np.errstate(over="ignore"):
        values = np.array([stats.mean * scale - offset, stats.std * scale])
    if not (np.isfinite(values).all() and values[1].all()):
        raise DataError(f"the rescale_factor of {file.path} takes these statistics out of range")
    if processor.bgr:
        values = values[:, ::-1]
    old = {key: config.get(key) for key in KEYS}
    new = dict(zip(KEYS, values.tolist(), strict=True))
    if new != old:
        content = file.content | (new if config is file.content else {_NESTED: config | new})
        jsonfile.replace(file, content, indent=2)
    _remark(processor, settings, file.path)
    return Updated(file.path, old, new)


def _nested(content: dict[str, Any]) -> dict[str, Any] | None:
    inner = content.get(_NESTED)
    return inner if isinstance(inner, dict) else None


def _config_in(folder: str) -> str:
    """Return the file from which Transformers would load the image processor of `folder`."""
    with suppress(OgiveError):
        if _nested(jsonfile.read(path := os.path.join(folder, _NESTING_FILE)).content):
            return path
    return os.path.join(folder, "preprocessor_config.json")


def _check_stats(stats: Stats, path: str) -> None:
    if stats.groups is not None:
        raise DataError(
            f"{path} has groups, each with its own mean and std; measure without --by, or save "
            "one group with og.Stats.load(...)[label].save(...)"
        )
    if np.ndim(stats.mean) != 1 or not np.size(stats.mean):
        raise DataError(
            f"{path} is not per channel (its mean has shape {np.shape(stats.mean)}); "
            "measure with --per C"
        )
    if stats.abs:
        raise DataError(f"{path} holds statistics of magnitudes; measure without --abs")
    for channel, (mean, std) in enumerate(zip(stats.mean, stats.std, strict=True)):
        if not (math.isfinite(mean) and math.isfinite(std)):
            raise DataError(
                f"channel {channel} of {path} has mean {mean} and std {std}; "
                "measure finite values, leaving others out with --nodata"
            )
        if std <= 0:
            raise DataError(
                f"channel {channel} of {path} is constant, and the processor would divide by its "
                "std of 0; measure images in which it varies"
            )


def _check_config(config: dict[str, Any], path: str) -> None:
    if not config.keys() & _IMAGE_KEYS:
        raise DataError(
            f"{path} is not an image processor's file (it has neither image_processor_type nor "
            "image_mean); name the model's preprocessor_config.json"
        )


def _check_channels(channels: int, settings: dict[str, Any], stats_path: str, path: str) -> None:
    for key in KEYS:
        if isinstance(old := settings.get(key), list) and len(old) != channels:
            raise DataError(
                f"{stats_path} has {counted(channels, 'channel')}, but {key} of {path} has "
                f"{len(old)}; measure with --per C and the model's --color, or, if the model "
                f"now takes {channels}, first delete the old image_mean and image_std"
            )


def _rescaling(
    stats: Stats, settings: dict[str, Any], stats_path: str, path: str
) -> tuple[float, int]:
    """Return what a measured value is multiplied by, and what is then subtracted."""
    if not settings["do_rescale"]:
        low, high = float(stats.min.min()), float(stats.max.max())
        note(
            f"do_rescale is off, so give the processor values as measured, from {low:g} to {high:g}"
        )
        return 1, 0
    factor = settings["rescale_factor"]
    if type(factor) not in (int, float) or not 0 < factor < 1e308:
        raise DataError(f"rescale_factor of {path} must be a positive number, not {factor!r}")
    offset = int(bool(settings.get("rescale_offset") or settings.get("offset")))
    floats = "float" in stats.dtype
    if stats.unit and not (floats and (stats.min.min() < 0 or stats.max.max() > 1)):
        return factor * _white(stats.dtype, factor, stats_path, path), offset
    if floats and factor < 0.5 and stats.min.min() >= 0 and stats.max.max() <= 1:
        raise DataError(
            f"{stats_path} holds {stats.dtype} values within 0..1, which {path} would multiply by "
            f"{factor:g}; if 1 is white, measure with --unit, or else turn do_rescale off"
        )
    if stats.dtype != "uint8":
        note(
            f"give the processor the {stats.dtype} values as stored, to multiply by {factor:g}; "
            "if images reach it as 8-bit, measure with --unit"
        )
    return factor, offset


def _white(dtype: str, factor: float, stats_path: str, path: str) -> int:
    """Return the pixel value, as the processor receives it, that `unit` measured as 1."""
    if dtype == "uint8":
        return 255
    # Deeper images may be converted before they reach it. The factor maps white to 1 or to 2.
    for span in 1, 2:
        for white in [1] * ("float" in dtype) + _WHITES:
            if math.isclose(white * factor, span, rel_tol=0.01):
                return white
    raise DataError(
        f"{stats_path} is on the 0..1 scale, and the rescale_factor of {path}, {factor:g}, does "
        "not tell which pixel is 1; measure without --unit"
    )


def _remark(processor: processors.Processor, settings: dict[str, Any], path: str) -> None:
    """Note whatever keeps the processor from using the new values as expected."""
    name, own_code = processors.name_in(settings), settings.get("auto_map")
    if processor.ignoring:
        note(
            f"{name} never reads image_mean and image_std ({processor.ignoring}), "
            "so these values will have no effect"
        )
    elif not settings.get("do_normalize", True):
        note("do_normalize is off, so the processor ignores these values until it is turned on")
    elif settings.get("include_top"):
        note("include_top is on, so the processor divides by image_std twice")
    elif isinstance(own_code, dict) and "AutoImageProcessor" in own_code:
        note(
            f"the processor is the model's own code ({own_code['AutoImageProcessor']}); "
            "check that it reads image_mean and image_std"
        )
    if processor.bgr:
        note(f"{name} normalizes in the order blue, green, red, so the values are in that order")
    preferred = _config_in(os.path.dirname(path))
    if preferred != path and os.path.basename(preferred) == _NESTING_FILE:
        note(f"Transformers loads this folder from {preferred}; export to that file too")
