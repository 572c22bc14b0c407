"""Choosing the tensors to prune. This goes by name, since a checkpoint has no module types."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from ogive.core.errors import ArgumentError, DataError
from ogive.core.messages import argument
from ogive.measure.pruning.omitted import looks_like_weight
from ogive.measure.pruning.weight import Weight
from ogive.sources.faults import counted, note, some
from ogive.sources.selection import matches_nothing

W = TypeVar("W", bound=Weight)

# Embedding tables: GPT-2's and T5's names, and any layer called an embedding. `_MAP` excludes
# projections to or from one.
_TABLE = re.compile(r"wte|wpe|shared|.*relative_attention_bias|.*(?<!un)emb(ed.*|s?(_.*)?|\d+)")
_MAP = re.compile(r"proj|dense|linear|mapping|transform|_out$")


class Patterns(NamedTuple):
    """The user's globs."""

    select: Sequence[str]
    include: Sequence[str]
    exclude: Sequence[str]


@dataclass
class Choice(Generic[W]):
    chosen: list[list[W]]
    """Groups in order of name.

    Each has a weight and then its copies, which are pruned identically.
    """
    embeddings: list[str]
    """The names that were left out because they are embeddings, or are tied to one."""
    omitted: list[W]
    """Tensors that look like weights, but are not named or shaped as the default expects."""


def choose(weights: Sequence[W], patterns: Patterns, embeddings: Collection[str] = ()) -> Choice[W]:
    """Take `select` or else the default, add `include`, and leave out `exclude`.

    A pattern that matches one name of a tied tensor applies to all its names. The names in
    `embeddings` are treated as embeddings, whatever they look like.
    """
    select, include, exclude = patterns
    weights = sorted(weights, key=attrgetter("name"))
    names = sorted(name for weight in weights for name in weight.names)
    _check_patterns(names, patterns)
    if not select:
        _check_unmasked([name for name in names if not _matches([name], exclude)])

    tables = [x for x in weights if any(n in embeddings or _is_table(n, x.shape) for n in x.names)]
    choice: Choice[W] = Choice([], [], [])
    excluded, unfit, passed = False, [], []
    for group in _with_copies(weights, tables):
        first, own = group[0], [name for weight in group for name in weight.names]
        asked = _matches(own, [*select, *include])
        usual = not select and len(first.shape) > 1 and _matches(own, ["*weight"])
        if _matches(own, exclude):
            excluded |= asked or usual
        elif not (asked or usual):
            passed += [] if select else [first]
        elif not asked and any(weight in tables for weight in group):
            choice.embeddings += own
        elif first.dtype is None:
            unfit.append(first.name)
        else:
            choice.chosen.append(group)

    largest = max((group[0].size for group in choice.chosen), default=math.inf)
    for weight in (x for x in passed if looks_like_weight(x, largest)):
        if _is_named_like_table(weight.name):  # Such as a vision transformer's pos_embed.
            choice.embeddings += weight.names
        elif weight.dtype is None:
            unfit.append(weight.name)
        elif weight.size:
            choice.omitted.append(weight)

    if not any(all(group[0].shape) for group in choice.chosen):
        if unfit and not choice.omitted:
            raise DataError(
                f"only floats of the usual formats can be pruned, which leaves out {some(unfit)}; "
                "prune the model before it is quantised"
            )
        if excluded:
            raise ArgumentError(argument("exclude", list(exclude)) + " leaves nothing to prune")
        if select or include:
            raise DataError("the selected tensors are empty; select others")
        raise DataError(
            f"found nothing to prune in {some(names, 5) or 'no tensors'}: the default is *weight "
            "with two or more axes, except embeddings; " + argument("select") + " chooses others"
        )
    if unfit:
        note(f"left out {counted(len(unfit), 'tensor')} of a dtype not pruned ({some(unfit)})")
    return choice


def _check_patterns(names: Sequence[str], patterns: Patterns) -> None:
    for name, globs in patterns._asdict().items():
        for glob in (x for x in globs if not _matches(names, [x])):
            if name == "include":
                raise ArgumentError(
                    argument("include", glob) + f" matches nothing; names are {some(names, 5)}"
                )
            if name == "select":
                raise ArgumentError(matches_nothing(name, glob, names, 5))
            note(matches_nothing(name, glob, names, 3))


def _matches(names: Sequence[str], patterns: Sequence[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for name in names for glob in patterns)


def _is_table(name: str, shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and name.endswith("weight") and _is_named_like_table(name)


def _is_named_like_table(name: str) -> bool:
    """Tell whether a tensor is named like an embedding, or like one in a list of them."""
    parts = name.removesuffix("weight").rstrip("._").lower().split(".")
    layer = next((part for part in reversed(parts) if not part.isdigit()), "")
    return bool(_TABLE.fullmatch(layer)) and not _MAP.search(layer)


def _with_copies(weights: Sequence[W], tables: Sequence[W]) -> list[list[W]]:
    """Group each embedding with its exact copies, since saving turns a tied head into a copy.

    Other tensors are not grouped, as the layers of a new model are often equal without being tied.
    """
    leaders: dict[W, W] = {}
    for table in tables:
        if table.dtype and leaders.setdefault(table, table) is table:
            for other in weights:
                alike = (other.shape, other.dtype) == (table.shape, table.dtype)
                if alike and other not in leaders and table.equals(other):
                    leaders[other] = table
    groups: dict[W, list[W]] = {}
    for weight in weights:
        groups.setdefault(leaders.get(weight, weight), []).append(weight)
    return list(groups.values())


def _check_unmasked(names: Sequence[str]) -> None:
    """Refuse the weights that torch's pruning has renamed, which the default would pass over."""
    originals = {name.removesuffix("_orig") for name in names if name.endswith("weight_orig")}
    for name in names:
        if name.endswith("_mask") and (weight := name.removesuffix("_mask")) in originals:
            raise DataError(
                f"{weight} is split into {weight}_orig and {name}; "
                "call torch.nn.utils.prune.remove on its module first"
            )
