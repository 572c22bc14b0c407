"""How this package calls operators, and the small operators that make its per-sample choices."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatch
from typing import Any

import numpy as np

from ogive.core import hashing
from ogive.core.arithmetic import Arithmetic
from ogive.core.dtypes import Array
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._elementwise import cast
from ogive.fn._joining import stack
from ogive.graph import small
from ogive.graph.node import operator
from ogive.graph.run import Run, current, refuse, running


@contextmanager
def checking(name: str) -> Iterator[None]:
    """Within this block, errors name the call `name`."""
    with running(Run(np.zeros(0, np.int64), operator=name)):
        yield


@singledispatch
def call(
    like: Any,
    function: Callable[..., Any],
    inputs: Sequence[Any],
    arguments: Mapping[str, Any],
    on_host: bool = False,
) -> Any:
    """Call an operator on values of the same kind as `like`.

    The DALI layer registers its own kind of node, so that users' augmentations are given what the
    rest of their program works with. `on_host` says that the result is an argument, not data.
    """
    return function(*inputs, **arguments)


@singledispatch
def plain(value: Any) -> Any:
    """Return a constant argument as `ogive.fn` spells it. The DALI layer registers its types."""
    return value


def joined_shape(like: Any, shape: Any) -> Any:
    """Return the argument `shape` as one value, since its height and width may be two."""
    if isinstance(shape, list | tuple) and any(isinstance(x, Arithmetic) for x in shape):
        sides = [call(like, cast, [x], {"dtype": "float64"}, True) for x in shape]
        return call(like, stack, sides, {}, True)
    return shape


@operator("auto_aug", outputs=lambda arguments: arguments["rounds"], data=0, unread=0)
def drawn(
    like: Data, /, *, choose: Callable[[Array], Array], draws: int, rounds: int, seed: int | None
) -> Data:
    """Return each sample's choice for each round.

    `choose` turns a row of `draws` uniform numbers into a row of `rounds` choices.
    """
    choices = choose(hashing.uniform(current().keys(seed), draws)).astype(np.int32)
    return [small.holding(column) for column in np.ascontiguousarray(choices.T)]


@operator("auto_aug", data=0)
def picked(choices: Data, /, *, table: Array) -> Data:
    """Return the row of `table` for each sample's choice. The table repeats if it is too short."""
    return small.holding(table[read.each("choices", choices) % len(table)])


@operator("auto_aug", data=0, unread=0)
def parameter(
    like: Data, /, *, table: Array, magnitude_bin: PerSample, random_sign: PerSample
) -> Data:
    """Return each sample's row of `table`, which has a positive and a negative row for each bin."""
    bins = _below("magnitude_bin", magnitude_bin, len(table) // 2)
    rows = 2 * bins + _below("random_sign", random_sign, 2)
    return small.holding(table[np.broadcast_to(rows, current().size)])


def _below(name: str, value: Any, count: int) -> Array:
    values = read.each(name, value)
    refuse(
        (values < 0) | (values >= count) | (values % 1 != 0),
        lambda i: f"{name} must be a whole number from 0 to {count - 1}, not {values[i]}",
    )
    return values.astype(np.int64)
