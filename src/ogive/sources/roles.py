"""Entries that would distort a pooled result: training state, and values under a second name."""

from collections.abc import Hashable

from ogive.sources.faults import note, some
from ogive.sources.sample import Sample


def counted_once(samples: list[Sample], selected: bool) -> list[Sample]:
    """Leave out repeats and, unless `select` chose them or there is nothing else, extras."""
    extras = [each.name for each in samples if each.role and each.role.extra]
    if not selected and 0 < len(extras) < len(samples):
        note(f"left out what is saved beside the weights ({some(extras)}); select reads it")
        samples = [each for each in samples if not (each.role and each.role.extra)]

    present = {each.role.identity for each in samples if each.role}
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
