"""Finding the padding mask of the model's call that is running on this thread."""

import inspect
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, ArgumentTypeError, LayoutError, OgiveError
from ogive.measure.api import untraced
from ogive.sources.faults import note, some

_CACHE = re.compile(r"past|cache|(^|_)kv|^mems$")
_SOURCE = re.compile(r"(src|source|enc|encoder|memory|context)(_|$)")
_TARGET = re.compile(r"(tgt|trg|dec|decoder)(_|$)")
# The masks that this does not match describe the same tokens as the padding mask, or no tokens.
_PADDING_MASK = re.compile(r"(?!.*(loss|label|special|global|head|causal|mlm|masked)).*mask")


@dataclass
class Call:
    """The padding of one call of the model. Masks are (batch, length), and true for real tokens."""

    mask: Array
    step: Array
    """The columns of `mask` for the tokens that are given. A KV cache holds the earlier ones."""
    others: dict[int, str]
    """The lengths of sequences that the mask does not describe, with the argument of each."""
    widths: set[int]
    """The numbers of features of the inputs."""
    seen: set[str] = field(default_factory=set)
    """The modules that have had a tensor which is taken to stand for the whole batch."""


class Calls:
    """The calls of a model that are running, and the mask that each was given as `where`."""

    def __init__(self, model: Any, where: object) -> None:
        if not isinstance(where, str):
            raise ArgumentTypeError(
                "where must name the argument of the model's call that holds the mask, as in "
                f'where="attention_mask", not be a {type(where).__name__}'
            )
        self._name, self._inverted = where.removeprefix("~"), where.startswith("~")
        self._models = list(_unwrapped(model))
        parameters = inspect.signature(self._models[-1].forward).parameters.values()
        self._named = [
            x.name for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)
        ]
        self._positional = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        if self._name not in self._named and all(x.kind != x.VAR_KEYWORD for x in parameters):
            raise ArgumentError(
                f"where={where!r} is not an argument of {type(model).__name__}.forward; "
                f"choose among {some(self._named, 8) or 'none, or give forward one'}"
            )
        if where.endswith("key_padding_mask") and not self._inverted:
            raise ArgumentError(
                f"where={where!r} would keep only the padding, which torch marks with True; "
                f"pass where='~{where}'"
            )
        self._local = threading.local()
        self._noted = False

    @contextmanager
    def followed(self) -> Iterator[None]:
        """Follow the model's calls. Enter this after adding the hooks that ask for `current`."""
        self._local = threading.local()

        # Hooks are plain functions, so that a deep copy of the model does not copy this object.
        def begin(_: Any, args: Any, kwargs: Any) -> None:
            untraced(Calls._begin)(self, args, kwargs)

        def end(*_: Any) -> None:
            untraced(Calls._end)(self)

        with ExitStack() as hooks:
            for model in self._models:
                hooks.enter_context(
                    model.register_forward_pre_hook(begin, prepend=True, with_kwargs=True)
                )
                hooks.enter_context(model.register_forward_hook(end, always_call=True))
            yield

    def current(self) -> Call | None:
        """Return the innermost call on this thread, or None if it was given no mask."""
        if not self._running:
            raise LayoutError(
                f"it ran outside a call of the model on this thread, so its {self._name} is "
                "unknown; call the model itself and not its forward or a part of it, watch the "
                "part that is called, or turn off gradient checkpointing"
            )
        return self._running[-1]

    @property
    def _running(self) -> list[Call | None]:
        running: list[Call | None] = vars(self._local).setdefault("running", [])
        return running

    def _begin(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
        self._running.append(None)  # torch runs `_end` even if this raises.
        given = dict(zip(self._positional, args, strict=False)) | dict(kwargs)
        given = {name: given[name] for name in self._named if name in given} | given
        try:
            self._running[-1] = self._call(given.pop(self._name, None), given)
        except OgiveError as error:
            error._call = "watch: "
            raise

    def _end(self) -> None:
        del self._running[-1:]

    def _call(self, value: Any, others: Mapping[str, Any]) -> Call | None:
        if value is not None:
            mask = self._mask(value)
            tensors = {k: x for k, x in others.items() if torch.is_tensor(x) and not x.is_nested}
            tensors = {name: x for name, x in tensors.items() if x.ndim > 1}
            sequences = self._other_sequences(value, len(mask), tensors)
            own = [x for name, x in tensors.items() if name not in sequences.values()]
            widths = {x.shape[-1] for x in own if x.ndim > 2}
            return Call(mask, self._step(mask, own, others), sequences, widths)
        if any(call and not call.mask.all() for call in self._running):
            raise ArgumentError(
                f"the model called itself without the {self._name} of a padded batch; pass it on"
            )
        if not self._noted:
            self._noted = True
            note(f"watch: the model was called without {self._name}, so all its tokens count")
        return None

    def _mask(self, value: Any) -> Array:
        """Return a copy of the mask on the host, as a (batch, length) array of bools."""
        remedy = "pass the model a (batch, length) tensor, and generate without a static cache"
        if not isinstance(value, torch.Tensor | np.ndarray):
            raise ArgumentTypeError(f"{self._name} is a {type(value).__name__}; {remedy}")
        mask = torch.atleast_2d(torch.as_tensor(value)).detach()
        lengths = [length for length in mask.shape[1:] if length != 1] or [1]
        if len(lengths) > 1:
            raise LayoutError(f"{self._name} has shape {tuple(mask.shape)}; {remedy}")
        values: Array = mask.cpu().double().numpy().reshape(len(mask), *lengths)
        if self._inverted:
            return ~values.astype(bool)
        # An additive mask is 0 for real tokens, and very negative for the padding.
        odd = values < 0
        if mask.is_floating_point():
            odd = (values != 0) & (values != 1) | ~values.any()
        if odd.any():
            raise ArgumentError(
                f"{self._name} holds {values[odd][0]:g}, but should be 1 for real tokens and 0 for "
                f"padding; if it is 0 for real tokens, pass where='~{self._name}'"
            )
        return values.astype(bool)

    def _other_sequences(self, mask: Any, batch: int, tensors: Mapping[str, Any]) -> dict[int, str]:
        """Find the arguments of a second sequence, such as a decoder's view of its encoder."""
        own = side_of(self._name) or side_of(next(iter(tensors), ""))
        found = {}
        for name, tensor in tensors.items():
            if tensor.ndim == 2 and _PADDING_MASK.match(name) and len(tensor) == batch:
                other = not torch.equal(tensor.cpu() != 0, torch.as_tensor(mask).cpu() != 0)
            else:
                other = side_of(name) not in (None, own) and "mask" not in name
            if other and batch in tensor.shape[:2]:
                found[tensor.shape[len(tensor) == batch]] = name
        return found

    def _step(self, mask: Array, tensors: list[Any], given: Mapping[str, Any]) -> Array:
        """Return the columns of the mask for the call's input, which is its first tensor."""
        caches = [
            x for k, x in given.items() if _CACHE.search(k) and not isinstance(x, bool | None)
        ]
        length = next((x.shape[1] for x in tensors if len(x) == len(mask)), mask.shape[1])
        if not caches or length >= mask.shape[1]:
            return mask
        if torch.is_tensor(given.get("cache_position")):
            start = int(given["cache_position"].min())
        elif known := [x for x in caches if hasattr(x, "get_seq_length")]:
            start = int(known[0].get_seq_length())
        else:  # A mask that ends in nothing but padding may be as long as a preallocated cache.
            start = mask.shape[1] - length if mask[:, -1].any() else mask.shape[1]
        if start + length > mask.shape[1]:
            raise LayoutError(
                f"cannot tell which of the {mask.shape[1]} columns of {self._name} belong to the "
                f"{length} new tokens; pass a mask that ends with those"
            )
        return mask[:, start : start + length]


def side_of(name: str) -> str | None:
    """Tell whether an argument is named as part of a "source" or of a "target" sequence."""
    return "source" if _SOURCE.match(name) else "target" if _TARGET.match(name) else None


def _unwrapped(model: Any) -> Iterator[Any]:
    """Yield the model, and each one inside torch's wrappers, which pass on their arguments."""
    yield model
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        yield from _unwrapped(model.module)
    elif "_orig_mod" in model._modules:  # It came from torch.compile.
        yield from _unwrapped(model._orig_mod)
