"""The `erase` and `pad` operators, which fill part of a sample."""

from collections.abc import Sequence

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample
from ogive.fn._operands import (
    FRAMES,
    gathered,
    letters_of,
    named_axes,
    numbered_axes,
    operand,
    per_axis,
    per_channel,
    ragged_axes,
    scattered,
)
from ogive.graph import pointwise, views
from ogive.graph.node import operator
from ogive.graph.run import check_growth, refuse
from ogive.kernels.stages.terms import Box, Inside

_MOST_REGIONS = 4096


@operator()
def erase(
    data: Data,
    /,
    *,
    anchor: PerSample = (),
    shape: PerSample = (),
    axis_names: str | None = None,
    axes: Sequence[int] | None = None,
    fill_value: PerSample = 0,
    normalized_anchor: bool | None = None,
    normalized_shape: bool | None = None,
    normalized: bool | None = None,
    centered_anchor: bool = False,
) -> Data:
    """Fill rectangular regions of a sample with a constant.

    With k axes, every k numbers of `anchor` and `shape` describe one region. Both ends of a region
    are truncated to integers and clipped to the sample.

    Args:
        data: The samples.
        anchor: The start of each region.
        shape: The size of each region.
        axis_names: The axes that the numbers refer to, as letters of the layout.
        axes: The same axes as indices, used without `axis_names`. The default is all axes of the
            layout except C.
        fill_value: One number, or one per channel.
        normalized_anchor: Whether `anchor` holds fractions of the sample's extent.
        normalized_shape: Whether `shape` holds fractions of the sample's extent.
        normalized: Sets both `normalized_anchor` and `normalized_shape`.
        centered_anchor: Whether `anchor` is the centre of a region instead of its start.

    Examples:
        >>> erase(np.ones(7, int), anchor=[1, 5], shape=[2, 9], axes=[0])
        array([1, 0, 0, 1, 1, 0, 0])
    """
    fractions = []
    for name, value in (
        ("normalized_anchor", normalized_anchor),
        ("normalized_shape", normalized_shape),
    ):
        given = read.at_most_one(normalized=normalized, **{name: value})
        fractions.append(given and read.switch(given, normalized if value is None else value))
    centered, axis_names = read.switch("centered_anchor", centered_anchor), letters_of(axis_names)
    anchors, count = read.ragged_rows("anchor", anchor)
    sizes, size_count = read.ragged_rows("shape", shape)
    refuse(count != size_count, lambda _: "anchor and shape must hold as many numbers")
    x = operand(data)
    if axis_names:
        chosen = named_axes(x._replace(layout=x.layout or FRAMES.get(x.ndim, "")), axis_names)
    elif axes is not None:
        chosen = numbered_axes(x, read.constant("axes", axes))[0].tolist()
    else:
        chosen = [axis for axis, letter in enumerate(x.layout) if letter != "C"]
    if not chosen:
        raise LayoutError(
            'the input has no layout that tells which axes to erase; pass axis_names="HW" or axes'
        )
    refuse(
        (count % len(chosen) != 0) | (count > _MOST_REGIONS * len(chosen)),
        lambda i: (
            f"anchor has {count[i]} numbers; give {len(chosen)} for each region, "
            f"and at most {_MOST_REGIONS} regions"
        ),
    )
    fill = pointwise.along(x, *per_channel(x, "fill_value", fill_value, False), x.dtype)
    extents = x.shapes[:, chosen]
    # In an empty batch a per-sample argument has one column, so the two widths may differ.
    for at in range(0, min(anchors.shape[1], sizes.shape[1]) - len(chosen) + 1, len(chosen)):
        start, size = (
            _cells(name, values[:, at : at + len(chosen)], extents if fraction else None)
            for name, values, fraction in zip(
                ("anchor", "shape"), (anchors, sizes), fractions, strict=True
            )
        )
        start = start - size / 2 if centered else start
        low, high = (np.clip(end, 0, extents).astype(np.int64) for end in (start, start + size))
        box = Box(
            scattered(np.zeros_like(x.shapes), chosen, low), scattered(x.shapes, chosen, high)
        )
        if x.mixed in chosen:
            x = x.staged()
        x = views.filled(x.bounded(), Inside(box), fill, inside=True)
    return x


def _cells(name: str, values: Array, extents: Array | None) -> Array:
    values = read.single(name, values)
    return values if extents is None else values * extents.astype(np.float32)


@operator(whole_batch=lambda _: True)
def pad(
    data: Data,
    /,
    *,
    axes: PerSample | Sequence[int] | None = None,
    axis_names: str | None = None,
    shape: PerSample = -1,
    align: PerSample = 1,
    fill_value: PerSample = 0,
) -> Data:
    """Pad samples at the end of their axes. Nothing is ever cropped.

    Args:
        data: The samples.
        axes: The axes to pad. The default is all.
        axis_names: The same axes, as letters of the layout.
        shape: The size to pad to, for each of those axes or for all. -1 or 0 means the largest size
            in the batch.
        align: The size is then rounded up to a multiple of this, given for each axis or for all.
        fill_value: The value of the padding.

    Examples:
        >>> from ogive import Batch
        >>> pad(Batch([np.array([1]), np.array([2, 3, 4])]), align=2).numpy()
        array([[1, 0, 0, 0],
               [2, 3, 4, 0]])
    """
    axis_names = letters_of(axis_names)
    read.at_most_one(axis_names=axis_names, axes=axes)
    fill = read.each("fill_value", fill_value, finite=False)
    multiples, lengths = read.ragged_rows("align", align)
    refuse(
        (multiples < 1) & (np.arange(multiples.shape[1]) < lengths[:, None]),
        lambda i: f"align must be 1 or more, not {read.shown(multiples[i, : lengths[i]])}",
    )
    x = operand(data)
    axes = named_axes(x, axis_names) if axis_names else axes
    chosen, counts = ragged_axes(x, () if axes is None else axes)
    if not chosen.size:
        chosen, counts = np.arange(x.ndim)[None], np.array([x.ndim])
    least, multiples = (
        read.single(name, per_axis(name, value, counts, shared=True)).astype(np.int64)
        for name, value in (("shape", shape), ("align", align))
    )
    longest = x.shapes.max(axis=0, initial=0)[chosen]
    sizes = np.maximum(np.where(least <= 0, longest, least), gathered(x.shapes, chosen))
    shapes = scattered(x.shapes, chosen, -(-sizes // multiples) * multiples)
    check_growth(shapes, x.shapes)
    x, real = views.padded(x, np.zeros_like(shapes), shapes)
    return x if real is None else views.filled(x, real, pointwise.scalar(fill, x.dtype), False)
