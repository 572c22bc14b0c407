"""Matching a call's (batch, length) mask to the tensors that a model's modules see.

Tensors do not name their axes, so this lists every layout that a tensor's shape allows. A module
keeps its layout, so earlier calls rule some out. If those that remain would count different values,
or none remains, the tensor is refused.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, LayoutError
from ogive.sources.faults import some
from ogive.torch._calls import Call, Calls, side_of

_POSITIONAL = re.compile(r"Embed|Pos(?!t)|Rotary|Ro[Pp][Ee]")
_REMEDY = "leave this module out with select, or give a Meter its mask from a hook of your own"


class _Layout(NamedTuple):
    kind: str
    batch: int | None = None
    sequence: int | None = None


_FLAT, _FLAT_BY_POSITION = _Layout("flat"), _Layout("flat, position by position")
_UNPADDED, _POOLED = _Layout("real tokens only"), _Layout("one row for each sequence")


class _Match(NamedTuple):
    layout: _Layout
    masks: Array
    """Masks that broadcast against the tensor, which is counted once under each of them."""
    once: bool = False
    """Whether a loop over rows or positions would give this shape too, though more than once."""


class Padding:
    """What `watch` leaves out of each tensor, when it is given `where`."""

    def __init__(self, model: Any, modules: Mapping[str, Any], where: Any) -> None:
        self.calls, self._where = Calls(model, where), where
        self._only_encoder = _selects_only_encoder(model, modules, where)
        parameters = (x for x in model.parameters() if not torch.nn.parameter.is_lazy(x))
        self._widths = {length for x in parameters for length in x.shape}
        """The lengths that an axis of features may have."""
        self._sequence_first = any(getattr(x, "batch_first", 1) is False for x in model.modules())
        self._layouts: dict[tuple[str, int], set[_Layout]] = {}
        """The layouts that every call so far allows, by module and number of axes."""

    def masks(
        self, name: str, module: Any, tensor: Any, features: int | None, kept: int | None
    ) -> Array | None:
        """Return masks under each of which to count the tensor, or None to count it all once.

        `features` is the feature axis, if the module's type implies one. `kept` is the axis that
        the user keeps as features, which only decides between several matches.
        """
        call = self.calls.current()
        if call is None or not tensor.ndim:
            return None
        if tensor.is_nested:  # A TransformerEncoder has taken the padding out itself.
            if [len(row) for row in tensor.unbind()] != call.step.sum(1).tolist():
                raise LayoutError(f"its nested tensor has other lengths than the mask; {_REMEDY}")
            return None
        features = None if features is None else features % tensor.ndim
        matches = self._allowed(name, module, tensor, features, call)
        if not self._only_encoder:
            self._check_other_sequences(tuple(tensor.shape), features, matches, call)
        padded = not call.mask.all()
        if not padded and (not matches or any(len(x.masks) == 1 for x in matches)):
            return None
        if kept is not None:
            matches = [x for x in matches if x.layout.sequence != kept % tensor.ndim] or matches
        match = self._chosen(tuple(tensor.shape), matches, call)
        if match.once and name in call.seen:
            raise LayoutError(
                f"it has shape {tuple(tensor.shape)} more than once in a call, so it may be in a "
                f"loop over the rows or positions of the mask; {_REMEDY}"
            )
        if match.once:
            call.seen.add(name)
        return None if len(match.masks) == 1 and match.masks.all() else match.masks

    def third_axis(self, name: str) -> int | None:
        """Return the axis beside the batch and the sequence, if a module is known to have three."""
        layouts = self._layouts.get((name, 3), ())
        others = {axis for x in layouts for axis in {0, 1, 2} - {x.batch, x.sequence}}
        return others.pop() if len(others) == 1 else None

    def _allowed(
        self, name: str, module: Any, tensor: Any, features: int | None, call: Call
    ) -> list[_Match]:
        """Return the matches that this shape and the module's earlier ones all allow."""
        shape = tuple(tensor.shape)
        if features is not None and tensor.ndim > 1:
            self._widths.add(shape[features])
        matches = [
            *_by_axes(shape, features, call, bool(_POSITIONAL.search(type(module).__name__))),
            *self._by_rows(shape, features, call, tensor.is_floating_point()),
        ]
        if (known := self._layouts.get((name, len(shape)))) is not None:
            matches = [match for match in matches if match.layout in known]
        self._layouts[name, len(shape)] = {match.layout for match in matches}
        self._sequence_first |= {match.layout.batch for match in matches} == {1}
        return matches

    def _by_rows(
        self, shape: tuple[int, ...], features: int | None, call: Call, floating: bool
    ) -> Iterator[_Match]:
        """Yield the matches in which the first axis holds all the tokens, or all the sequences."""
        step, column = call.step, (1, -1, *[1] * (len(shape) - 1))
        # Another axis of the sequence's length suggests (batch * heads, length, width).
        if features == 0 or (len(shape) > 2 and step.shape[1] in shape[1:-1]):
            return
        if shape[0] == step.size:
            yield _Match(_FLAT, step.reshape(column))
            if self._sequence_first:
                yield _Match(_FLAT_BY_POSITION, step.T.reshape(column))
        if shape[0] == step.sum():
            yield _Match(_UNPADDED, np.ones(1, bool).reshape(column))
        wide = len(shape) == 2 and floating and shape[1] in self._widths | call.widths
        if shape[0] == len(step) and (len(shape) == 1 or wide):
            yield _Match(_POOLED, np.reshape(step.any(1), column), once=True)

    def _check_other_sequences(
        self, shape: tuple[int, ...], features: int | None, matches: list[_Match], call: Call
    ) -> None:
        batches = {match.layout.batch or 0 for match in matches} or {0}
        lengths = {n for axis, n in enumerate(shape) if axis != features and {axis} != batches}
        for length, argument in call.others.items():
            if length in lengths or shape[0] == length * len(call.mask):
                raise LayoutError(
                    f"shape {shape} may hold the {length} positions of {argument}, which "
                    f"where={self._where!r} does not describe; leave this module out with select, "
                    "pad the two sequences to different lengths, or watch a part that sees only one"
                )

    def _chosen(self, shape: tuple[int, ...], matches: list[_Match], call: Call) -> _Match:
        mask = f"the mask of shape {call.mask.shape} in where={self._where!r}"
        if not matches:
            raise LayoutError(f"cannot match {mask} to shape {shape}; {_REMEDY}")
        first, *rest = (match.masks.sum(0) for match in matches)
        if any((counts != first).any() for counts in rest):
            raise LayoutError(
                f"{mask} fits shape {shape} in more than one way; start with a batch whose size "
                "and padded length differ from each other and from the other axes, or leave this "
                "module out with select"
            )
        return min(matches, key=lambda match: match.once)


def _by_axes(
    shape: tuple[int, ...], features: int | None, call: Call, positional: bool
) -> Iterator[_Match]:
    """Yield the matches in which the sequence has an axis of its own."""
    masks = {x.shape[1]: x for x in (call.mask, call.step)}
    batch = len(call.mask)
    for axis, length in enumerate(shape):
        if axis == features or (mask := masks.get(length)) is None:
            continue
        along = [length if other == axis else 1 for other in range(len(shape))]
        # What all sequences share, such as a position's embedding, counts once for each of them.
        shared = mask.reshape(batch, *along)
        rows = int(axis == 0)
        if rows < len(shape) and rows != features:
            if shape[rows] == batch:
                yield _Match(_Layout("axes", rows, axis), shared.swapaxes(0, 1 + rows))
            elif shape[rows] == 1:
                yield _Match(_Layout("axes", rows, axis), shared, once=True)
        if positional and batch not in shape[:axis] and (len(shape) < 3 or shape[1] != batch):
            yield _Match(_Layout("no batch", None, axis), shared, once=batch > 1)
    # To generate, a language model gives only the last position to its head.
    if shape[:2] == (batch, 1) and len(shape) == 3 and 1 not in masks and call.step[:, -1:].all():
        yield _Match(_Layout("axes", 0, 1), np.ones((1, 1, 1, 1), bool), once=True)


def _selects_only_encoder(model: Any, modules: Mapping[str, Any], where: str) -> bool:
    """Tell whether this is an encoder-decoder model, and refuse any module outside its encoder."""
    for name, whole in model.named_modules():
        paired = getattr(getattr(whole, "config", None), "is_encoder_decoder", False)
        halves = [getattr(whole, half, None) for half in ("encoder", "decoder")]
        if not (paired or isinstance(whole, torch.nn.Transformer)) or None in halves:
            continue
        encoder, decoder = (set(half.modules()) for half in halves)  # type: ignore[union-attr]
        own = encoder - decoder if side_of(where.removeprefix("~")) != "target" else set()
        if others := [repr(key) for key, module in modules.items() if module not in own]:
            path = f"model.{name}".rstrip(".")
            raise ArgumentError(
                f"the model has two sequences, and where={where!r} may not describe the one at "
                f"{some(others)}; watch {path}.encoder and {path}.decoder separately, each with "
                "the name that its own call has for its mask"
            )
        return True
    return False
