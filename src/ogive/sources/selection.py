"""Choosing the entries to read: `select`, `exclude`, and what is left out by default."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeAlias

from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, DataError
from ogive.core.messages import alternatives, argument
from ogive.sources.faults import UnmeasurableError, counted, note, some
from ogive.sources.formats import Entry, Unmeasurable
from ogive.sources.sample import Sample

Globs: TypeAlias = str | Iterable[str] | None


def as_globs(name: str, value: Globs) -> tuple[str, ...]:
    if value is None:
        return ()
    globs = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(each, str) for each in globs):
        raise ArgumentTypeError(f"{name} must be a glob or a list of globs, not {value!r}")
    if name == "select" and not globs:
        raise ArgumentError("select is an empty list, which matches nothing; None selects all")
    return globs


def choose(
    entries: Sequence[Entry],
    keys: Sequence[str | None],
    select: Sequence[str],
    exclude: Sequence[str],
    floats_only: bool,
    on_bad: Callable[[BadFileError], None],
    partial: bool = False,
) -> list[Sample]:
    """Return the entries to measure. `keys` has each one's name within its container, or None.

    If they are a `partial` listing, it is no fault that a glob matches none, or that none is left.
    """
    names = [entry.name for entry in entries]
    chosen: set[int] = set() if select else set(range(len(entries)))
    for pattern in select:
        if not (matches := matching(pattern, names, keys)) and not partial:
            raise ArgumentError(matches_nothing("select", pattern, names, 5))
        chosen |= matches
    for pattern in exclude:
        if not (matches := matching(pattern, names, keys)) and not partial:
            note(matches_nothing("exclude", pattern, names, 3))
        chosen -= matches
    if not (chosen or partial):
        raise ArgumentError(argument("exclude", list(exclude)) + " leaves nothing to read")

    samples: list[Sample] = []
    buffers: list[str] = []
    others: list[Unmeasurable] = []
    for index in sorted(chosen):
        entry = entries[index]
        if isinstance(entry, Unmeasurable):
            if select or keys[index] is None:
                on_bad(_refusal(entry, keys[index]))
            else:
                others.append(entry)
        elif floats_only and not select and entry.dtype and entry.dtype.kind != "f":
            buffers.append(entry.name)
        else:
            samples.append(entry)

    if buffers and not (samples or partial):
        raise DataError(
            f"the checkpoint holds only integers ({some(buffers)}); use "
            + alternatives('select="*"', "--select '*'")
            + " to read them"
        )
    if others and not (samples or partial):
        on_bad(_refusal(others[0], others[0].name))
    if buffers:
        note(
            f"left out {counted(len(buffers), 'integer buffer')} ({some(buffers)}); "
            + argument("select")
            + " reads them"
        )
    if others:
        note(
            f"left out {counted(len(others), 'array')} of a dtype that cannot be measured "
            f"({some([entry.name for entry in others])})"
        )
    return _without_auxiliaries(samples, select)


def _without_auxiliaries(samples: list[Sample], select: Sequence[str]) -> list[Sample]:
    """Leave out what only accompanies the data, and note any of it that is read as data."""
    if len([each for each in samples if each.auxiliary]) in (0, len(samples)):
        return samples
    kept = []
    found: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for each in samples:
        left_out = bool(each.auxiliary and each.auxiliary.left_out and not select)
        if not left_out:
            kept.append(each)
        if each.auxiliary and each.name not in select:
            found[each.auxiliary.noun, left_out].append(each.name)
    for (noun, left_out), names in found.items():
        what = f"{counted(len(names), noun)} ({some(names)})"
        if left_out:
            note(f"left out {what}; " + argument("select") + " chooses what is read")
        else:
            note(f"reading {what} along with the data; " + argument("exclude") + " prevents that")
    return kept


def matching(pattern: str, names: Sequence[str], keys: Sequence[str | None]) -> set[int]:
    """Return the positions of the names or keys that match `pattern`, as a glob or literally."""
    fits = re.compile(fnmatch.translate(pattern)).match
    return {
        index
        for index, (name, key) in enumerate(zip(names, keys, strict=True))
        if pattern in (name, key) or fits(name) or (key is not None and fits(key))
    }


def matches_nothing(name: str, pattern: str, names: Sequence[str], shown: int) -> str:
    """Return the message for a glob of the argument `name` that fits none of `names`."""
    return argument(name, pattern) + f" matches nothing; names are {some(names, shown)}"


def _refusal(entry: Unmeasurable, key: str | None) -> UnmeasurableError:
    subject = "it" if key is None else f"its entry {key!r}"
    return UnmeasurableError(entry.path, f"{subject} holds " + entry.reason)


def counted_once(samples: list[Sample], selected: bool) -> list[Sample]:
    """Leave out entries that would distort a pooled result.

    These are arrays that also appear under another name, and training state such as an optimizer's.
    Training state is kept if `select` chose it, or if there is nothing else.
    """
    extras = [each.name for each in samples if each.role and each.role.extra]
    if not selected and 0 < len(extras) < len(samples):
        note(
            f"left out what is saved beside the weights ({some(extras)}); "
            + argument("select")
            + " reads it"
        )
        samples = [each for each in samples if not (each.role and each.role.extra)]

    if not (present := {each.role.identity for each in samples if each.role}):
        return samples
    seen: set[Hashable] = set()
    kept, repeats = [], []
    for each in samples:
        role = each.role
        if role and (role.identity in seen or (role.sources and role.sources <= present)):
            repeats.append(each.name)
            continue
        kept.append(each)
        if role:
            seen.add(role.identity)
    if repeats:
        note(f"left out {some(repeats)}, whose values are counted under another name")
    return kept
