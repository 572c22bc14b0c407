"""The rule: the `round(amount * n)` smallest weights are zeroed, and ties go in order of position.

A quantile search finds the threshold. One pass then counts the weights below it and equal to it in
each piece. The ties to remove are assigned to pieces in order, so that each piece can be pruned
independently.
"""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from ogive.core.checks import number
from ogive.core.errors import ArgumentError, ArgumentTypeError, DataError
from ogive.core.messages import argument
from ogive.core.pool import each
from ogive.core.progress import Progress
from ogive.measure.api import quantile
from ogive.measure.pruning import cuts
from ogive.measure.pruning.cuts import Cut, GroupCut
from ogive.measure.pruning.weight import Weight

W = TypeVar("W", bound=Weight)
_MEMORY = "256MiB"


class Loss(NamedTuple):
    """The weights that are removed from one tensor."""

    cuts: Sequence[Cut | GroupCut]
    """One for each piece."""
    removed: int
    zeros: int
    """How many zeros it has afterwards. This exceeds `removed` if it was already sparser."""
    axis: int | None = None
    """The input axis, along which a pattern's groups lie."""

    def by_piece(self, weight: Weight) -> list[tuple[Any, Cut | GroupCut]]:
        """Return each piece of the tensor, or of a copy of it, with its cut."""
        if self.axis is not None and isinstance(cut := self.cuts[0], GroupCut):
            return [(piece, cut) for piece in weight.grouped_pieces(self.axis, cut.length)]
        return list(zip(weight.pieces(), self.cuts, strict=True))


def checked_amount(amount: object) -> float:
    if isinstance(amount, bool):
        raise ArgumentTypeError(argument("amount") + f" must be a number from 0 to 1, not {amount}")
    share = number("amount", amount, Real, "a number from 0 to 1")
    if not 0 <= share <= 1:
        hint = f"; for {float(share):g}% use {float(share) / 100:g}" if 1 < share <= 100 else ""
        raise ArgumentError(argument("amount") + f" must be a share from 0 to 1, not {share}{hint}")
    return float(share)


def losses(
    weights: Sequence[W],
    amount: float,
    pooled: Callable[[Sequence[W]], Any],
    threads: int,
    progress: bool | None,
) -> tuple[float, list[Loss]]:
    """Return the threshold and the `Loss` of each of `weights`, which are in order of name.

    `pooled` turns some of them into input for `quantile`. No tensor is changed.
    """

    def magnitude(some: Sequence[W], q: float) -> float:
        options: dict[str, Any] = {"memory": _MEMORY, "threads": threads, "progress": progress}
        return float(quantile(pooled(some), q, abs=True, method="inverted_cdf", **options))

    filled = [weight for weight in weights if all(weight.shape)]
    total = sum(weight.size for weight in filled)
    wanted = round(amount * total)
    # Ask for half a rank less, so that rounding cannot select the next weight.
    threshold = magnitude(filled, max(wanted - 0.5, 0) / total)
    if math.isnan(threshold):
        name = next(weight.name for weight in filled if math.isnan(magnitude([weight], 1.0)))
        raise holds_nan(name)

    counted = _counted(weights, threshold, threads, progress)
    left = wanted - sum(cut.below for own in counted for cut in own)
    found = []
    for own in counted:
        for i, cut in enumerate(own):
            own[i] = cut._replace(taken=min(cut.tied, left))
            left -= own[i].taken
        removed = sum(cut.below + cut.taken for cut in own)
        found.append(Loss(own, removed, removed if threshold else sum(cut.tied for cut in own)))
    return threshold, found


def holds_nan(name: str) -> DataError:
    return DataError(
        f"{name} holds NaN, which has no magnitude; repair it, or " + argument("exclude") + " it"
    )


def _counted(
    weights: Sequence[Weight], threshold: float, threads: int, show: bool | None
) -> list[list[Cut]]:
    def count(job: tuple[Weight, Any]) -> Cut:
        weight, piece = job
        with weight.bits(piece) as bits:
            progress.advance(bits.nbytes)
            return cuts.count(bits, cuts.limits_of(threshold, weight.dtype))

    pieces = [[(weight, piece) for piece in weight.pieces()] for weight in weights]
    nbytes = sum(x.size * x.dtype.itemsize for x in weights if x.dtype)
    with Progress(nbytes, show, "counting") as progress:
        found = iter(each(count, [job for own in pieces for job in own], threads))
    return [[next(found) for _ in own] for own in pieces]
