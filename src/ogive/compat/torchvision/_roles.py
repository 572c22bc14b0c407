"""Marking a pipeline's outputs and batches as images, masks or boxes."""

from typing import Any, Literal, NamedTuple

from ogive.core.batch import Batch
from ogive.fn._operands import operand
from ogive.graph.node import Node, operator


class Role(NamedTuple):
    """What a value is to a transform."""

    kind: Literal["image", "palette", "mask", "boxes"]
    """A "palette" is a PIL image of indices, which must not be interpolated."""
    format: Any = None
    """The `BoundingBoxFormat` of boxes."""
    clamped: bool = True
    """Whether boxes are clamped to their canvas after a transform has moved them."""
    canvas: Any = None
    """The (height, width) of the image that boxes lie in: a constant, a node or a `Batch`."""


class _MarkedBatch(Batch):
    _role: Role


@operator("tv_tensors")
def _alias(data: Any, /) -> Any:
    return operand(data)


def marked(data: Node | Batch, role: Role) -> Any:
    """Return a node or batch of the same values that has `role`. `data` keeps its own."""
    if isinstance(data, Batch):
        batch = _MarkedBatch(data)
        batch._role = role
        return batch
    # A node has no room for attributes, so the role is kept on a call that has no other output.
    node = _alias(data)
    node._call.role = role
    return node


def role_of(data: Node | Batch) -> Role | None:
    """Return the role that `marked` gave a node or batch, or None."""
    if isinstance(data, Node):
        return getattr(data._call, "role", None)
    return data._role if isinstance(data, _MarkedBatch) else None
