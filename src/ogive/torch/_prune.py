"""`prune`: magnitude pruning of a torch model, in place."""

import math
import reprlib
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ogive.core import dtypes
from ogive.core.adopt import is_array, is_tensor
from ogive.core.boxes import Box, boxes
from ogive.core.devices import on_gpu, reachable
from ogive.core.errors import ArgumentError, ArgumentTypeError, OgiveError
from ogive.core.pool import each
from ogive.measure.pruning import cuts, omitted, patterns, rule
from ogive.measure.pruning.choice import Patterns, choose
from ogive.measure.pruning.patterns import Pattern
from ogive.measure.pruning.weight import PIECE_BYTES, Weight
from ogive.sources.selection import Globs, as_globs
from ogive.torch._features import input_axis_of

_DEVICE_PIECE = 1 << 24


def prune(
    model_or_dict: Any,
    amount: float | None = None,
    *,
    pattern: str | None = None,
    input_axis: int | Mapping[str, int] | None = None,
    select: Globs = None,
    include: Globs = None,
    exclude: Globs = None,
) -> dict[str, Any]:
    """Zero, in place, the weights of smallest magnitude: a share of all, or some in every group.

    Among equal magnitudes, those that come first in name and index order are zeroed. If the call
    raises an error, nothing has been changed. Weights that the default selection leaves out because
    of their names, such as those of fused experts, are listed in a logged note.

    Args:
        model_or_dict: A `torch.nn.Module`, or a dict of tensors such as its `state_dict()`.
        amount: The fraction to remove, from 0 to 1: `round(amount * n)` of all `n` weights. Those
            that are already zero count towards it.
        pattern: In place of `amount`, `"N:M"` keeps the N largest of each M neighbours along a
            tensor's input axis. A tensor whose input axis is not a multiple of M is left whole,
            with a note.
        input_axis: That axis, for all tensors or in a dict by glob pattern. By default it follows
            from each module's type, or else from the shapes of the weight and its bias.
        select: Glob patterns for the names of the tensors to prune. The default is the
            floating-point tensors named `*weight` with two or more axes, except embeddings and
            tensors tied to them.
        include: Glob patterns for further tensors to prune.
        exclude: Glob patterns for tensors to leave unchanged.

    Returns:
        A boolean mask for each pruned tensor, by name and on the tensor's device. It is True where
        a weight is kept, as `torch.nn.utils.prune.custom_from_mask` expects. Tied tensors share one
        mask, under the first of their names.
    """
    try:
        goal = patterns.checked_goal(amount, pattern, input_axis)
        globs = Patterns(
            as_globs("select", select), as_globs("include", include), as_globs("exclude", exclude)
        )
        tensors, embeddings = _named(model_or_dict)
        weights = _weights(tensors)
        choice = choose(weights, globs, embeddings)
        chosen, axes = choice.chosen, list[int]()
        if isinstance(goal, Pattern):
            known = _input_axes(model_or_dict, tensors, weights)
            chosen, axes = patterns.fitted(chosen, weights, goal, known)
        masks, removed = _prune(chosen, goal, axes)
        omitted.remark(choice.omitted, weights, removed, lambda globs: f"include={globs}")
        return masks
    except OgiveError as error:
        error._call = "prune: "
        raise


@dataclass(eq=False)
class _Tensor(Weight):
    tensor: Any

    @property
    def on_host(self) -> bool:
        return bool(self.tensor.is_cpu) and not on_gpu(self.tensor)

    @cached_property
    def integers(self) -> Any:
        """An integer view of the tensor with at least one axis. On the host it is a NumPy array."""
        torch = sys.modules["torch"]
        kind = getattr(torch, f"int{8 * self.tensor.itemsize}")
        view = torch.atleast_1d(self.tensor.detach()).view(kind)
        return view.numpy() if self.on_host else view

    @property
    def piece_size(self) -> int:
        return int(PIECE_BYTES // self.tensor.itemsize) if self.on_host else _DEVICE_PIECE

    def pieces(self) -> list[Box]:
        return list(boxes(self.integers.shape, self.piece_size))

    def grouped_pieces(self, axis: int, length: int) -> list[Box]:
        limit = max(self.piece_size // (length * math.prod(self.shape[axis + 1 :])), 1)
        return [
            (*outer, slice(groups.start * length, groups.stop * length))
            for *outer, groups in boxes((*self.shape[:axis], self.shape[axis] // length), limit)
        ]

    def bits(self, piece: Box) -> AbstractContextManager[Any]:
        view = self.integers[piece]
        # `ravel` makes it contiguous in NumPy and torch, by a copy if needed.
        return nullcontext(view.ravel())

    def equals(self, other: Self) -> bool:
        torch = sys.modules["torch"]
        if not (_has_memory(self.tensor) and _has_memory(other.tensor)):
            return False
        a, b = torch.as_tensor(self.integers), torch.as_tensor(other.integers)
        # Most tensors differ in the first corner, which saves a full copy between devices.
        corner = (slice(8),) * a.ndim
        return all(torch.equal(a[box], b[box].to(a.device)) for box in (corner, ...))

    def new_mask(self) -> Any:
        torch = sys.modules["torch"]
        if self.on_host:  # NumPy asks for huge pages, which are far quicker to fill.
            return torch.from_numpy(np.empty(self.shape, bool))
        return torch.empty(self.shape, dtype=torch.bool, device=self.tensor.device)

    def cut(self, piece: Box, cut: cuts.Cut | cuts.GroupCut, mask: Any) -> None:
        view = self.integers[piece]
        dense = view.flags.c_contiguous if self.on_host else view.is_contiguous()
        mask = (mask.numpy() if self.on_host else mask).reshape(self.integers.shape)
        with self.bits(piece) as bits:
            cuts.remove(bits, cut, mask[piece].ravel())
            if not dense:
                view[...] = bits.reshape(view.shape)


def _prune(
    groups: list[list[_Tensor]], goal: float | Pattern, axes: list[int]
) -> tuple[dict[str, Any], int]:
    """Return the masks, and the number of weights that were removed."""
    torch = sys.modules["torch"]
    _check_writable([weight for group in groups for weight in group])
    weights = [group[0] for group in groups]
    # GPU work must be queued on the caller's stream, so it stays on the caller's thread.
    threads = torch.get_num_threads() if all(x.on_host for x in weights) else 1
    if isinstance(goal, Pattern):
        losses = patterns.losses(weights, axes, goal, threads, on_copies=False)
    else:
        _, losses = rule.losses(weights, goal, _pooled, threads, False)
    masks = {weight.name: weight.new_mask() for weight in weights}
    jobs = [
        (weight, piece, cut, masks[weight.name])
        for weight, loss in zip(weights, losses, strict=True)
        for piece, cut in loss.by_piece(weight)
    ]
    # Tensors that were created in inference mode can be modified only in that mode.
    with torch.inference_mode():
        each(lambda job: _Tensor.cut(*job), jobs, threads)
        for first, *copies in groups:
            for copy in copies:
                copy.tensor.copy_(first.tensor)
    # Make autograd reject a backward pass through a graph that saved the old values.
    torch.autograd.graph.increment_version([weight.tensor for weight in weights])
    return masks, sum(loss.removed for loss in losses)


def _input_axes(
    model: Any, tensors: Mapping[str, Any], weights: Sequence[_Tensor]
) -> dict[str, int | None]:
    """Return the input axes that the modules' types imply, or None where tied modules disagree."""
    if isinstance(model, Mapping):
        return {}
    modules = dict(model.named_modules(remove_duplicate=False))
    known: dict[str, int | None] = {}
    for weight in (x for x in weights if len(x.shape) > 1 and _has_memory(x.tensor)):
        strides = set()  # Tied tensors may be transposes of each other, so compare in memory.
        for name in weight.names:
            path, _, parameter = name.rpartition(".")
            axis = input_axis_of(modules.get(path), parameter)
            if axis is not None and axis < tensors[name].ndim:
                strides.add(tensors[name].stride(axis))
                if tensors[name].stride() == weight.tensor.stride():
                    known[weight.name] = axis
        if len(strides) > 1:
            known[weight.name] = None
    return known


def _pooled(weights: Sequence[_Tensor]) -> dict[str, Any]:
    return {weight.name: reachable(weight.tensor.detach()) for weight in weights}


def _named(model: Any) -> tuple[dict[str, Any], set[str]]:
    """Return the tensors by name, and the names of those that are known to be embeddings."""
    torch = sys.modules.get("torch")
    if isinstance(model, Mapping):
        for name, value in model.items():
            if not isinstance(name, str):
                raise ArgumentTypeError(f"the dict's keys must be names, not {name!r}")
            if is_array(value) and not is_tensor(value):
                raise ArgumentTypeError(f"{name} is not a tensor; pass torch.as_tensor of it")
        if not (tensors := {name: x for name, x in model.items() if is_tensor(x)}):
            raise ArgumentError(
                f"the dict holds no tensors, only {reprlib.repr(list(model))}; pass the state dict"
            )
        return tensors, set()
    if torch is None or not isinstance(model, torch.nn.Module):
        raise ArgumentTypeError(
            f"expected a torch.nn.Module or a dict of tensors, not {reprlib.repr(model)}; "
            "the command `ogive prune` takes files"
        )
    saved = model.state_dict(keep_vars=True)  # Hooks may return copies, so only the names are used.
    tensors = {name: x for name, x in model.named_buffers(remove_duplicate=False) if name in saved}
    tensors.update(model.named_parameters(remove_duplicate=False))
    embeddings = {
        f"{name}.weight".lstrip(".")
        for name, module in model.named_modules(remove_duplicate=False)
        if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag)
    }
    return tensors, embeddings


def _weights(tensors: Mapping[str, Any]) -> list[_Tensor]:
    """Return each distinct tensor once, with the names of all tensors that share its memory."""
    torch = sys.modules.get("torch")
    found: dict[object, _Tensor] = {}
    for name, tensor in sorted(tensors.items()):
        if torch and torch.nn.parameter.is_lazy(tensor):
            raise ArgumentError(f"{name} is not initialised; run the model once first")
        key = (_place(tensor), tensor.dtype) if _has_memory(tensor) else id(tensor)
        if key not in found:
            dtype = dtypes.ALL.get(str(tensor.dtype).removeprefix("torch."))
            shape = (0, 0) if tensor.is_nested else tuple(tensor.shape)
            found[key] = _Tensor([], shape, dtype if tensor.is_floating_point() else None, tensor)
        found[key].names.append(name)
    return list(found.values())


def _has_memory(tensor: Any) -> bool:
    plain = tensor.layout is sys.modules["torch"].strided and not tensor.is_nested
    return plain and not tensor.is_neg() and bool(tensor.data_ptr())


def _place(tensor: Any) -> tuple[str, int, tuple[tuple[int, int], ...]]:
    """Identify a tensor's memory by its device, its address and its (byte stride, count) pairs.

    The pairs are sorted and merged, so a tensor's transposes and reshapes give the same result.
    """
    steps = [(tensor.itemsize, 1)]
    for stride, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        step, count = steps[-1]
        if stride * tensor.itemsize == step * count:
            steps[-1] = step, count * size
        elif size > 1:
            steps.append((stride * tensor.itemsize, size))
    return str(tensor.device), tensor.data_ptr(), tuple(steps)


def _check_writable(weights: Sequence[_Tensor]) -> None:
    """Refuse tensors in which a weight could not be zeroed, or not without zeroing another."""
    extents = []
    for weight in weights:
        if not weight.tensor.numel():
            continue
        if not _has_memory(weight.tensor):
            raise ArgumentTypeError(
                f"{weight.name} is sparse, sharded or on the meta device; "
                "load it as a plain tensor, or exclude it"
            )
        device, start, steps = _place(weight.tensor)
        reach = weight.tensor.itemsize
        for step, count in steps:
            if step < reach:
                raise ArgumentError(f"{weight.name} is an expanded view; pass a clone() of it")
            reach += step * (count - 1)
        extents.append((device, start, start + reach, len(steps) == 1, weight.name))
    # Strided tensors, such as the columns of one matrix, may interleave without overlapping.
    for (device, _, stop, dense, a), (other, start, _, solid, b) in pairwise(sorted(extents)):
        if device == other and start < stop and (dense or solid):
            raise ArgumentError(f"{a} and {b} share part of their memory; exclude one of them")
