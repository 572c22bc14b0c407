"""Applying to each sample the augmentation that was chosen for it, once or several times."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError
from ogive.fn import _arguments as read
from ogive.fn import _conversion
from ogive.fn._arguments import Data, PerSample
from ogive.fn._branch_values import NodeWrapper
from ogive.fn._conditionals import switch
from ogive.fn._control_flow import converted_if_enabled
from ogive.fn.auto_aug import _calls
from ogive.fn.auto_aug._augmentation import Augmentation
from ogive.fn.auto_aug._bins import SignedBin, seed_of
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
        self._count, self._bins, self._width = count, bins, 2 * len(bins)
        options = [x._options(kwargs) for x in augmentations]
        if unused := [name for name in kwargs if not any(name in own for own in options)]:
            raise ArgumentTypeError(f"no augmentation takes the argument {unused[0]}; leave it out")
        self._kwargs, self._others = kwargs, [x for x in augmentations if not _is_built_in(x)]
        for x in self._others:  # Check now, so that an error does not depend on the draws.
            x._parameters(count, bins)
        branches = [0 if _is_built_in(x) else 1 + self._others.index(x) for x in augmentations]
        self._branches = np.repeat(branches, self._width).astype(np.int32)
        built_in = tuple(
            (x, tuple(constants(own).items())) if _is_built_in(x) else (None, ())
            for x, own in zip(augmentations, options, strict=True)
        )
        self._needs_shape = any("shape" in dict(own) for _, own in built_in)
        hashable = all(isinstance(x, Hashable) for _, own in built_in for _, x in own)
        # Each use in a graph gets its own copy, which notes whether its kernels are compiled.
        self._effects = copy(
            (_effects if hashable else _effects.__wrapped__)(built_in, count, bins)
        )

    def number(self, augmentation: Augmentation, magnitude_bin: int) -> int:
        """Return the number of a choice with a positive sign. The next has a negative sign."""
        first = self._width * self._augmentations.index(augmentation)
        return first + 2 * self._bins.index(magnitude_bin)

    def uniform(self, draws: Array) -> Array:
        """Turn uniform draws into choices that are all equally likely."""
        return (draws * len(self._branches)).astype(np.int64)

    def applied(
        self, data: Data, choose: Callable[[Array], Array], draws: int, rounds: int
    ) -> Data:
        """Apply `rounds` choices to each sample, which `choose` makes from `draws` numbers."""
        if not rounds or not (self._others or any(self._effects.families)):
            return _calls.call(data, _conversion.copy, [data], {})
        arguments = {"choose": choose, "draws": draws, "rounds": rounds, "seed": self._seed}
        choices = _calls.call(data, _calls.drawn, [data], arguments, True)
        for own in choices if rounds > 1 else [choices]:
            data = self._round(data, own)
        return data

    def _round(self, data: Data, choices: Data) -> Data:
        def built_in(data: Data) -> Data:
            if not any(self._effects.families):
                return data
            shape = _calls.joined_shape(data, self._kwargs["shape"]) if self._needs_shape else None
            arguments = {"effects": self._effects, "choices": choices, "shape": shape}
            return _calls.call(data, _built_in_round, [data], arguments)

        def picked(table: Any) -> Data:
            rows = np.asarray(table, np.int32)
            return _calls.call(data, _calls.picked, [choices], {"table": rows}, True)

        if not self._others:
            return built_in(data)
        bins = self._bins[0] if len(self._bins) == 1 else picked(np.repeat(self._bins, 2))
        signed = SignedBin(bins, picked([0, 1]))
        arguments = {"magnitude_bin": signed, "num_magnitude_bins": self._count, **self._kwargs}
        others = [partial(x, **arguments) for x in self._others]
        return _selected([built_in, *others], picked(self._branches), [data], {})


def _is_built_in(x: Augmentation) -> bool:
    return isinstance(x.op, BuiltIn) and type(x).__call__ is Augmentation.__call__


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


def _selected(
    ops: Sequence[Callable[..., Data]], index: Data, inputs: Sequence[Any], named: Mapping[str, Any]
) -> Data:
    wanted = list(range(len(ops)))
    if isinstance(index, Batch | np.ndarray | int):  # Skip the functions that no sample selects.
        given = np.asarray(index)
        wanted = [i for i in wanted if i in given] or wanted
    results = {i: ops[i](*inputs, **named) for i in wanted}
    branches = [results.get(i, results[wanted[0]]) for i in range(len(ops))]

    def chosen(values: Sequence[Data]) -> Data:
        like = next((x for x in (*values, index) if isinstance(x, NodeWrapper)), None)
        return _calls.call(like, switch, [index, *values], {"name": "select"})

    if branches and all(isinstance(x, tuple) for x in branches):
        return tuple(map(chosen, zip(*branches, strict=True)))
    return chosen(branches)


def select(
    ops: Sequence[Callable[..., Data]], selected_op_idx: PerSample, *op_args: Any, **op_kwargs: Any
) -> Data:
    """Give each sample the result of `ops[selected_op_idx](*op_args, **op_kwargs)`.

    In a graph, each function's operators run only on the samples that select it.

    Args:
        ops: Augmentations, or any functions that apply operators.
        selected_op_idx: The index in `ops` for each sample.
        *op_args: The functions' inputs.
        **op_kwargs: The functions' arguments.

    Examples:
        >>> from ogive.fn.auto_aug.augmentations import identity, invert
        >>> select([identity, invert], 1, np.uint8([[[55]]]))
        array([[[200]]], dtype=uint8)
    """
    if not (isinstance(ops, Sequence) and ops and all(map(callable, ops))):
        raise ArgumentTypeError(f"select: ops must be a list of one or more functions, not {ops!r}")
    return _selected(list(map(converted_if_enabled, ops)), selected_op_idx, op_args, op_kwargs)
