"""Applying to each sample its own augmentation, with one stage for each family of augmentations.

Planning a stage costs about as much as running it on a few images. So all geometric augmentations
are one warp with a matrix for each sample, all changes of single values are one lookup with a table
for each sample, and so on. This module knows the families, and no particular augmentation.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

import numpy as np

from ogive.core.dtypes import FLOAT32, UINT8, Array
from ogive.core.errors import DataError, DTypeError, LayoutError
from ogive.core.ragged import dense_strides
from ogive.fn import _arguments as read
from ogive.fn._frames import by_frame
from ogive.fn._operands import image
from ogive.fn._rotation import canvas
from ogive.graph import pointwise
from ogive.graph.filtering import filtered
from ogive.graph.histograms import histograms
from ogive.graph.lazy import Lazy
from ogive.graph.run import current, refuse, running
from ogive.graph.subsets import Part, merged, taken
from ogive.graph.warping import affine, warped
from ogive.kernels.stages.filtering import Dense
from ogive.kernels.stages.terms import Apply, Scalar


@dataclass(frozen=True)
class Warp:
    """Affine warps. A sample's parameters are a matrix of two rows and `COLUMNS` columns.

    It gives the source's (x, y) from the output's (x, y), a 1, the image's width and height, and
    the width and height that the caller gave as a shape.
    """

    interpolation: str
    fill: int | None
    """The value outside the image, or None to repeat its edge."""
    grows: bool = False
    """Whether the warp is a rotation whose output grows to hold all of the image."""

    POSITION: ClassVar = slice(0, 2)
    CONSTANT: ClassVar = slice(2, 3)
    SIZE: ClassVar = slice(3, 5)
    GIVEN_WIDTH: ClassVar = slice(5, 6)
    GIVEN_HEIGHT: ClassVar = slice(6, 7)
    COLUMNS: ClassVar = 7

    def apply(self, x: Lazy, parameters: Array, given: Array) -> Lazy:
        matrices, sizes, grown = parameters[:, :, :3], x.shapes[:, 1::-1], None
        lengths = np.concatenate([sizes, given[:, ::-1]], axis=1)
        matrices[:, :, 2] += np.vecdot(parameters[:, :, 3:], lengths[:, None])
        if self.grows:
            grown = canvas(matrices[:, :, :2].mT, sizes, None)[:, ::-1]
            margins = (grown[:, ::-1] - sizes) / 2
            matrices[:, :, 2] -= np.vecdot(matrices[:, :, :2], margins[:, None])
        fill = None if self.fill is None else np.array([[self.fill]], np.uint8)
        return warped(x, affine(matrices, self.interpolation, fill), grown)


@dataclass(frozen=True)
class Lookup:
    """Changes of single values. Without `tables`, a sample's parameters are its table."""

    tables: Callable[[Array, Array], Array] | None = None
    """Returns tables of shape (samples, channels or 1, 256), given histograms and parameters."""
    channels: tuple[int, ...] = ()
    """The numbers of channels that it takes, if not all."""


@dataclass(frozen=True)
class Saturation:
    """Blends of an RGB image with its grey. A sample's parameter is the image's weight.

    This is a colour matrix, but one number for each sample is quicker to plan than nine.
    """

    luma: tuple[float, float, float]
    """The weight of each channel in the grey."""
    channels: ClassVar = (3,)

    def apply(self, x: Lazy, parameters: Array, _: Array) -> Lazy:
        values = pointwise.cast(x.term, FLOAT32)
        term = pointwise.apply("mul", values, Scalar(FLOAT32, parameters))
        for k, weight in enumerate(self.luma):
            channel = Apply(FLOAT32, "channel", (values,), k)
            share = Scalar(FLOAT32, weight * (1 - parameters))
            term = pointwise.apply("fma", channel, share, term)
        return x._replace(term=pointwise.cast(term, UINT8), mixed=2)


@dataclass(frozen=True)
class Filter:
    """Filters that reflect the image at its edges. A sample's parameters are 3x3 weights."""

    def apply(self, x: Lazy, parameters: Array, _: Array) -> Lazy:
        taps = Dense(parameters.reshape(-1, 9), np.full((1, 2), 3), np.ones((1, 2), np.int64))
        return filtered(x, 0, taps, UINT8)


class Staged(Protocol):
    """A hashable family with a stage of its own, such as `Warp`."""

    def apply(self, x: Lazy, parameters: Array, given: Array, /) -> Lazy:
        """Augment HWC images, given a row of parameters and of the caller's shape for each."""


Family: TypeAlias = Staged | Lookup | None
"""Augmentations whose families are equal share a stage. None leaves a sample as it is."""


class Effect(NamedTuple):
    """What an augmentation does at each of several magnitudes."""

    family: Family
    parameters: Array
    """A row for each magnitude, whose meaning the family gives."""


class Group(NamedTuple):
    """The samples of a batch that chose one family, with the parameters of each."""

    family: Any
    rows: Array
    parameters: Array


class Effects:
    """The choices of a policy: the rows of several effects, numbered in order."""

    def __init__(self, effects: Sequence[Effect]) -> None:
        self.families = list(dict.fromkeys(x.family for x in effects))
        numbers = [self.families.index(x.family) for x in effects]
        self._family_numbers = np.repeat(numbers, [len(x.parameters) for x in effects])
        self._places = np.zeros_like(self._family_numbers)
        self._parameters = []
        for number, family in enumerate(self.families):
            members = [x.parameters for x in effects if x.family == family]
            self._parameters.append(np.concatenate(members) if family else np.zeros(1))
            if family:
                self._places[self._family_numbers == number] = range(sum(map(len, members)))
        self.compiled = False
        """Whether a pipeline has compiled the kernels of all families for its input."""

    def groups(self, choices: Array) -> Iterator[Group]:
        numbers, places = self._family_numbers[choices], self._places[choices]
        for number, family in enumerate(self.families):
            if len(rows := (numbers == number).nonzero()[0]):
                yield Group(family, rows, self._parameters[number][places[rows]])

    def one_of_each(self) -> Array:
        """Return one choice from each family."""
        return np.unique(self._family_numbers, return_index=True)[1]


def apply_chosen(data: Any, effects: Effects, choices: Array, shape: Any = None) -> Lazy:
    """Apply to each image, or to all frames of each video, the row of `effects` that it chose.

    `shape` is an argument with a height and a width, to which warps may refer.
    """
    x = _checked(image(data), effects)
    given = np.zeros((len(choices), 2))
    if shape is not None:
        given[:] = read.single("shape", read.rows("shape", shape, [3, 2]))[:, :2]
    if not x.shapes.all(axis=1).any():
        return x._replace(whole=None)
    if x.layout == "HWC":
        return _applied(x, effects, choices, given)

    def on_frames(frames: Lazy) -> Lazy:
        owners = np.repeat(np.arange(len(choices)), x.shapes[:, 0])
        return _applied(frames, effects, choices[owners], given[owners])

    return by_frame(on_frames, (x,), {}, {"the input": x})


def _checked(x: Lazy, effects: Effects) -> Lazy:
    """Refuse what any of the effects would, so that an error does not depend on the draws."""
    if x.dtype is not UINT8:
        raise DTypeError(f"the input must be uint8, not {x.dtype}; augment before normalizing")
    if x.layout not in ("HWC", "FHWC"):
        raise LayoutError(
            f"the input has layout {x.layout!r}, but must be HWC or FHWC; end with an axis of "
            "channels"
        )
    channels = x.shapes[:, -1]
    refuse(
        channels != channels[:1],
        lambda i: f"it has {channels[i]} channels, not {channels[0]}; give all samples as many",
        DataError,
    )
    for allowed in filter(None, (getattr(family, "channels", ()) for family in effects.families)):
        refuse(
            (channels[:, None] != allowed).all(axis=1),
            lambda i: (
                f"shape {x.shape(i)} has not the 3 channels of RGB, which color and contrast need; "
                "decode to RGB, or leave those out"
            ),
            DataError,
        )
    return x


def _applied(x: Lazy, effects: Effects, choices: Array, given: Array) -> Lazy:
    x = _contiguous(x)
    parts = _parts(x, list(effects.groups(choices)), given)
    eager = current().seed is None
    # One part can stay an expression, unless that would make a pipeline's kernels depend on draws.
    if len(parts) == 1 and (eager or len(effects.families) == 1):
        return parts[0].values
    if not (eager or effects.compiled):
        _compile_all(x, effects)
    return merged(parts, "HWC", x.gpu, packed=eager)._replace(info=x.info)


def _contiguous(x: Lazy) -> Lazy:
    """Put the values in memory with plain strides, so that every family needs only one kernel."""
    x = x.computed()
    if (x.origin._strides == dense_strides(x.shapes, 1)).all():
        return x
    return x.staged().computed()


def _parts(x: Lazy, groups: Sequence[Group], given: Array) -> list[Part]:
    run, parts = current(), []
    for family, rows, parameters in groups:
        if not isinstance(family, Lookup):
            with running(own := run.subset(rows)):
                values = taken(x, rows)
                values = family.apply(values, parameters, given[rows]) if family else values
            parts.append(Part(rows, values, own))
    if lookups := [group for group in groups if isinstance(group.family, Lookup)]:
        parts.append(_looked_up(x, lookups))
    return parts


def _looked_up(x: Lazy, groups: Sequence[Group]) -> Part:
    """Return one lookup for all the groups, after one pass of histograms for those that need it."""
    tables = np.empty((len(x.shapes), x.shapes[0, 2], 256), np.uint8)
    if counted := [group.rows for group in groups if group.family.tables]:
        counts = _histograms(x, np.sort(np.concatenate(counted)))
    for family, rows, parameters in groups:
        if family.tables:
            tables[rows] = family.tables(counts[rows], parameters)
        else:
            tables[rows] = parameters[:, None]
    rows = np.sort(np.concatenate([group.rows for group in groups]))
    return Part(rows, pointwise.looked_up(taken(x, rows), tables[rows], 2), current().subset(rows))


def _histograms(x: Lazy, rows: Array) -> Array:
    """Return an array of shape (samples, channels, 256) in which only `rows` are set."""
    counts = np.empty((len(x.shapes), x.shapes[0, 2], 256), np.int64)
    with running(current().subset(rows)):
        counts[rows] = histograms(taken(x, rows), [0, 1]).placed(None).batch().numpy()
    return counts


def _compile_all(x: Lazy, effects: Effects) -> None:
    """Run every family on one sample, so that no later batch of a pipeline has to compile."""
    run, choices, effects.compiled = current(), effects.one_of_each(), True
    rows = np.full(len(choices), x.shapes.prod(axis=1).argmax())
    with running(run.subset(rows)):
        copies = taken(x, rows)
        parts = _parts(copies, list(effects.groups(choices)), np.zeros((len(rows), 2)))
        merged(parts, "HWC", x.gpu)
