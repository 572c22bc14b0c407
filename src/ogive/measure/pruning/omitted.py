"""The note about weights that the default selection leaves out because of their names."""

import glob
import re
from collections.abc import Callable, Sequence
from fnmatch import filter as matching

from ogive.measure.pruning.weight import Weight
from ogive.sources.faults import counted, note, some

# Biases, attention masks, tables of positions, and what quantisation stores beside a weight.
_NO_WEIGHT = re.compile(
    r"(.*[._])?(bias(es|_table)?|mask|ids|idx|index|scales?(_inv)?|q?zeros|zero_point)", re.I
)
_MOST_GLOBS = 12


def looks_like_weight(weight: Weight, largest: float) -> bool:
    """Tell whether a tensor is a matrix, or else has more values than the `largest` one pruned."""
    if any(_NO_WEIGHT.fullmatch(name) for name in weight.names):
        return False
    return sum(length != 1 for length in weight.shape) > 1 or weight.size > largest


def remark(
    omitted: Sequence[Weight],
    everything: Sequence[Weight],
    removed: int,
    spelt: Callable[[list[str]], str],
) -> None:
    """Log a note about the `omitted` weights. `spelt` formats globs as the caller's `include`."""
    if not omitted:
        return
    names = [weight.name for weight in sorted(omitted, key=lambda weight: -weight.size)]
    others = {name for weight in set(everything) - set(omitted) for name in weight.names}
    globs = globs_for(names, others)
    total = sum(weight.size for weight in everything)
    note(
        f"left {counted(len(names), 'tensor')} whole ({some(names)}), since the default takes only "
        f"matrices named *weight; {removed / total:.2%} of all {total:,} values are removed. "
        f"If those are weights to prune, add {spelt(globs[:_MOST_GLOBS])}"
        + " and the like"
        * (len(globs) > _MOST_GLOBS)
    )


def globs_for(names: Sequence[str], others: set[str]) -> list[str]:
    """Return globs that match `names` and no `others`, with one for all layers where possible."""
    families: dict[str, list[str]] = {}
    for name in map(glob.escape, names):
        families.setdefault(re.sub(r"[0-9]+", "*", name), []).append(name)
    globs: list[str] = []
    for family, members in families.items():
        wanted = len(members) > 1 and len(globs) < _MOST_GLOBS
        globs += [family] if wanted and not matching(others, family) else members
    return globs
