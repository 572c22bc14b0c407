"""Finding the axis of each weight that runs over its layer's inputs.

Linear layers and convolutions store (outputs, inputs, ...). Transposed convolutions and GPT-2's
`Conv1D` store (inputs, outputs, ...). A checkpoint records no types, but a bias has one value for
each output.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from ogive.core.errors import ArgumentError
from ogive.core.messages import alternatives, argument
from ogive.measure.pruning.omitted import globs_for
from ogive.measure.pruning.weight import Weight
from ogive.sources.faults import counted, note, some

# GPT-2 has these names for `Conv1D` layers, but other models have them for linear layers.
_GPT2 = re.compile(r"(.*\.)?(c_attn|q_attn|c_fc|c_proj)\.weight")
_MOST_GLOBS = 6


def input_axes(
    groups: Sequence[Sequence[Weight]],
    everything: Sequence[Weight],
    given: Mapping[str, int],
    known: Mapping[str, int | None],
) -> list[int]:
    """Return the input axis of each group of identical tensors, which have two axes or more.

    The user's `given` globs come first, then the axes `known` from types, and then the biases. What
    is left is taken for (outputs, inputs) with a note, or refused if there is reason for doubt.
    """
    names = {group[0]: [name for x in group for name in x.names] for group in groups}
    for glob in given:
        if not any(_matches(own, glob) for own in names.values()):
            raise ArgumentError(
                argument("input_axis") + f" has {glob!r}, which matches none of the matrices to "
                f"prune; names are {some([x.name for x in names], 5)}"
            )
    shapes = {name: x.shape for x in everything for name in x.names}
    shown = {x: _by_bias(x, shapes) for x in everything if x.name not in known}
    shown_by_kind: dict[object, set[int]] = {}
    for weight, axis in shown.items():
        if axis is not None:
            shown_by_kind.setdefault(_kind(weight), set()).add(axis)

    axes: dict[Weight, int | None] = {}
    guessed = []
    for weight, own in names.items():
        alike = shown_by_kind.get(_kind(weight), set())
        if matching := [glob for glob in given if _matches(own, glob)]:
            axes[weight] = _checked(given[max(matching, key=len)], weight)
        elif weight.name in known:
            axes[weight] = known[weight.name]
        elif shown[weight] is not None:
            axes[weight] = shown[weight]
        elif _GPT2.fullmatch(weight.name):
            axes[weight] = min(alike) if len(alike) == 1 else None
        elif 0 in alike or "weight" not in weight.name.rpartition(".")[2]:
            axes[weight] = None
        else:
            axes[weight] = 1
            guessed.append(weight.name)

    if doubtful := [weight.name for weight, axis in axes.items() if axis is None]:
        raise ArgumentError(
            f"cannot tell the input axis of {some(doubtful)}: it is 1 in a linear layer or a "
            "convolution, but 0 in GPT-2's Conv1D or a transposed convolution; give it, as in "
            + _spelt(doubtful, set(shapes), 0)
        )
    if guessed:
        alone = set(axes.values()) == {1}
        note(
            f"took axis 1 for the inputs of {counted(len(guessed), 'tensor')} ({some(guessed)}), "
            "as in a linear layer or a convolution; "
            + (argument("input_axis", 1) if alone else _spelt(guessed, set(shapes), 1))
            + " confirms the guess"
        )
    return [axis for axis in axes.values() if axis is not None]


def _matches(names: Sequence[str], glob: str) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for name in names)


def _kind(weight: Weight) -> tuple[int, bool]:
    return len(weight.shape), bool(_GPT2.fullmatch(weight.name))


def _by_bias(weight: Weight, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
    """Return the input axis, if the bias has the length of exactly one of the first two axes."""
    if len(weight.shape) < 2 or "weight" not in weight.name.rpartition(".")[2]:
        return None
    before, _, after = weight.name.rpartition("weight")
    first, second = (shapes.get(f"{before}bias{after}") == (n,) for n in weight.shape[:2])
    return None if first == second else int(first)


def _checked(axis: int, weight: Weight) -> int:
    if not -len(weight.shape) <= axis < len(weight.shape):
        raise ArgumentError(
            argument("input_axis", axis) + f" is not an axis of {weight.name}, whose shape is "
            f"{weight.shape}; give an axis for each glob"
        )
    return axis % len(weight.shape)


def _spelt(names: Sequence[str], every: set[str], axis: int) -> str:
    """Return the argument that gives these tensors an axis, and no others."""
    globs = globs_for(names, every - set(names))
    flags = (f"--input-axis {shlex.quote(f'{glob}={axis}')}" for glob in globs[:_MOST_GLOBS])
    spelt = alternatives(f"input_axis={dict.fromkeys(globs[:_MOST_GLOBS], axis)}", " ".join(flags))
    return spelt + " and the like" * (len(globs) > _MOST_GLOBS)
