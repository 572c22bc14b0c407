"""The `crop` and `crop_mirror_normalize` operators."""

from typing import Any

import numpy as np

from ogive.core import dtypes
from ogive.core.batch import ValueInfo, checked_layout
from ogive.core.dtypes import FLOAT32, Array
from ogive.core.errors import ArgumentError, LayoutError
from ogive.core.ragged import rounded
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers, PerSample
from ogive.fn._measured import check_stats, mean_and_std, note_unit_mean
from ogive.fn._operands import VOLUMES, image, per_channel
from ogive.fn._windows import policy_of, taken
from ogive.graph import pointwise, views
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import refuse
from ogive.stats.result import Stats

_POSITIONS = "crop_pos_z", "crop_pos_y", "crop_pos_x"


class Window:
    """A crop's arguments, for the axes D, H and W."""

    def __init__(self, crop: Any, sizes: list[Any], positions: list[Any], rounding: Any) -> None:
        self._truncate = read.choice("rounding", rounding, ("round", "truncate")) == "truncate"
        self._positions = list(map(_position, _POSITIONS, positions))
        self._sizes = _sizes(crop, *sizes)
        self.is_given = any(size is not None for size in (crop, *sizes))

    def of(self, x: Lazy) -> tuple[Array, Array]:
        """Return the window's start and shape in each sample."""
        places, shapes = np.zeros(x.shapes.shape), x.shapes.copy()
        letters = "DHW" if "D" in x.layout else "FHW"
        for letter, size, position in zip(letters, self._sizes, self._positions, strict=True):
            if (axis := x.layout.find(letter)) >= 0:
                if len(size) != 1:
                    shapes[:, axis] = np.where(size > 0, size, shapes[:, axis])
                elif size[0] > 0:
                    shapes[:, axis] = size
                places[:, axis] = position
        places *= x.shapes - shapes
        return places.astype(np.int64) if self._truncate else rounded(places), shapes


@read.memoized
def _sizes(crop: Any, *sizes: Any) -> list[Array]:
    named = {f"crop_{letter}": size for letter, size in zip("dhw", sizes, strict=True)}
    for name, size in named.items():
        read.at_most_one(crop=crop, **{name: size})
    if (named["crop_h"] is None) != (named["crop_w"] is None):
        raise ArgumentError("give both crop_h and crop_w; 0 keeps a whole axis")
    if crop is None:
        columns = [read.each(name, 0 if x is None else x) for name, x in named.items()]
    else:
        columns = [np.zeros(1), *read.rows("crop", crop, [2, 3]).T][-3:]
    return [read.single("crop", column).astype(np.int64) for column in columns]


@read.memoized
def _position(name: str, value: Any) -> Array:
    position = read.each(name, value, finite=False)
    if np.count_nonzero((position >= 0) & (position <= 1)) < len(position):
        read.each(name, value)
        refuse(
            (position < 0) | (position > 1),
            lambda i: f"{name} must lie in [0, 1], not {position[i]:g}; fn.slice takes pixels",
        )
    return position.astype(np.float32)


@operator()
def crop(
    data: Data,
    /,
    *,
    crop: PerSample | None = None,
    crop_h: PerSample | None = None,
    crop_w: PerSample | None = None,
    crop_d: PerSample | None = None,
    crop_pos_x: PerSample = 0.5,
    crop_pos_y: PerSample = 0.5,
    crop_pos_z: PerSample = 0.5,
    rounding: str = "round",
    out_of_bounds_policy: str = "error",
    fill_values: Numbers = 0,
    dtype: DTypeLike = None,
) -> Data:
    """Crop a window from an image, a volume or a sequence of frames.

    On each axis the window starts at `position * (extent - size)`, so a position of 0.5 centres it.
    A size of 0 keeps the whole axis. If the input has no axis D, the depth selects frames.

    Args:
        data: The image, volume or sequence.
        crop: The window's size, as (H, W) or (D, H, W).
        crop_h: The window's height. Give it with `crop_w`, instead of `crop`.
        crop_w: The window's width.
        crop_d: The window's depth.
        crop_pos_x: The window's position along W, from 0 to 1.
        crop_pos_y: The window's position along H, from 0 to 1.
        crop_pos_z: The window's position along D, from 0 to 1.
        rounding: How the start becomes an integer: "round" or "truncate".
        out_of_bounds_policy: What to do if the window does not fit. See `slice` for the choices.
        fill_values: The padding for the policy "pad": one number, or one per channel.
        dtype: The output's dtype, by default the input's.

    Examples:
        >>> crop(np.arange(12).reshape(3, 4), crop=[1, 2])
        array([[5, 6]])
    """
    policy, wanted = policy_of(out_of_bounds_policy), read.dtype_of(dtype)
    positions = [crop_pos_z, crop_pos_y, crop_pos_x]
    window = Window(crop, [crop_d, crop_h, crop_w], positions, rounding)
    x = image(data, VOLUMES)
    x = x._replace(term=pointwise.cast(x.term, wanted or x.dtype))
    return taken(x, *window.of(x), policy, fill_values)


@operator()
@read.ignore_float_errors
def crop_mirror_normalize(
    data: Data,
    /,
    *,
    crop: PerSample | None = None,
    crop_h: PerSample | None = None,
    crop_w: PerSample | None = None,
    crop_d: PerSample | None = None,
    crop_pos_x: PerSample = 0.5,
    crop_pos_y: PerSample = 0.5,
    crop_pos_z: PerSample = 0.5,
    rounding: str = "round",
    out_of_bounds_policy: str = "error",
    fill_values: Numbers = 0,
    mirror: PerSample = 0,
    mean: PerSample | None = None,
    std: PerSample | None = None,
    stats: Stats | None = None,
    scale: float = 1,
    shift: float = 0,
    output_layout: str = "CHW",
    pad_output: bool = False,
    dtype: DTypeLike = "float32",
) -> Data:
    """Crop, normalise, mirror and transpose an image in one step.

    The values become `scale * (x - mean) / std + shift`. The arguments from `crop` to
    `out_of_bounds_policy` choose the window, as they do for the `crop` operator.

    Args:
        data: The image, volume or sequence.
        fill_values: The padding for the policy "pad". These are output values, and are not
            normalised.
        mirror: The axis W is reversed where this is not 0.
        mean: The mean to subtract: one number, or one per channel. The default is 0. It is on the
            input's scale, so a mean between 0 and 1 for 8-bit pixels gets a note.
        std: The standard deviation to divide by: one number, or one per channel. The default is 1.
        stats: A result of `og.summarize`, instead of `mean` and `std`. It is converted to the
            input's scale.
        scale: The factor that is applied after normalising.
        shift: The offset that is added last.
        output_layout: The order of the output's axes, in the input's letters. "" keeps the order.
        pad_output: Whether to add channels up to a power of two. They are 0, or `fill_values` under
            the policy "pad".
        dtype: The output's dtype.

    Examples:
        >>> pixels = np.uint8([[[10, 20, 30], [40, 50, 60]]])
        >>> crop_mirror_normalize(pixels, mean=[10, 20, 30], std=10, mirror=1)[0]
        array([[3., 0.]], dtype=float32)
    """
    policy, wanted = policy_of(out_of_bounds_policy), read.dtype_of(dtype) or FLOAT32
    scale, shift = read.number("scale", scale), read.number("shift", shift)
    output_layout = checked_layout(output_layout, None, "output_layout")
    pad_output, mirrored = read.switch("pad_output", pad_output), read.each("mirror", mirror)
    check_stats(stats, mean=mean, std=std)
    positions = [crop_pos_z, crop_pos_y, crop_pos_x]
    window = Window(crop, [crop_d, crop_h, crop_w], positions, rounding)
    x = image(data, VOLUMES)
    if x.layout == "HW" and "C" in output_layout:
        shapes = np.insert(x.shapes, 0, 1, axis=1)
        x = views.broadcast(x, shapes)._replace(layout="CHW")
    if sorted(output_layout := output_layout or x.layout) != sorted(x.layout):
        raise LayoutError(
            f"output_layout {output_layout!r} must reorder the input's letters, {x.layout!r}; "
            'pass "" to keep them'
        )

    if stats is not None:
        mean, std = mean_and_std(stats, x)
        std = np.where(std > 0, std, np.inf)
    prefix = "" if stats is None else "stats."
    centre = per_channel(x, prefix + "mean", 0 if mean is None else mean)
    axis, spread = per_channel(x, prefix + "std", 1 if std is None else std, stats is None)
    if stats is None:
        note_unit_mean(x, mean, std, "std")
    factors, letters = (axis, scale / spread), x.layout

    def normalized(x: Lazy) -> Lazy:
        work = dtypes.work(x.dtype)
        subtrahend, factor = [
            pointwise.along(x, None if at is None else x.layout.index(letters[at]), values, work)
            for at, values in (centre, factors)
        ]
        term = pointwise.apply("sub", pointwise.cast(x.term, work), subtrahend)
        term = pointwise.apply("fma", term, factor, pointwise.scalar(shift, work))
        return x._replace(term=pointwise.cast(term, wanted), info=ValueInfo(None, x.info.rates))

    # Padding must come after normalising, since fill values are not normalised. Without padding,
    # the views come first, when the expression has fewer leaves to update.
    padded = pad_output or policy == "pad"
    x = normalized(x) if padded else x
    if policy != "pad":
        fill_values = 0
        if window.is_given:
            x = taken(x, *window.of(x), policy, 0)
    if padded:
        whole = np.zeros_like(x.shapes), x.shapes.copy()
        start, shapes = window.of(x) if policy == "pad" else whole
        if pad_output and (axis := x.layout.find("C")) >= 0:
            shapes[:, axis] = 2 ** np.ceil(np.log2(np.maximum(shapes[:, axis], 1)))
            fill_values = _with_added_channels(fill_values, x.shapes[:, axis], shapes[:, axis])
        x = taken(x, start, shapes, "pad", fill_values)
    flips = np.zeros(x.shapes.shape, bool)
    flips[:, x.layout.index("W")] = mirrored
    order = list(map(x.layout.index, output_layout))
    x = views.transposed(views.flipped(x, flips), order, output_layout)
    return x if padded else normalized(x)


def _with_added_channels(fill_values: Any, before: Array, after: Array) -> Any:
    """Extend fill values that are given for each channel of the input with zeros."""
    values = read.constant("fill_values", fill_values).ravel()
    if len(values) > 1 and len(before) and (before == len(values)).all():
        return np.pad(values, (0, after[0] - len(values)))
    return fill_values
