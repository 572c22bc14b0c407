"""Merging saved states that have counted different inputs."""

import os
from collections.abc import Sequence

from ogive.core.errors import ArgumentError, DataError, OgiveError
from ogive.measure.growing.listing import plain_spelling
from ogive.measure.growing.state import Record, State, check_same_settings, contents_of
from ogive.sources.faults import counted, note, some

_REMEDY = "only states with the same options can be merged"


def merged(paths: Sequence[str]) -> State:
    """Return the sum of the states. It has a record only if each of them has one."""
    meter, record = State.load(paths[0])
    holders = dict.fromkeys(map(plain_spelling, record.counted if record else ()), paths[0])
    records = {paths[0]: record}
    for path in paths[1:]:
        other = State.load(path)
        if twin := next((x for x in records if os.path.samefile(x, path)), None):
            raise DataError(f"{twin} and {path} are one file, whose inputs would count twice")
        for name, earlier in records.items():
            if earlier and other.record:
                _check_alike(name, earlier, path, other.record)
        check_same_settings(paths[0], meter._settings(), path, other.meter._settings(), _REMEDY)
        inputs = {plain_spelling(x): x for x in (other.record.counted if other.record else ())}
        if same := sorted(holders.keys() & inputs.keys()):
            shared = [inputs[x] for x in same]
            raise DataError(
                f"{holders[same[0]]} and {path} share {counted(len(shared), 'input')} "
                f"({some(shared)}), which would count twice; give each state its own inputs"
            )
        try:
            meter.merge(other.meter)
        except OgiveError as error:
            error.add_note(f"that meter is {path}, and this one the states before it")
            raise
        holders |= dict.fromkeys(inputs, path)
        records[path] = other.record
    if unknown := [path for path, own in records.items() if own is None]:
        if len(paths) > 1:
            note(f"{some(unknown)} came from Meter.save, so shared inputs cannot be noticed")
        return State(meter, None)
    assert record is not None
    for own in filter(None, list(records.values())[1:]):
        _add(record, own)
    if (files := meter._reducer.files) is not None:  # One state may have read what another skipped.
        skipped = tuple(path for path in files.skipped if path not in record.counted)
        meter._reducer.files = files._replace(skipped=skipped)
    return State(meter, record)


def _check_alike(name: str, own: Record, other_name: str, other: Record) -> None:
    settings = ({"kind": x.kind, **x.settings} for x in (own, other))
    check_same_settings(name, next(settings), other_name, next(settings), _REMEDY)


def _add(record: Record, other: Record) -> None:
    record.counted |= other.counted
    left_out = record.left_out | other.left_out
    record.left_out = {key: own for key, own in left_out.items() if key not in record.counted}
    for key, outline in other.archives.items():
        if record.archives.setdefault(key, outline).version != outline.version:
            raise DataError(f"the states have counted different versions of {key}; measure again")
    record.families |= other.families
    record.linked |= other.linked
    record.samples += other.samples
    record.rows += other.rows


def check_replaceable(output: str, paths: Sequence[str], total: State) -> None:
    """Refuse to write over any file whose data the merged state does not hold."""
    if not os.path.exists(output) or any(os.path.samefile(output, path) for path in paths):
        return
    (old, settings), new = contents_of(output), total.record
    if not (
        old
        and new
        and old.settings == new.settings
        and (total.meter._settings()["quantiles"] or not settings["quantiles"])
        and all(new.counted.get(key) == own for key, own in old.counted.items())
    ):
        raise ArgumentError(
            f"-o {output} may hold data that the other states lack; merge it too, or delete it"
        )
