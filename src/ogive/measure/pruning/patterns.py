"""N:M pruning, which keeps the N largest of each M neighbours along a tensor's input axis."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError
from ogive.core.messages import argument
from ogive.core.pool import each
from ogive.core.progress import Progress
from ogive.kernels.sparsity import LONGEST_GROUP
from ogive.measure.pruning import cuts, rule
from ogive.measure.pruning.cuts import GroupCut, Limits
from ogive.measure.pruning.input_axes import input_axes
from ogive.measure.pruning.weight import Weight
from ogive.sources.faults import counted, note, some

W = TypeVar("W", bound=Weight)


class Pattern(NamedTuple):
    kept: int
    length: int
    axes: Mapping[str, int]
    """The input axes that the user gave, by glob."""


def checked_goal(amount: object, pattern: object, input_axis: object) -> float | Pattern:
    """Return the share of the weights to remove, or else the pattern."""
    if amount is None and pattern is None:
        raise ArgumentTypeError(
            "give " + argument("amount", 0.5) + " or another share to remove, or "
            + argument("pattern", "2:4")
        )  # fmt: skip
    if pattern is None:
        if input_axis is not None:
            raise ArgumentError(argument("input_axis") + " applies only to " + argument("pattern"))
        if isinstance(amount, str) and ":" in amount:
            raise ArgumentTypeError(f"amount is a number; pass pattern={amount!r}")
        return rule.checked_amount(amount)
    if amount is not None:
        raise ArgumentError(
            "give " + argument("amount", amount) + " or " + argument("pattern", pattern)
            + ", not both: a pattern fixes the share that is removed"
        )  # fmt: skip
    found = (
        re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", pattern) if isinstance(pattern, str) else None
    )
    if not found or not 0 < int(found[1]) < int(found[2]) <= LONGEST_GROUP:
        raise (ArgumentError if isinstance(pattern, str) else ArgumentTypeError)(
            argument("pattern") + " must be 'N:M', such as '2:4', to keep N of each M weights, "
            f"with 0 < N < M <= {LONGEST_GROUP}; not {pattern!r}"
        )
    return Pattern(int(found[1]), int(found[2]), _checked_axes(input_axis))


def _checked_axes(given: Any) -> dict[str, int]:
    axes = {} if given is None else given if isinstance(given, Mapping) else {"*": given}
    for glob, axis in axes.items():
        if not isinstance(glob, str) or not isinstance(axis, Integral) or isinstance(axis, bool):
            raise ArgumentTypeError(
                f"input_axis is an axis number, or a dict from globs to those, not {given!r}"
            )
    return {glob: int(axis) for glob, axis in axes.items()}


def fitted(
    chosen: Sequence[list[W]],
    everything: Sequence[W],
    pattern: Pattern,
    known: Mapping[str, int | None],
) -> tuple[list[list[W]], list[int]]:
    """Return those of the `chosen` that the pattern fits, and the input axis of each.

    `known` holds the axes that follow from the types of modules, by the name of the weight.
    """
    matrices = [group for group in chosen if len(group[0].shape) > 1 and group[0].size]
    axes = input_axes(matrices, everything, pattern.axes, known)
    fit = {
        group[0]: axis
        for group, axis in zip(matrices, axes, strict=True)
        if group[0].shape[axis] % pattern.length == 0
    }
    unfit = [f"{x.name} {x.shape}" for x, *_ in chosen if x.size and x not in fit]
    reason = f"an input axis whose length is a multiple of {pattern.length}"
    if not fit:
        raise DataError(
            f"no tensor has {reason}: {some(unfit)}; choose another " + argument("pattern")
        )
    if unfit:
        note(f"left {counted(len(unfit), 'tensor')} whole for lack of {reason}: {some(unfit, 8)}")
    return [group for group in chosen if group[0] in fit], list(fit.values())


def losses(
    weights: Sequence[Weight], axes: Sequence[int], pattern: Pattern, threads: int, on_copies: bool
) -> list[rule.Loss]:
    """Refuse NaN, and return the `Loss` of each of `weights`. No tensor is changed.

    If the weights lend copies of their bits, as files do, those are pruned to count the zeros.
    Otherwise zeros beyond those that are removed are not counted.
    """

    def count_zeros(job: tuple[Weight, Any, GroupCut]) -> int:
        weight, piece, cut = job
        assert weight.dtype
        with weight.bits(piece) as bits:
            progress.advance(bits.nbytes)
            if on_copies:  # A NaN's bits are greater than any number's, so one always stays.
                cuts.remove(bits, cut)
            found = cuts.count(bits, Limits(1, weight.dtype.largest + 1))
            if found.below + found.tied < len(bits):
                raise rule.holds_nan(weight.name)
        return found.below

    planned = []
    for weight, axis in zip(weights, axes, strict=True):
        cut = GroupCut(pattern.kept, pattern.length, math.prod(weight.shape[axis + 1 :]))
        planned.append([(piece, cut) for piece in weight.grouped_pieces(axis, pattern.length)])
    jobs = [(x, *job) for x, own in zip(weights, planned, strict=True) for job in own]
    nbytes = sum(x.size * x.dtype.itemsize for x in weights if x.dtype)
    with Progress(nbytes, None if on_copies else False, "counting") as progress:
        zeros = iter(each(count_zeros, jobs, threads))
    results = []
    for weight, axis, own in zip(weights, axes, planned, strict=True):
        removed = weight.size // pattern.length * (pattern.length - pattern.kept)
        afterwards = max(sum(next(zeros) for _ in own), removed)
        results.append(rule.Loss([cut for _, cut in own], removed, afterwards, axis))
    return results
