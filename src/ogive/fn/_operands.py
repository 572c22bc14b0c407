"""An operator's inputs, and the axes that its arguments name."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ogive.core.batch import ValueInfo, checked_layout
from ogive.core.dtypes import UINT8, UINT16, Array, DType
from ogive.core.errors import ArgumentError, ArgumentTypeError, AxisError, LayoutError
from ogive.core.ragged import is_uniform
from ogive.core.samples import as_sample
from ogive.fn._arguments import even_rows, ragged_rows, rows, shown
from ogive.graph.lazy import Lazy, repeated
from ogive.graph.node import UNKNOWN
from ogive.graph.run import NotYetKnown, current, refuse

FRAMES = {2: "HW", 3: "HWC", 4: "FHWC", 5: "FDHWC"}
"""The layout that operators assume for a sample without one, by its number of axes."""
VOLUMES = FRAMES | {4: "DHWC"}


@cache
def white(dtype: DType) -> float:
    """Return the value of a white pixel."""
    return 1 if dtype.kind in "fb" else float(np.iinfo(dtype.numpy).max)


def operand(data: Any, on_host: bool = False) -> Lazy:
    """Return an input as a `Lazy` on the operator's device, or on the host if `on_host`."""
    if data is UNKNOWN:
        raise NotYetKnown
    run = current()
    gpu = None if on_host else run.place
    x = data if isinstance(data, Lazy) else repeated(as_sample(data, "the input"), run.size, gpu)
    x = x.placed(gpu)
    if x.dtype in (UINT8, UINT16) and (x.info.scale or 1) == 1:
        return x._replace(info=ValueInfo(white(x.dtype), x.info.rates))
    return x


def rescaled(x: Lazy) -> Lazy:
    """Return `x` without its pixel scale, for operators that change the range of the values."""
    return x._replace(info=ValueInfo(None, x.info.rates))


def image(data: Any, defaults: dict[int, str] = FRAMES, needs: str = "HW") -> Lazy:
    """Return an input whose layout has the letters `needs`.

    A missing layout comes from `defaults`.
    """
    x = operand(data)
    layout = x.layout or defaults.get(x.ndim, "")
    if missing := [letter for letter in needs if layout.count(letter) != 1]:
        found = f"layout {x.layout!r}" if x.layout else f"{x.ndim} axes and no layout"
        raise LayoutError(
            f"the input has {found}, but needs one axis {missing[0]}; "
            'give images as (H, W, C), or name their axes: og.Batch(samples, layout="CHW")'
        )
    return x if x.layout else x._replace(layout=layout)


def letters_of(axis_names: Any) -> str | None:
    return checked_layout(axis_names, None, "axis_names") or None


def named_axes(x: Lazy, names: str) -> list[int]:
    for letter in names:
        if x.layout.count(letter) != 1 or names.count(letter) != 1:
            found = f"layout {x.layout!r}" if x.layout else "no layout"
            raise LayoutError(
                f"axis_names {names!r} must name distinct axes of the input, which has {found}; "
                "give it a layout, or number them with axes"
            )
    return [x.layout.index(letter) for letter in names]


def numbered_axes(x: Lazy, axes: Any, negative: bool = True) -> Array:
    """Return a row of distinct axes for each sample, or one for all."""
    given = even_rows("axes", axes)
    return _checked_axes(x, given, np.array([given.shape[1]]), negative)


def ragged_axes(x: Lazy, axes: Any) -> tuple[Array, Array]:
    """Like `numbered_axes`, but the samples may name different numbers of axes.

    Return the rows, of which the shorter repeat their last axis, and the true length of each.
    """
    given, counts = ragged_rows("axes", axes)
    if not len(given):
        raise NotYetKnown
    refuse(
        (counts == 0) & counts.any(),
        lambda _: "axes is empty, but not for the other samples; list the axes for each",
    )
    return _checked_axes(x, _stretched(given, counts, given.shape[1]), counts, True), counts


def per_axis(name: str, value: Any, counts: Array, shared: bool = False) -> Array:
    """Return a number for each of the axes that `ragged_axes` gave.

    If `shared`, one number may serve all axes.
    """
    if is_uniform(counts):
        return rows(name, value, [1] * shared + [counts.item(0)])
    values, lengths = ragged_rows(name, value)
    refuse(
        (lengths != counts) & ~(shared & (lengths == 1)),
        lambda i: f"{name} must hold a number for each of {counts[i]} axes",
    )
    return _stretched(values, lengths, counts.max())


def _stretched(values: Array, lengths: Array, width: int) -> Array:
    """Return rows of `width` numbers, in which the last real one of each is repeated."""
    if is_uniform(lengths) and values.shape[1] == width:
        return values
    return np.take_along_axis(values, np.minimum(np.arange(width), lengths[:, None] - 1), 1)


def _checked_axes(x: Lazy, given: Array, counts: Array, negative: bool) -> Array:
    if given.dtype.kind == "f" and given.size:
        raise ArgumentTypeError(f"axes must be whole numbers, not {shown(given[0])}")
    refuse(
        (given < -x.ndim * negative) | (given >= x.ndim),
        lambda i: f"axes {shown(given[i])} is out of range for samples of {x.ndim} axes",
        AxisError,
    )
    found = given.astype(np.int64) % max(x.ndim, 1)
    ordered = np.sort(found, axis=1)
    refuse(
        (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) + 1 < counts,
        lambda i: f"axes {shown(given[i, : counts[i % len(counts)]])} repeats an axis",
    )
    return found


def scattered(base: Array, axes: Array | Sequence[int], values: Array) -> Array:
    """Return a copy of `base` (one column per axis) with `values` in the columns `axes`."""
    result = base.copy()
    result[np.arange(len(base))[:, None], axes] = values
    return result


def gathered(base: Array, axes: Array | Sequence[int]) -> Array:
    return base[np.arange(len(base))[:, None], axes]


def per_channel(x: Lazy, name: str, value: Any, finite: bool = True) -> tuple[int | None, Array]:
    """Return the channel axis of `x` and the argument's values per channel.

    The axis is None if the argument is a single number.
    """
    values, lengths = ragged_rows(name, value, finite)
    common = lengths.item(0) if len(lengths) and is_uniform(lengths) else None
    if common == 1 or not len(lengths):
        return None, values
    if not x.ndim or (x.layout and "C" not in x.layout):
        raise ArgumentError(f"{name} must be one number, since the input has no axis C")
    axis = x.layout.find("C") % x.ndim
    channels = x.shapes[:, axis]
    if common is not None and not np.count_nonzero(channels != common):
        return axis, values
    refuse(
        (lengths != 1) & (lengths != channels),
        lambda i: (
            f"{name} has {lengths[i % len(lengths)]} values for {channels[i]} channels; "
            "give one for each, or one for all"
        ),
    )
    # Repeat single numbers, whose samples may have more channels than the longest list.
    if (lengths == 1).any():
        values = values[:, np.arange(channels.max()).clip(max=values.shape[1] - 1)]
        values = np.where(lengths[:, None] == 1, values[:, :1], values)
    return axis, values
