"""Running the user's own functions on each sample of a pipeline's outputs or of batches."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ogive.compat.torchvision import tv_tensors
from ogive.compat.torchvision._roles import Role, marked
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import pixels
from ogive.compat.torchvision.transforms._items import (
    IMAGE,
    is_pil,
    leaves_of,
    pil_image,
    roles_of,
    with_leaves,
)
from ogive.core.batch import Batch
from ogive.core.errors import DataError
from ogive.core.samples import as_sample, on_host, to_torch
from ogive.fn import _arguments as read
from ogive.fn._operands import operand
from ogive.fn._users_code import called
from ogive.graph import small
from ogive.graph.lazy import Lazy
from ogive.graph.node import Node, operator
from ogive.graph.run import NotYetKnown, current


def as_expected_by(function: Callable[..., Any], inputs: Any) -> Any:
    """Return `inputs`, with torchvision's own `tv_tensors` if `function` is one of its transforms.

    It would take ogive's masks and boxes for labels, and leave them behind when the image moves.
    """
    if not any(kind.__module__.startswith("torchvision.") for kind in type(function).__mro__):
        return inputs
    return with_leaves(inputs, map(_with_their_type, leaves_of(inputs)))


def _with_their_type(leaf: Any) -> Any:
    theirs = sys.modules.get("torchvision.tv_tensors")
    if theirs is None or not isinstance(leaf, tv_tensors.TVTensor):
        return leaf
    plain = leaf.as_subclass(torch.Tensor)
    if isinstance(leaf, tv_tensors.BoundingBoxes):
        boxes = theirs.BoundingBoxes(plain, format=leaf.format.name, canvas_size=leaf.canvas_size)
        boxes.clamping_mode = leaf.clamping_mode
        return boxes
    return theirs.Mask(plain) if isinstance(leaf, tv_tensors.Mask) else theirs.Image(plain)


def on_each_sample(function: Callable[[Any], Any], inputs: Any) -> Any:
    """Call `function` with `inputs`, in which each node or batch is replaced by one sample.

    The function must return as many values as it gets. Each keeps its role.
    """
    leaves = list(leaves_of(inputs))
    found = roles_of(leaves)
    roles = {i: found.get(i) for i, leaf in enumerate(leaves) if isinstance(leaf, Node | Batch)}
    canvases = [role.canvas for role in roles.values() if role and role.kind == "boxes"]

    def on_sample(values: Sequence[Any]) -> list[Any]:
        own = dict(zip(roles, values, strict=True))
        given = with_leaves(inputs, (own.get(i, leaf) for i, leaf in enumerate(leaves)))
        if len(results := list(leaves_of(function(given)))) != len(leaves):
            raise DataError(
                f"a function returned {len(results)} values for {len(leaves)}; in a pipeline it "
                "must return one for each, so apply a transform of its own for each crop"
            )
        return [results[i] for i in roles]

    values = [*(leaves[i] for i in roles), *canvases]
    outputs = _python(*values, function=on_sample, roles=tuple(roles.values()), count=len(values))
    outputs = outputs if len(values) > 1 else [outputs]
    results, new_canvases = list(leaves), iter(outputs[len(roles) :])
    for (i, role), x in zip(roles.items(), outputs, strict=False):
        if role and role.kind == "boxes":
            role = role._replace(canvas=next(new_canvases))
        results[i] = marked(x, role) if role else x
    return with_leaves(inputs, iter(results))


@operator("Lambda", outputs=lambda arguments: arguments["count"], effects=True)
def _python(
    *inputs: Any, function: Callable[..., list[Any]], roles: Sequence[Role | None], count: int
) -> Any:
    """Apply `function` to the inputs that have `roles`. The rest are the boxes' canvases."""
    if not (run := current()).size:
        raise NotYetKnown
    batches = [_on_host(x, role) for x, role in zip(inputs, roles, strict=False)]
    boxes = [k for k, role in enumerate(roles) if role and role.kind == "boxes"]
    canvases = {
        k: np.broadcast_to(read.rows("canvas_size", x, [2]), (run.size, 2)).astype(
            np.int64, order="C"
        )
        for k, x in zip(boxes, inputs[len(roles) :], strict=True)
    }

    def work(i: int) -> list[tuple[Any, str]]:
        values = [
            _as_in_torchvision(x[i], x.layout, role, canvases[k][i] if k in canvases else None)
            for k, (x, role) in enumerate(zip(batches, roles, strict=True))
        ]
        results = called(f"a transform of {run.sample(i)}", function, values)
        for k, sizes in canvases.items():
            sizes[i] = getattr(results[k], "canvas_size", sizes[i])
        name = f"the result for {run.sample(i)}"
        return [_as_sample(*each, name) for each in zip(results, roles, batches, strict=True)]

    outputs = []
    for column in zip(*run.each(work), strict=True):
        samples, layouts = zip(*column, strict=True)
        if len(set(layouts)) > 1:
            raise DataError(f"a function returned the layouts {sorted(set(layouts))}; keep to one")
        outputs.append(Lazy.of(Batch(samples, layouts[0])))
    run.passes.append(["python: Lambda"])
    return outputs + [small.holding(sizes) for sizes in canvases.values()]


def _on_host(data: Any, role: Role | None) -> Batch:
    """Return a copy of an input, which the function may change."""
    x = pixels(data) if role == IMAGE else operand(data, on_host=True)
    return x.placed(None).batch(fresh=True)


def _as_in_torchvision(sample: Any, layout: str, role: Role | None, canvas: Any) -> Any:
    if role is None:
        return to_torch(sample) if sample.ndim else sample.item()
    if role.kind == "boxes":
        size, mode = tuple(canvas.tolist()), "soft" if role.clamped else None
        return tv_tensors.BoundingBoxes(
            sample, format=role.format, canvas_size=size, clamping_mode=mode
        )
    if role.kind == "mask":
        return tv_tensors.Mask(sample.transpose(2, 0, 1) if layout == "HWC" else sample)
    if layout != "HWC":
        return to_torch(sample)
    return pil_image(sample) if sample.dtype == np.uint8 and sample.shape[2] <= 4 else sample


def _as_sample(result: Any, role: Role | None, given: Batch, name: str) -> tuple[Any, str]:
    """Return a function's result as an array, and its layout."""
    is_tensor = isinstance(result, torch.Tensor)
    result = on_host(result.as_subclass(torch.Tensor)) if is_tensor else result
    sample = as_sample(np.asarray(result) if is_pil(result) else result, name)
    if role is None or role.kind == "boxes" or not 2 <= sample.ndim <= 4:
        return sample, ""
    if not is_tensor and sample.ndim < 4:
        return np.atleast_3d(sample), "HWC"
    if role.kind == "mask" and given.layout == "HWC" and sample.ndim == 3:
        return sample.transpose(1, 2, 0), "HWC"
    return sample, "FCHW"[-sample.ndim :]
