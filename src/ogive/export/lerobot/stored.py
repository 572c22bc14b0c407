"""The stored `meta/stats.json`: how it differs from the data, and replacing it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ogive.core import atomic
from ogive.core.dtypes import Array
from ogive.core.errors import BadFileError
from ogive.export import jsonfile
from ogive.export.jsonfile import JsonFile
from ogive.export.lerobot.info import Info
from ogive.export.lerobot.recompute import Entry
from ogive.sources.faults import note

TOLERANCE = 1e-6
"""Relative to `|value| + std`.

Policies normalize in float32, so finer differences hardly matter.
"""
_FLOOR = 1e-9
"""LeRobot's own quantiles of a constant are off by up to 1e-10, and it adds 1e-8 to a divisor."""


class Difference(NamedTuple):
    """A statistic that differs, at the entry where it does so most."""

    statistic: str
    entry: int
    old: float | str
    """The stored number, or a description of what is stored instead."""
    new: float
    differing: int
    entries: int


def read(info: Info) -> JsonFile:
    path = os.path.join(info.root, "meta", "stats.json")
    if not os.path.lexists(path):
        return JsonFile(path, None, {})
    try:
        return jsonfile.read(path)
    except BadFileError as error:
        error.add_note("move it away to write a new one")
        raise


def _kept(old: JsonFile, name: str) -> dict[str, Any]:
    entry = old.content.get(name)
    return entry if isinstance(entry, dict) else {}


def differences(old: JsonFile, measured: Mapping[str, Entry]) -> dict[str, list[Difference]]:
    found = {name: list(_compared(_kept(old, name), new)) for name, new in measured.items()}
    for x in found.get("action", ()):
        # LeRobot counts every step of every chunk when it stores actions relative to the state.
        if x.statistic == "count" and not isinstance(x.old, str) and x.old > x.new:
            note(
                "the old statistics of action count more values than there are frames, as those "
                "of relative actions do; the new ones are of the actions as stored"
            )
    return found


def _compared(old: dict[str, Any], new: Entry) -> Iterator[Difference]:
    std = np.ravel(new["std"])
    for statistic, listed in new.items():
        values = np.ravel(listed)
        stored = _numbers(old.get(statistic), np.shape(listed))
        if isinstance(stored, str):
            yield Difference(statistic, 0, stored, values[0].item(), len(values), len(values))
            continue
        with np.errstate(all="ignore"):
            gaps = np.abs(stored - values)
            allowed = TOLERANCE * (np.abs(values * 1.0) + std) + _FLOOR
            wrong = ~(gaps <= (0 if statistic == "count" else allowed))
            worst = int(np.argmax(np.where(wrong, gaps / (std if len(gaps) > 1 else 1), -1)))
        if wrong.any():
            before, after = stored[worst].item(), values[worst].item()
            yield Difference(statistic, worst, before, after, int(wrong.sum()), len(values))


def _numbers(stored: Any, shape: tuple[int, ...]) -> Array | str:
    if stored is None:
        return "none"
    try:
        values = np.array(stored, float, ndmin=1)
    except (OverflowError, TypeError, ValueError):
        return "not numbers"
    return values.ravel() if values.shape == shape else f"shape {values.shape}"


def replace(old: JsonFile, measured: Mapping[str, Entry]) -> str | None:
    """Write the new statistics beside all other keys, and return what was done, if anything."""
    merged = {name: _kept(old, name) | entry for name, entry in measured.items()}
    if all(entry == old.content.get(name) for name, entry in merged.items()):
        return None
    backup = None if old.text is None else _back_up(old.path, old.text)
    jsonfile.replace(old, old.content | merged, indent=4)
    return f"wrote {old.path}" + (f"; the old file is {backup}" if backup else "")


def _back_up(path: str, text: str) -> str:
    """Return the first backup that holds `text`, making one if none does. None is overwritten."""
    for number in count(1):
        backup = f"{path}.bak" + f"{number}" * (number > 1)
        if not os.path.lexists(backup):
            atomic.write_text(backup, text)
            break
        with suppress(OSError):
            if os.path.isfile(backup) and Path(backup).read_bytes() == text.encode():
                break
    return backup
