"""Finding the images, masks and boxes among a transform's inputs, and putting the results back."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.compat.torchvision import tv_tensors
from ogive.compat.torchvision._roles import Role, marked, role_of
from ogive.compat.torchvision._torch import torch
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentTypeError, DataError, DTypeError, LayoutError
from ogive.core.samples import as_sample, to_torch
from ogive.graph.node import Node

IMAGE = Role("image")
_KINDS = {"Image": IMAGE, "Mask": Role("mask")}


class Item(NamedTuple):
    """An image, a mask or boxes on their way through transforms."""

    data: Any
    """A node, or a `Batch`, which has one sample if the caller gave a single image."""
    role: Role
    given: Any
    """What the caller gave, which decides the type of the result."""
    wrapper: str = ""
    """The type that a conversion has asked for instead: "Image", "Tensor" or "PIL"."""

    @property
    def is_pil(self) -> bool:
        """Whether it would now be given back as a PIL image."""
        return self.wrapper == "PIL" if self.wrapper else is_pil(self.given)


def is_pil(value: Any) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def check_colors(item: Item) -> None:
    """Refuse a PIL image whose values are neither grey nor RGB, such as one of mode "HSV"."""
    if is_pil(item.given) and not item.wrapper and item.given.mode not in ("L", "RGB"):
        raise DataError(
            f'the PIL image has the mode "{item.given.mode}"; call its convert("RGB") or '
            'convert("L") first'
        )


def leaves_of(value: Any) -> Iterator[Any]:
    """Yield what lies in any nesting of tuples, lists and dicts."""
    if isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from leaves_of(part)
    else:
        yield value


def with_leaves(value: Any, leaves: Iterator[Any]) -> Any:
    """Return the nesting of `value` around other leaves."""
    if isinstance(value, dict):
        copy = value.copy()
        copy.update({key: with_leaves(part, leaves) for key, part in value.items()})
        return copy
    if isinstance(value, tuple | list):
        parts = [with_leaves(part, leaves) for part in value]
        return getattr(value, "_make", type(value))(parts)
    return next(leaves)


def transformed(inputs: Any, change: Callable[[list[Item]], list[Item]]) -> Any:
    """Return `inputs` with its images, masks and boxes changed together, and all else as it is."""
    leaves = list(leaves_of(inputs))
    if roles := roles_of(leaves):
        items = [item_of(leaves[i], role) for i, role in roles.items()]
        for i, before, after in zip(roles, items, change(items), strict=True):
            if after is not before:
                leaves[i] = result_of(after)
    return with_leaves(inputs, iter(leaves))


def roles_of(leaves: Sequence[Any]) -> dict[int, Role]:
    """Return the role of each leaf that has one, by its index.

    As in torchvision, the first plain tensor is the image if no other leaf is one.
    """
    roles = {i: role for i, leaf in enumerate(leaves) if (role := _declared_role(leaf))}
    if not any(role.kind in ("image", "palette") for role in roles.values()):
        plain = (i for i, leaf in enumerate(leaves) if i not in roles and _may_be_image(leaf))
        if (first := next(plain, None)) is not None:
            roles[first] = IMAGE
    return roles


def _declared_role(leaf: Any) -> Role | None:
    if isinstance(leaf, Node | Batch):
        layout = getattr(leaf._known if isinstance(leaf, Node) else leaf, "layout", "")
        return role_of(leaf) or (IMAGE if "HW" in layout else None)
    if is_pil(leaf):
        return Role("palette") if leaf.mode in ("P", "1") else IMAGE
    # The types are told by name, so that torchvision's own count too.
    names = [kind.__name__ for kind in type(leaf).__mro__]
    if "TVTensor" not in names:
        return None
    name = names[max(names.index("TVTensor") - 1, 0)]
    if name == "BoundingBoxes":
        clamped = getattr(leaf, "clamping_mode", "soft") is not None
        return Role("boxes", leaf.format, clamped, leaf.canvas_size)
    if name not in _KINDS:
        raise LayoutError(f"tv_tensors.{name} is not supported; give Image, Mask or BoundingBoxes")
    return _KINDS[name]


def _may_be_image(leaf: Any) -> bool:
    if isinstance(leaf, Node):
        return bool(getattr(leaf._known, "ndim", 3) >= 2)
    return isinstance(leaf, Batch | np.ndarray | torch.Tensor) and leaf.ndim >= 2


def item_of(leaf: Any, role: Role) -> Item:
    if isinstance(leaf, Node | Batch):
        return Item(leaf, role, leaf)
    if role.kind == "boxes":
        return Item(Batch(as_sample(_plain(leaf), "the boxes")[None]), role, leaf)
    sample, layout = sample_of(leaf)
    return Item(Batch(sample[None], layout), role, leaf)


def _plain(tensor: Any) -> Any:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ArgumentTypeError(
            "the tensor requires gradients, which transforms do not keep; give its detach(), or "
            "compute this step with torch"
        )
    return tensor.as_subclass(torch.Tensor)


def sample_of(image: Any) -> tuple[Any, str]:
    """Return the pixels of a PIL image, an array or a tensor, and their layout."""
    if not isinstance(image, torch.Tensor):
        sample = as_sample(np.asarray(image), "the image")
        if sample.ndim not in (2, 3):
            raise LayoutError(f"an array must be (H, W) or (H, W, C), not {sample.shape}")
        return np.atleast_3d(sample), "HWC"
    if image.ndim < 2:
        raise LayoutError(f"a tensor must be (..., H, W), not {tuple(image.shape)}")
    sample = _plain(image)
    sample = sample[None] if sample.ndim == 2 else sample.flatten(0, max(sample.ndim - 4, 0))
    return as_sample(sample, "the image"), "FCHW"[-sample.ndim :]


def result_of(item: Item) -> Any:
    """Return an item as the type that torchvision would give."""
    data, role, given, wrapper = item
    if isinstance(given, Node | Batch):
        return data if role == IMAGE and not role_of(given) else marked(data, role)
    sample = data[0]
    if role.kind == "boxes":
        canvas = role.canvas[0].tolist() if isinstance(role.canvas, Batch) else role.canvas
        return tv_tensors.wrap(to_torch(sample), like=given, canvas_size=tuple(canvas))
    if data.layout == "HWC":
        if item.is_pil:
            return pil_image(sample, None if wrapper else given)
        return sample[..., 0] if given.ndim == 2 and sample.shape[2] == 1 else sample
    tensor = to_torch(sample)
    if isinstance(given, torch.Tensor) and given.ndim > 4:
        tensor = tensor.unflatten(0, given.shape[:-3])
    if wrapper:
        return tv_tensors.Image(tensor) if wrapper == "Image" else tensor
    tensor = tensor[0] if given.ndim == 2 and len(tensor) == 1 else tensor
    return tensor.as_subclass(type(given)) if _declared_role(given) else tensor


def pil_image(pixels: Any, like: Any = None) -> Any:
    """Return HWC pixels as a PIL image, with the mode and the palette of `like` if they fit."""
    from PIL import Image

    pixels = pixels if isinstance(pixels, np.ndarray) else pixels.cpu().numpy()
    try:
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    except TypeError:
        raise DTypeError(
            f"no PIL image has {pixels.shape[2]} channels of {pixels.dtype}; convert it to uint8"
        ) from None
    if like is None or like.mode == image.mode or len(like.getbands()) != pixels.shape[2]:
        return image
    image = Image.frombytes(like.mode, image.size, image.tobytes())
    if like.mode == "P":
        image.putpalette(like.getpalette())
    return image
