"""Transforms that hold other transforms, or the user's own functions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from ogive.compat.torchvision._roles import marked, role_of
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import (
    Transform,
    drawn_index,
    fused,
    is_known,
    is_one_operator,
    probability,
)
from ogive.compat.torchvision.transforms._callables import as_expected_by, on_each_sample
from ogive.compat.torchvision.transforms._color import ColorJitter
from ogive.compat.torchvision.transforms._items import leaves_of, roles_of, transformed, with_leaves
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, named
from ogive.fn import _arguments as read
from ogive.fn import cast
from ogive.fn._conditionals import switch
from ogive.graph.node import Node
from ogive.sources.faults import note

Function = Callable[..., Any]


class _Container(Transform):
    _noted = False

    def _in_turn(self, functions: Iterable[Function], inputs: tuple[Any, ...]) -> Any:
        """Return the result of calling each function on that of the one before it."""
        if not inputs:
            raise ArgumentTypeError(f"{type(self).__name__}: give an image")
        several = len(inputs) > 1
        value = inputs if several else inputs[0]
        is_single = _batched(value) is None
        for ours, group in groupby(functions, is_one_operator if is_single else is_known):
            chain = partial(_chained, members := list(group), several)
            if ours and is_single:
                with named(type(members[0]).__name__):
                    value = transformed(value, partial(fused, members))
            elif ours or is_single:
                value = chain(value)
            else:
                value = self._as_python(chain, members, value)
        return value

    def _as_python(self, function: Function, members: Sequence[Function], value: Any) -> Any:
        if not self._noted:
            self._noted = True
            names = ", ".join(getattr(x, "__name__", type(x).__name__) for x in members)
            note(f"{names}: not one of ogive's transforms, so it runs as Python on each sample")
        return on_each_sample(function, value)

    def _one_of(
        self, branches: Sequence[Sequence[Function]], odds: Sequence[float], inputs: tuple[Any, ...]
    ) -> Any:
        """Give each sample the result of one branch. In a pipeline, it runs only on its samples."""
        name, possible = type(self).__name__, [i for i, weight in enumerate(odds) if weight]
        branches, odds = [branches[i] for i in possible], [odds[i] for i in possible]
        index = drawn_index(name, _batched(inputs), odds) if len(odds) > 1 else 0
        if isinstance(index, int):
            return self._in_turn(branches[index], inputs)
        results = [self._in_turn(branch, inputs) for branch in branches]
        columns = zip(*map(leaves_of, results), strict=True)
        return with_leaves(results[0], (_switched(index, column, name) for column in columns))


def _chained(functions: Sequence[Function], several: bool, value: Any) -> Any:
    for function in functions:
        value = as_expected_by(function, value)
        value = function(*value) if several else function(value)
    return value


def _batched(value: Any) -> Any:
    """Return the first node or batch in a nesting, or None."""
    return next((leaf for leaf in leaves_of(value) if isinstance(leaf, Node | Batch)), None)


def _switched(index: Any, branches: Sequence[Any], name: str) -> Any:
    """Choose among the versions of one value, and keep its role."""
    if all(branch is branches[0] for branch in branches):
        return branches[0]
    roles = [role_of(x) if isinstance(x, Node | Batch) else None for x in branches]
    result, role = switch(index, *branches, name=name), next(filter(None, roles), None)
    if role and role.kind == "boxes":
        canvases = [cast(each.canvas, dtype="int64") for each in roles if each]
        role = role._replace(canvas=switch(index, *canvases, name=name))
    return marked(result, role) if role else result


def _functions(name: str, transforms: Any) -> list[Function]:
    if not isinstance(transforms, Iterable) or not all(map(callable, found := list(transforms))):
        raise ArgumentTypeError(f"{name}: transforms must be a list of callables, not {transforms}")
    return found


class Compose(_Container):
    """Apply several transforms in turn.

    Args:
        transforms: The transforms. In a pipeline, any other callable runs as Python on each sample,
            and gets a PIL image or a tensor as it would in torchvision.

    Examples:
        >>> from ogive.compat.torchvision.transforms import CenterCrop, Resize, ToTensor
        >>> validate = Compose([Resize(256), CenterCrop(224), ToTensor()])
        >>> tuple(validate(torch.zeros(3, 375, 500)).shape)
        (3, 224, 224)
    """

    def __init__(self, transforms: Sequence[Function]) -> None:
        super().__init__()
        self.transforms = _functions("Compose", transforms)

    def forward(self, *inputs: Any) -> Any:
        """Return the inputs transformed, in the same nesting."""
        return self._in_turn(self.transforms, inputs)


class RandomApply(_Container):
    """Apply several transforms in turn, or at random none of them.

    Args:
        transforms: As for `Compose`. In a pipeline they run only on the samples that draw them.
        p: The probability that they are applied.

    Examples:
        >>> RandomApply([torch.neg], p=1)(torch.ones(1, 1, 2))
        tensor([[[-1., -1.]]])
    """

    def __init__(self, transforms: Sequence[Function], p: float = 0.5) -> None:
        super().__init__()
        with named("RandomApply"):
            self.p = probability("p", p)
        self.transforms = _functions("RandomApply", transforms)

    def forward(self, *inputs: Any) -> Any:
        """Return the inputs, transformed or not, in the same nesting."""
        only = self.transforms[0] if len(self.transforms) == 1 else None
        # A branch would end the fused pass, and a jitter can skip samples within it.
        if type(only) is ColorJitter and self.p and _batched(inputs) is not None:
            return only._sometimes(self.p)(*inputs)
        return self._one_of([[], self.transforms], [1 - self.p, self.p], inputs)


class RandomChoice(_Container):
    """Apply one of several transforms, at random.

    Args:
        transforms: As for `Compose`. In a pipeline each runs only on the samples that draw it.
        p: The odds of each, which need not sum to 1. By default they are equal.

    Examples:
        >>> RandomChoice([torch.neg, torch.abs], p=[1, 0])(torch.ones(1, 1, 2))
        tensor([[[-1., -1.]]])
    """

    def __init__(self, transforms: Sequence[Function], p: Sequence[float] | None = None) -> None:
        super().__init__()
        self.transforms = _functions("RandomChoice", transforms)
        with named("RandomChoice"):
            if not (count := len(self.transforms)):
                raise ArgumentError("give at least one transform")
            odds = read.rows("p", [1] * count if p is None else p, [count])[0]
            if odds.min() < 0 or not odds.any():
                raise ArgumentError(f"p must be at least 0, and not all 0; not {p}")
        self.p = (odds / odds.sum()).tolist()

    def forward(self, *inputs: Any) -> Any:
        """Return the inputs transformed, in the same nesting."""
        return self._one_of([[each] for each in self.transforms], self.p, inputs)


class Lambda(_Container):
    """Apply a function to each input. In a pipeline it runs as Python on each sample, with a note.

    Args:
        lambd: Takes one value, such as a PIL image or a tensor, and returns one.
        *types: The types that it is applied to, by default all.

    Examples:
        >>> Lambda(lambda x: x * 2 - 1)(torch.zeros(1, 1, 2))
        tensor([[[-1., -1.]]])
    """

    def __init__(self, lambd: Callable[[Any], Any], *types: type) -> None:
        super().__init__()
        if not callable(lambd):
            raise ArgumentTypeError(f"Lambda: lambd must be callable, not {lambd!r}")
        self.lambd, self.types = lambd, types or (object,)

    def forward(self, *inputs: Any) -> Any:
        """Return the inputs transformed, in the same nesting."""
        value = inputs[0] if len(inputs) == 1 else inputs
        if _batched(value) is None:
            return self._on_leaves(value)
        return self._as_python(self._on_leaves, [self.lambd], value)

    def _on_leaves(self, value: Any) -> Any:
        leaves = list(leaves_of(value))
        roles = roles_of(leaves)
        for i, leaf in enumerate(leaves):
            # As in torchvision, a plain tensor beside an image is taken for a label.
            is_label = type(leaf) is torch.Tensor and roles and i not in roles
            if isinstance(leaf, self.types) and not is_label:
                leaves[i] = self.lambd(leaf)
        return with_leaves(value, iter(leaves))
