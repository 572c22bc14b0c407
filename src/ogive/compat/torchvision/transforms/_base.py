"""`Transform`, which turns a few methods on lazy batches into one operator."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from ogive.compat.torchvision._roles import Role
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._items import Item, transformed
from ogive.core import hashing
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, LayoutError, named
from ogive.fn import _arguments as read
from ogive.fn._conditionals import switch
from ogive.fn._operands import operand
from ogive.graph import small, views
from ogive.graph.eager import gpu_among
from ogive.graph.lazy import Lazy
from ogive.graph.node import Call, Node, Operator, operator
from ogive.graph.run import Run, current, refuse, running

Step = Callable[[list[Item]], list[Item]]
_HOOKS = ("get_params", "make_params", "transform", "_get_params", "_transform")
"""The methods through which a subclass changes one of torchvision's transforms."""


class Transform(torch.nn.Module):  # type: ignore[misc]
    """The base of the transforms.

    A transform takes a pipeline's outputs, batches, PIL images, arrays or tensors, alone or in any
    nesting of tuples, lists and dicts. Images, masks and boxes that are given together share their
    random draws, and everything else passes through.
    """

    _random: ClassVar[bool] = False
    """Whether `_parameters_for` needs random keys."""
    _kinds: ClassVar[tuple[str, ...]] = ("image", "palette")
    """The kinds of item that it changes."""
    _needs_one_size: ClassVar[bool] = False
    """Whether items that are given together must be equally large."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A subclass with its own `forward` may call methods of these names itself.
        hooks = [name for name in _HOOKS if name in vars(cls)]
        if hooks and not _overrides_the_call(cls):
            raise ArgumentTypeError(
                f"{cls.__name__}: ogive's transforms never call {hooks[0]}; override forward"
            )

    def forward(self, *inputs: Any) -> Any:
        """Return the inputs transformed, in the same nesting."""
        with named(type(self).__name__):
            if not inputs:
                raise ArgumentTypeError("give an image")
            return transformed(inputs if len(inputs) > 1 else inputs[0], self._forward)

    def _forward(self, items: list[Item]) -> list[Item]:
        """Transform items, whose data are nodes or batches. By default this is one operator."""
        places = [i for i, item in enumerate(items) if self._changes(item)]
        if not places:
            return items
        roles = tuple(items[i].role._replace(canvas=None) for i in places)
        inputs = [x for i in places for x in _values_of(items[i])]
        seed = {"seed": seed_for(inputs[0])} if self._random else {}
        name, lower = type(self).__name__, _drawing if self._random else _fixed
        arguments = {"transform": self, "roles": roles, **seed}
        if isinstance(inputs[0], Lazy):  # It is one of several that `fused` runs.
            results = Operator(name, lower).apply(current(), inputs, arguments)
        else:
            results = _operator(name, lower, len(inputs))(*inputs, **arguments)
        remaining = iter(results if len(inputs) > 1 or type(results) is list else [results])
        items = list(items)
        for i in places:
            items[i] = self._retyped(_with_values(items[i], remaining))
        return items

    def _retyped(self, item: Item) -> Item:
        """Return a transformed item, with the type that it is to be given back as."""
        return item

    def _changes(self, item: Item) -> bool:
        return item.role.kind in self._kinds

    def _parameters_for(self, sizes: Array, keys: Array) -> Any:
        """Return what all items share, given each sample's (height, width) and random key."""
        return None

    def _image(self, x: Lazy, parameters: Any) -> Lazy:
        """Transform images. The layout is HWC for PIL images, and CHW or FCHW for tensors."""
        raise NotImplementedError

    def _palette(self, x: Lazy, parameters: Any) -> Lazy:
        return self._image(x, parameters)

    def _mask(self, x: Lazy, parameters: Any) -> Lazy:
        raise NotImplementedError

    def _boxes(self, x: Lazy, canvas: Array, role: Role, parameters: Any) -> list[Lazy]:
        """Return the boxes, and the size of their new canvas."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        """Return the constructor's arguments, for `repr`."""
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        return ", ".join(f"{name}={vars(self)[name]}" for name in names if name in vars(self))


def is_known(transform: Any) -> bool:
    """Whether a callable is one of these transforms, and no subclass has changed what it does."""
    return isinstance(transform, Transform) and not _overrides_the_call(type(transform))


def _overrides_the_call(kind: type) -> bool:
    return not all(
        getattr(kind, name).__module__.startswith(("ogive.", "torch."))
        for name in ("forward", "__call__")
    )


def is_one_operator(transform: Any) -> bool:
    """Whether a callable is a transform that `fused` can run."""
    kind = type(transform)
    plain = is_known(transform) and kind.forward is Transform.forward
    return plain and kind._forward is Transform._forward


def fused(transforms: Sequence[Any], items: list[Item]) -> list[Item]:
    """Apply transforms to single images at once, and compute only the last one's results."""
    run = Run(np.arange(1))
    with running(run):
        changed = given = [item._replace(data=Lazy.of(item.data)) for item in items]
        run.place = gpu_among(item.data for item in given)
        for transform in transforms:
            changed = transform._forward(changed)
        return [
            item if after is before else _with_values(after, map(_computed, _values_of(after)))
            for item, before, after in zip(items, given, changed, strict=True)
        ]


def _computed(x: Lazy) -> Batch:
    return x.output(current().place)


def seed_for(data: Any) -> int | None:
    """Return None in a pipeline, which has its own seed, and else a draw of torch's generator."""
    return None if isinstance(data, Node) else int(torch.randint(1 << 62, (), device="cpu"))


def probability(name: str, value: Any) -> float:
    if not 0 <= (number := read.number(name, value)) <= 1:
        raise ArgumentError(f"{name} must be from 0 to 1, not {value}")
    return number


def pixels(data: Any, default: str = "HWC") -> Lazy:
    """Return an operator's input with the layout HWC, CHW or FCHW."""
    x = operand(data)
    layout = x.layout or {2: "HW", 3: default, 4: "FCHW"}.get(x.ndim, "")
    if layout == "HW":
        return views.with_axes(x, [0, 1, None] if default == "HWC" else [None, 0, 1], default)
    if layout not in ("HWC", "CHW", "FCHW"):
        found = f"layout {layout!r}" if layout else f"{x.ndim} axes"
        raise LayoutError(f"an image must be HW, HWC, CHW or FCHW, but this has {found}")
    return x if x.layout else x._replace(layout=layout)


def sizes_in(x: Lazy) -> Array:
    """Return the (height, width) of each sample."""
    first = x.layout.index("H")
    return x.shapes[:, first : first + 2]


def _values_of(item: Item) -> list[Any]:
    """Return the operator's inputs for an item. Boxes bring the size of their canvas."""
    return [item.data, item.role.canvas] if item.role.kind == "boxes" else [item.data]


def _with_values(item: Item, values: Any) -> Item:
    item = item._replace(data=next(values))
    if item.role.kind == "boxes":
        return item._replace(role=item.role._replace(canvas=next(values)))
    return item


@cache
def _operator(name: str, lower: Callable[..., Any], outputs: int) -> Callable[..., Any]:
    return operator(name, outputs=lambda _: outputs)(lower)


def _fixed(*inputs: Any, transform: Transform, roles: Sequence[Role]) -> list[Lazy]:
    return _applied(inputs, transform, roles, np.zeros(0, np.uint64))


def _drawing(*inputs: Any, transform: Transform, roles: Sequence[Role], seed: Any) -> list[Lazy]:
    """Like `_fixed`. An operator gets a random stream only if it takes a `seed`."""
    return _applied(inputs, transform, roles, current().keys(seed))


def _applied(
    inputs: Sequence[Any], transform: Transform, roles: Sequence[Role], keys: Array
) -> list[Lazy]:
    remaining, values, sizes = iter(inputs), [], []
    for role in roles:
        if role.kind == "boxes":
            values.append(operand(next(remaining), on_host=True))
            sizes.append(_canvas(next(remaining)))
        else:
            values.append(operand(next(remaining)))
            sizes.append(sizes_in(_pixels_of(values[-1], role)))
    if transform._needs_one_size:
        for other in sizes[1:]:
            _check_same(sizes[0], other)
    parameters, results = transform._parameters_for(sizes[0], keys), []
    for x, role, size in zip(values, roles, sizes, strict=True):
        if role.kind == "boxes":
            results += transform._boxes(x, size, role, parameters)
            continue
        result = getattr(transform, f"_{role.kind}")(_pixels_of(x, role), parameters)
        if x.ndim == 2 and role.kind == "mask":
            result = views.with_axes(result, [1, 2], "HW")
        results.append(result)
    return results


def _pixels_of(x: Lazy, role: Role) -> Lazy:
    return pixels(x, "CHW" if role.kind == "mask" else "HWC")


def _canvas(value: Any) -> Array:
    sizes = read.rows("canvas_size", value, [2])
    refuse(
        (sizes < 1) | (sizes > 1 << 31) | (sizes % 1 != 0),
        lambda i: f"canvas_size must be a height and a width in pixels, not {read.shown(sizes[i])}",
    )
    return np.broadcast_to(sizes.astype(np.int64), (current().size, 2))


def _check_same(first: Array, other: Array) -> None:
    refuse(
        first != other,
        lambda i: (
            f"the inputs have the sizes {read.shown(first[i])} and {read.shown(other[i])}; an "
            "image, its mask and the canvas of its boxes must have one size"
        ),
    )


def branched(
    name: str, items: list[Item], weights: Sequence[float], steps: Sequence[Step]
) -> list[Item]:
    """Give each sample the result of one of `steps`, which is drawn with the odds `weights`.

    In a pipeline, a step runs only on the samples that take it.
    """
    if isinstance(index := drawn_index(name, items[0].data, weights), int):
        return steps[index](items)
    results = []
    for item, *branches in zip(items, *(step(items) for step in steps), strict=True):
        if all(branch is item for branch in branches):
            results.append(item)
            continue
        columns = zip(*map(_values_of, branches), strict=True)
        results.append(_with_values(item, (switch(index, *x, name=name) for x in columns)))
    return results


def sometimes(name: str, items: list[Item], p: float, step: Step) -> list[Item]:
    """Apply `step` to each sample with the probability `p`."""
    if p in (0, 1):
        return step(items) if p else items
    return branched(name, items, [1 - p, p], [lambda same: same, step])


def drawn_index(name: str, like: Any, weights: Sequence[float]) -> Any:
    """Draw an index with the odds `weights` for each sample of a node or batch, or else once.

    The result is an int if all samples are known to have the same.
    """
    bounds = tuple(np.cumsum(weights)[:-1] / sum(weights))
    if isinstance(like, Node):
        # The index has no input, since reading the image would keep it from being fused.
        return Call(Operator(name, _drawn_index, draws=True), (), {"bounds": bounds}).output()
    numbers = np.arange(len(like) if isinstance(like, Batch) else 1)
    picks = _picks(hashing.keys_of((seed_for(like) or 0,), numbers), bounds)
    return Batch(picks) if len(set(picks.tolist())) > 1 else int(picks.max(initial=0))


def _picks(keys: Array, bounds: Sequence[float]) -> Array:
    return np.searchsorted(bounds, hashing.uniform(keys, 1)[:, 0], side="right")


def _drawn_index(bounds: Sequence[float]) -> Lazy:
    return small.holding(_picks(current().keys(None), bounds))
