"""`MixUp` and `CutMix`, which mix each image of a batch and its label with the one before it."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import Transform, pixels, seed_for, sizes_in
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
from ogive.fn import _arguments as read
from ogive.fn._operands import operand
from ogive.graph import small, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import Node, operator
from ogive.graph.pointwise import apply, cast, scalar
from ogive.graph.run import check_growth, current, refuse
from ogive.kernels.stages.terms import Box, Inside, Read, Term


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
                num_classes = checks.whole("num_classes", num_classes, 1, 1 << 31)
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
            batches = [_batch_of(leaves[i], i == places[0]) for i in places]
            call = _operator(name, len(places))
            results = call(*batches, transform=self, seed=seed_for(batches[0]))
        for i, result in zip(places, results, strict=True):
            leaves[i] = _like(leaves[i], result)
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

    def _drawn(self, share: float, size: Array, draws: Array) -> tuple[float, Any]:
        """Return the share that a sample keeps of itself, and the parameters for `_mixed`."""
        return share, share

    def _mixed(self, x: Lazy, other: Term, parameters: Any) -> Lazy:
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


def _batch_of(leaf: Any, is_labels: bool) -> Any:
    if isinstance(leaf, Node | Batch):
        return leaf
    ranks, form = ((1, 2), "(N,) or (N, classes)") if is_labels else ((4, 5), "(N, C, H, W)")
    name = "the labels" if is_labels else "the images"
    if not isinstance(leaf, torch.Tensor) or leaf.ndim not in ranks:
        found = tuple(leaf.shape) if isinstance(leaf, torch.Tensor) else type(leaf).__name__
        raise LayoutError(f"{name} must be a tensor of {form}, not {found}; mix after collating")
    if not len(leaf):
        raise DataError(f"{name} have no samples; give a batch of at least one")
    if leaf.requires_grad and torch.is_grad_enabled():
        raise ArgumentTypeError(f"{name} would lose their gradients; give their detach()")
    return Batch(leaf.as_subclass(torch.Tensor), "" if is_labels else "FCHW"[1 - leaf.ndim :])


def _like(given: Any, result: Any) -> Any:
    if not isinstance(given, torch.Tensor):
        return result
    return result.torch().to(given.device).as_subclass(type(given))


@cache
def _operator(name: str, outputs: int) -> Callable[..., Any]:
    return operator(name, outputs=lambda _: outputs, whole_batch=lambda _: True)(_mixed_batch)


def _mixed_batch(labels: Any, *images: Any, transform: _Mixing, seed: Any) -> list[Lazy]:
    random = np.random.default_rng(current().keys(seed)[:1])
    batches = [pixels(x) for x in images]
    sizes = np.concatenate([sizes_in(x)[:1] for x in batches])
    if (sizes != sizes[:1]).any():
        raise DataError(f"the images have the sizes {sizes.tolist()}; resize them to one")
    share = random.beta(transform.alpha, transform.alpha)
    share, parameters = transform._drawn(share, sizes.max(axis=0, initial=1), random.random(2))
    results = [_mixed_labels(operand(labels, on_host=True), transform.num_classes, share)]
    for x in batches:
        x = _alike(x).computed()._replace(info=x.info)
        results.append(transform._mixed(x, _previous(x.origin), parameters))
    return results


def _previous(batch: Batch) -> Term:
    """Return a term that reads the sample before each one."""
    rows = np.arange(len(batch)) - 1
    return Read(batch._dtype, batch, batch._offsets[rows], batch._strides[rows])


def _alike(x: Lazy) -> Lazy:
    refuse(
        x.shapes != x.shapes[:1],
        lambda i: f"shape {x.shape(i)} is not {x.shape(0)}; give all samples one shape",
        DataError,
    )
    return x


def _mixed_labels(x: Lazy, classes: int | None, share: float) -> Lazy:
    """Return rows of probabilities, given such rows or the numbers of classes."""
    if not len(x.shapes):
        return small.holding(np.zeros((0, classes or 0), _real(x)))
    labels = _alike(x).batch().numpy()
    if labels.ndim == 2 and not (labels.shape[1] == 1 and x.dtype.kind in "iu" and classes):
        if classes not in (None, labels.shape[1]):
            raise DataError(f"num_classes is {classes}, but labels have {labels.shape[1]} columns")
        rows = labels.astype(_real(x), copy=False)
        return small.holding(rows * share + np.roll(rows, 1, axis=0) * (1 - share))
    if x.dtype.kind not in "iu" or labels.ndim > 2:
        raise DTypeError(
            f"a label is {x.dtype} of shape {x.shape(0)}; give an integer, or a row with a number "
            "for each class"
        )
    if classes is None:
        raise ArgumentError("the labels are numbers of classes, so give num_classes")
    labels = labels.reshape(-1)
    refuse(
        (labels < 0) | (labels >= classes),
        lambda i: f"label {labels[i]} is not from 0 to {classes - 1}; check num_classes",
        DataError,
    )
    check_growth(np.array([[len(labels), classes]]))
    rows, samples = np.zeros((len(labels), classes), np.float32), np.arange(len(labels))
    rows[samples, labels] = share
    rows[samples, labels[samples - 1]] += 1 - share
    return small.holding(rows)


def _real(x: Lazy) -> Any:
    return x.dtype.numpy if x.dtype.kind == "f" else np.float32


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
        if x.dtype.kind != "f":
            raise DTypeError(
                f"the images are {x.dtype}, but must be float; put ToTensor() or "
                "ToDtype(torch.float32, scale=True) first"
            )
        work = dtypes.work(x.dtype)
        own, rest = (scalar(np.array([share]), work) for share in (parameters, 1 - parameters))
        term = apply("fma", cast(x.term, work), own, apply("mul", cast(other, work), rest))
        return x._replace(term=cast(term, x.dtype))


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

    def _drawn(self, share: float, size: Array, draws: Array) -> tuple[float, Any]:
        centre, reach = np.floor(draws * size), np.floor(np.sqrt(1 - share) / 2 * size)
        low, high = np.maximum(centre - reach, 0), np.minimum(centre + reach, size)
        return float(1 - ((high - low) / size).prod()), (low, high)

    def _mixed(self, x: Lazy, other: Term, parameters: tuple[Array, Array]) -> Lazy:
        box, first = Box(np.zeros_like(x.shapes), x.shapes.copy()), x.layout.index("H")
        box.low[:, first : first + 2], box.high[:, first : first + 2] = parameters
        return views.filled(x, Inside(box), other, inside=True)
