"""Applying to each sample the augmentation that was chosen for it, once or several times."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._conditionals import switch
from ogive.fn.auto_aug import _calls
from ogive.fn.auto_aug._augmentation import Augmentation, seed_of
from ogive.fn.auto_aug._built_in import BuiltIn, constants
from ogive.fn.auto_aug._families import Effect, Effects, apply_chosen
from ogive.graph.node import operator


class Choices:
    """Every combination of some augmentations, some magnitude bins and a sign, each with a number.

    The built-in augmentations are applied together by one operator. Each of the others is a branch.
    """

    def __init__(
        self,
        augmentations: Sequence[Augmentation],
        count: int,
        bins: range,
        kwargs: Mapping[str, Any],
        seed: int | None,
    ) -> None:
        """`bins` are those that may be chosen, out of `count`."""
        _check(augmentations)
        self._augmentations, self._seed = list(augmentations), seed_of(seed)
        self._bins, self._width = bins, 2 * len(bins)
        options = [x._options(kwargs) for x in augmentations]
        if unused := [name for name in kwargs if not any(name in own for own in options)]:
            raise ArgumentTypeError(f"no augmentation takes the argument {unused[0]}; leave it out")
        self._branches: list[tuple[Augmentation, Array, dict[str, Any]]] = []
        self._shape, branch_numbers, built_in = None, [], []
        for x, own in zip(augmentations, options, strict=True):
            if is_built_in(x):
                self._shape = own.get("shape", self._shape)
                built_in.append((x, tuple(constants(own).items())))
            else:
                self._branches.append((x, x._parameters(count, bins), own))
                built_in.append((None, ()))
            branch_numbers.append(0 if is_built_in(x) else len(self._branches))
        self._branch_numbers = np.repeat(branch_numbers, self._width).astype(np.int32)
        cached = all(isinstance(x, Hashable) for _, own in built_in for _, x in own)
        self._effects = (_effects if cached else _effects.__wrapped__)(tuple(built_in), count, bins)

    def number(self, augmentation: Augmentation, magnitude_bin: int) -> int:
        """Return the number of a choice with a positive sign. The next has a negative sign."""
        first = self._width * self._augmentations.index(augmentation)
        return first + 2 * self._bins.index(magnitude_bin)

    def uniform(self, draws: Array) -> Array:
        """Turn uniform draws into choices that are all equally likely."""
        return (draws * len(self._branch_numbers)).astype(np.int64)

    def applied(
        self, data: Data, choose: Callable[[Array], Array], draws: int, rounds: int
    ) -> Data:
        """Apply `rounds` choices to each sample, which `choose` makes from `draws` uniform draws."""
        arguments = {"choose": choose, "draws": draws, "rounds": rounds, "seed": self._seed}
        choices = _calls.call(data, _calls.drawn, [data], arguments, True)
        for own in choices if rounds > 1 else [choices]:
            data = self._round(data, own)
        return data

    def _round(self, data: Data, choices: Data) -> Data:
        def picked(table: Array) -> Data:
            return _calls.call(data, _calls.picked, [choices], {"table": table}, True)

        branches = [
            x.op(data, None if x.mag_range is None else picked(parameters), **options)
            for x, parameters, options in self._branches
        ]
        arguments = {"effects": self._effects, "choices": choices, "shape": self._shape}
        changes = any(self._effects.families)
        result = _calls.call(data, _built_in_round, [data], arguments) if changes else data
        if not branches:
            return result
        return _switched(data, picked(self._branch_numbers), [result, *branches])


def is_built_in(x: Augmentation) -> bool:
    return isinstance(x.op, BuiltIn)


def _check(augmentations: Any) -> None:
    if not isinstance(augmentations, list | tuple):
        raise ArgumentTypeError(f"the list of augmentations comes first, not {augmentations!r}")
    if not augmentations:
        raise ArgumentError("there is no augmentation to choose; give at least one")
    for x in augmentations:
        if not isinstance(x, Augmentation):
            raise ArgumentTypeError(f"{x!r} is no augmentation; decorate it with @augmentation")


@lru_cache(16)
def _effects(built_in: Sequence[tuple[Any, Any]], count: int, bins: range) -> Effects:
    """Return the effects of pairs of an augmentation and its options. None stands for a user's."""
    nothing = Effect(None, np.zeros(2 * len(bins)))
    return Effects(
        [
            nothing if x is None else x.op.effect(x._parameters(count, bins), dict(options))
            for x, options in built_in
        ]
    )


@operator("auto_aug", data=1)
def _built_in_round(data: Data, /, *, effects: Effects, choices: PerSample, shape: Any) -> Data:
    return apply_chosen(data, effects, read.each("choices", choices).astype(np.intp), shape)


def _switched(like: Data, index: Data, branches: Sequence[Data]) -> Data:
    return _calls.call(like, switch, [index, *branches], {"name": "auto_aug"})


def select(
    ops: Sequence[Callable[..., Data]], selected_op_idx: PerSample, *op_args: Any, **op_kwargs: Any
) -> Data:
    """Give each sample the result of `ops[selected_op_idx](*op_args, **op_kwargs)`.

    In a graph, each function's operators run only on the samples that select it.

    Args:
        ops: Augmentations, or any functions that apply operators and return one result.
        selected_op_idx: The index in `ops` for each sample.
        *op_args: The functions' inputs.
        **op_kwargs: The functions' arguments.

    Examples:
        >>> from ogive.fn.auto_aug.augmentations import identity, invert
        >>> select([identity, invert], 1, np.uint8([[[55]]]))
        array([[[200]]], dtype=uint8)
    """
    branches = [op(*op_args, **op_kwargs) for op in ops]
    return _switched(branches[0] if branches else None, selected_op_idx, branches)
