"""`MixUp` and `CutMix`, which mix each image of a batch and its label with the one before it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import Transform, pixels, seed_for, sizes_in
from ogive.compat.torchvision.transforms._conversion import check_float
from ogive.compat.torchvision.transforms._items import leaves_of, roles_of, with_leaves
from ogive.core import checks, dtypes
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    DataError,
    DTypeError,
    LayoutError,
    named,
)
from ogive.core.samples import as_sample
from ogive.fn import _arguments as read
from ogive.fn._operands import operand
from ogive.graph import small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import Node, operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import current, refuse
from ogive.kernels.stages.terms import Box, Inside, Read, Term

_FEW_VALUES = 1 << 21
"""torch mixes up to this many values in less time than it takes to plan and run a kernel."""


class _Mixing(Transform):
    def __init__(
        self, *, alpha: float = 1.0, num_classes: int | None = None, labels_getter: Any = "default"
    ) -> None:
        super().__init__()
        with named(type(self).__name__):
            self.alpha = read.number("alpha", alpha)
            if self.alpha <= 0:
                raise ArgumentError(f"alpha must be above 0, not {alpha}")
            if num_classes is not None:
                num_classes = checks.whole("num_classes", num_classes, 1, 1 << 24)
            if labels_getter != "default" and not callable(labels_getter):
                raise ArgumentError(
                    f'labels_getter must be "default" or a function, not {labels_getter!r}'
                )
        self.num_classes, self.labels_getter = num_classes, labels_getter

    def forward(self, *inputs: Any) -> Any:
        """Return the images and the labels mixed, in the same nesting."""
        name, value = type(self).__name__, inputs[0] if len(inputs) == 1 else inputs
        with named(name):
            leaves = list(leaves_of(value))
            places = self._places(value, leaves)
            labels, *images = given = [leaves[i] for i in places]
            if isinstance(labels, torch.Tensor):
                results = self._mixed_tensors(labels, images)
            else:
                call = _batch_operator(name, len(given))
                results = call(*given, transform=self, seed=seed_for(labels))
        for i, result in zip(places, results, strict=True):
            leaves[i] = result
        return with_leaves(value, iter(leaves))

    def _places(self, value: Any, leaves: list[Any]) -> list[int]:
        """Return the index among `leaves` of the labels, and then those of the images."""
        labels = (self.labels_getter if callable(self.labels_getter) else _labels_in)(value)
        place = next((i for i, leaf in enumerate(leaves) if leaf is labels), None)
        if place is None or not isinstance(labels, Node | Batch | torch.Tensor):
            raise ArgumentTypeError(
                "the labels must be a tensor among the inputs; give (images, labels), or a "
                "labels_getter that finds them"
            )
        roles = roles_of([None if leaf is labels else leaf for leaf in leaves])
        if not roles or any(role.kind != "image" for role in roles.values()):
            raise ArgumentTypeError("give a batch of images and its labels, and no masks or boxes")
        return [place, *roles]

    def _mixed_tensors(self, labels: Any, images: list[Any]) -> list[Any]:
        _check_collated(labels, images)
        share, parameters = self._drawn(seed_for(labels), [x.shape[-2:] for x in images])
        rows = _mixed_labels(as_sample(labels.cpu(), "the labels"), self.num_classes, share)
        results = [torch.from_numpy(rows).to(labels.device)]
        for given in images:
            x = given.as_subclass(torch.Tensor)
            # Kernels keep no gradients, and have no bfloat16.
            if x.numel() <= _FEW_VALUES or x.requires_grad or x.dtype is torch.bfloat16:
                x = self._mixed_by_torch(x, parameters)
            else:
                batch = Batch(x, "FCHW"[1 - x.ndim :])
                x = _mixed_images(batch, transform=self, parameters=parameters).torch()
            results.append(x.as_subclass(type(given)))
        return results

    def _drawn(self, key: Any, sizes: list[Any]) -> tuple[float, Any]:
        """Return the share that a sample keeps of itself, and the parameters of the mixing."""
        if len(different := sorted(set(map(tuple, sizes)))) > 1:
            raise DataError(f"the images have the sizes {different}; resize them to one")
        random = np.random.default_rng(key)
        return self._fitted(random.beta(self.alpha, self.alpha), random, sizes[0])

    def _fitted(self, share: float, random: np.random.Generator, size: Any) -> tuple[float, Any]:
        """Return what `_drawn` does, given the share that was drawn and the images' size."""
        return share, share

    def _mixed(self, x: Lazy, other: Term, parameters: Any) -> Lazy:
        raise NotImplementedError

    def _mixed_by_torch(self, x: Any, parameters: Any) -> Any:
        raise NotImplementedError


def _labels_in(value: Any) -> Any:
    """Return the second of several inputs, or the entry of a dict whose key mentions labels."""
    if isinstance(value, tuple | list):
        value = value[1] if len(value) > 1 else None
    elif not isinstance(value, Mapping):
        return None
    if not isinstance(value, Mapping):
        return value
    keys = [key for key in value if "label" in str(key).lower()]
    return value[min(keys, key=lambda key: str(key).lower() != "labels")] if keys else None


def _check_collated(labels: Any, images: list[Any]) -> None:
    for x in images:
        if not isinstance(x, torch.Tensor) or x.ndim not in (4, 5):
            found = tuple(x.shape) if isinstance(x, torch.Tensor) else type(x).__name__
            raise LayoutError(
                f"the images must be a tensor of (N, C, H, W), not {found}; mix after collating"
            )
        if labels.shape[:1] != x.shape[:1]:
            raise DataError(
                f"{len(x)} images and labels of shape {tuple(labels.shape)} do not pair up"
            )
    if labels.requires_grad and torch.is_grad_enabled():
        raise ArgumentTypeError("the labels would lose their gradients; give their detach()")


@cache
def _batch_operator(name: str, outputs: int) -> Callable[..., Any]:
    return operator(name, outputs=lambda _: outputs, whole_batch=lambda _: True)(_mixed_batch)


def _mixed_batch(labels: Any, *images: Any, transform: _Mixing, seed: Any) -> list[Lazy]:
    given, batches = _alike(operand(labels, on_host=True)), [_alike(pixels(x)) for x in images]
    sizes = [sizes_in(x).max(axis=0, initial=0).tolist() for x in batches]
    share, parameters = transform._drawn(current().keys(seed)[:1], sizes)
    if current().size:
        rows = _mixed_labels(given.batch().numpy(), transform.num_classes, share)
    else:
        rows = np.zeros((0, 0), given.dtype.numpy if given.dtype.kind == "f" else np.float32)
    return [small.holding(rows), *(_with_previous(x, transform, parameters) for x in batches)]


@operator("mixing")
def _mixed_images(images: Any, /, *, transform: _Mixing, parameters: Any) -> Any:
    return _with_previous(pixels(images), transform, parameters)


def _with_previous(x: Lazy, transform: _Mixing, parameters: Any) -> Lazy:
    """Mix each sample with the one before it, which is read where it lies."""
    x = x.computed()
    batch, rows = x.origin, np.arange(len(x.shapes)) - 1
    previous = Read(x.dtype, batch, batch._offsets[rows], batch._strides[rows])
    return transform._mixed(x, previous, parameters)


def _alike(x: Lazy) -> Lazy:
    refuse(
        x.shapes != x.shapes[:1],
        lambda i: f"shape {x.shape(i)} is not {x.shape(0)}; give all samples one shape",
        DataError,
    )
    return x


def _mixed_labels(labels: Array, classes: int | None, share: float) -> Array:
    """Return rows of probabilities, given such rows or the numbers of classes."""
    whole, samples = labels.dtype.kind in "iu", np.arange(len(labels))
    # A reader gives each label as a row of one integer.
    if labels.ndim == 2 and not (labels.shape[1] == 1 and whole):
        if classes not in (None, labels.shape[1]):
            raise DataError(f"num_classes is {classes}, but labels have {labels.shape[1]} columns")
        rows = labels if labels.dtype.kind == "f" else labels.astype(np.float32)
        return np.asarray(rows * share + rows[samples - 1] * (1 - share))
    if not whole or labels.ndim > 2:
        raise DTypeError(
            f"a label is {labels.dtype} of shape {labels.shape[1:]}; give an integer, or a row "
            "with a number for each class"
        )
    if classes is None:
        raise ArgumentError("the labels are numbers of classes, so give num_classes")
    labels = labels.reshape(-1)
    for i in ((labels < 0) | (labels >= classes)).nonzero()[0]:
        raise DataError(f"sample {i} has the label {labels[i]}, but num_classes is {classes}")
    rows = np.zeros((len(labels), classes), np.float32)
    rows[samples, labels] = share
    rows[samples, labels[samples - 1]] += 1 - share
    return rows


class MixUp(_Mixing):
    """Blend each float image of a batch with the one before it, and their labels likewise.

    Call it with a collated batch and its labels, or with those outputs of a pipeline. One weight is
    drawn for the whole batch, and the first image is paired with the last.

    Args:
        alpha: Both parameters of the beta distribution of the weight.
        num_classes: The length of the resulting labels. It is needed if the given ones are integers
            and not rows of probabilities.
        labels_getter: A function that finds the labels in the inputs. By default they are the
            second input, or the entry of a dict whose key mentions "label".

    Examples:
        >>> images, labels = MixUp(num_classes=5)(torch.rand(2, 3, 8, 8), torch.tensor([4, 1]))
        >>> labels > 0
        tensor([[False,  True, False, False,  True],
                [False,  True, False, False,  True]])
    """

    def _mixed(self, x: Lazy, other: Term, parameters: float) -> Lazy:
        check_float(x.dtype, x.dtype.kind == "f")
        work = dtypes.work(x.dtype)
        own, rest = (scalar(np.array([share]), work) for share in (parameters, 1 - parameters))
        term = apply("fma", cast(x.term, work), own, apply("mul", cast(other, work), rest))
        return x._replace(term=cast(term, x.dtype))

    def _mixed_by_torch(self, x: Any, parameters: float) -> Any:
        check_float(x.dtype, x.is_floating_point())
        return x.roll(1, 0).lerp_(x, parameters)


class CutMix(_Mixing):
    """Paste into each image of a batch a box from the one before it, and mix the labels by area.

    It is called as `MixUp` is. One box is drawn for the whole batch, and may be cut by an edge.

    Args:
        alpha: Both parameters of the beta distribution of the box's share of the area.
        num_classes: As for `MixUp`.
        labels_getter: As for `MixUp`.

    Examples:
        >>> images, labels = CutMix(num_classes=2)(torch.rand(2, 3, 8, 8), torch.tensor([0, 1]))
        >>> labels.sum(dim=1)
        tensor([1., 1.])
    """

    def _fitted(self, share: float, random: np.random.Generator, size: Any) -> tuple[float, Any]:
        spans, area = [], 1.0
        for side in size:
            centre, reach = int(random.random() * side), int((1 - share) ** 0.5 / 2 * side)
            spans.append(span := slice(max(centre - reach, 0), min(centre + reach, side)))
            area *= (span.stop - span.start) / max(side, 1)
        return 1 - area, tuple(spans)

    def _mixed(self, x: Lazy, other: Term, parameters: tuple[slice, ...]) -> Lazy:
        box = Box(np.zeros_like(x.shapes), x.shapes.copy())
        for axis, span in enumerate(parameters, x.layout.index("H")):
            box.low[:, axis], box.high[:, axis] = span.start, span.stop
        return views.filled(x, Inside(box), other, inside=True)

    def _mixed_by_torch(self, x: Any, parameters: tuple[slice, ...]) -> Any:
        result = x.clone()
        box, given = result[..., *parameters], x[..., *parameters]
        box[1:], box[:1] = given[:-1], given[-1:]
        return result
