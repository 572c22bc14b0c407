"""Spectral stages: FFTs and matrix products along one axis.

Consecutive transforms, and the arithmetic between them, are fused into one stage.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import FLOAT32, Array
from ogive.graph import pointwise
from ogive.graph.lazy import Lazy
from ogive.graph.run import check_growth, current
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages import spectral
from ogive.kernels.stages.spectral import Frames, Transform
from ogive.kernels.stages.terms import Apply, Read, Scalar, Term, walk

_LARGEST_KEPT = 8 << 20
"""A spectrum of more bytes is not stored but computed twice: for its peak, then for its values."""


class _Recipe(NamedTuple):
    """The input of a spectral stage, how it is cut into frames, and the transforms that follow."""

    read: Read
    given: Array
    frames: Frames | None
    transforms: tuple[Transform, ...]
    axis: int
    operators: tuple[str, ...]

    def then(self, transform: Transform, operators: Sequence[str]) -> "_Recipe":
        return self._replace(
            transforms=(*self.transforms, transform), operators=(*self.operators, *operators)
        )


class _Spectral(Stage):
    def __init__(self, recipe: _Recipe, shapes: Array, gpu: Any) -> None:
        def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
            return kernels.spectral(*recipe[:4], shapes, recipe.axis, offsets)

        extra = 16 * recipe.given.prod(axis=1)
        super().__init__("spectral", FLOAT32, shapes, plan, recipe.operators, extra, gpu)
        self.recipe = recipe

    def absorbed(self, term: Term, whole: Read, operators: Sequence[str]) -> Stage | None:
        axis = self.recipe.axis

        def fits(node: Term) -> bool:
            if isinstance(node, Read) and node is not whole:
                stored = node.box is None and not isinstance(node.origin, Stage)
                return stored and not np.delete(node.strides, axis, axis=1).any()
            return isinstance(node, Read | Scalar) or (
                isinstance(node, Apply) and node.name != "channel"
            )

        nodes = walk(term)
        if term.dtype is not FLOAT32 or self._memory is not None or not all(map(fits, nodes)):
            return None
        if not any(node is whole for node in nodes):
            return None
        recipe = self.recipe.then(spectral.formula(term, whole), operators)
        return _Spectral(recipe, self.shapes, self.gpu)


def _floats(x: Lazy) -> Lazy:
    return x._replace(term=pointwise.cast(x.term, FLOAT32))


def _pending(x: Lazy) -> _Recipe | None:
    """Return the recipe of `x` if it is the output of a spectral stage that has not run yet."""
    origin = x.staged().origin if x.whole and isinstance(x.whole.origin, _Spectral) else None
    return origin.recipe if isinstance(origin, _Spectral) and origin._memory is None else None


def _result(x: Lazy, recipe: _Recipe, shapes: Array, layout: str) -> Lazy:
    check_growth(shapes, x.shapes)
    info = x.info._replace(scale=None)
    return Lazy.of(_Spectral(recipe, shapes, x.gpu), layout)._replace(info=info)


def framed(
    x: Lazy, frames: Frames, transforms: Sequence[Transform], shapes: Array, layout: str
) -> Lazy:
    """Cut signals into frames and transform them. `layout` is "ft" or "tf"."""
    read, operators = _floats(x).read()
    operators = (*operators, current().operator)
    recipe = _Recipe(read, x.shapes, frames, tuple(transforms), layout.index("f"), operators)
    return _result(x, recipe, shapes, layout)


def transformed(x: Lazy, axis: int, transform: Transform, size: int) -> Lazy:
    """Turn each line along `axis`, which is equally long in all samples, into `size` values."""
    x = _floats(x)
    recipe = _pending(x)
    if recipe is None or recipe.axis != axis:
        read, operators = x.read()
        recipe = _Recipe(read, x.shapes, None, (), axis, operators)
    shapes = x.shapes.copy()
    shapes[:, axis] = size
    return _result(x, recipe.then(transform, [current().operator]), shapes, x.layout)


def long_powers(x: Lazy, size: int, root: bool) -> Lazy:
    """Return the power spectra of long lines along the last axis, one at a time on the host."""
    (read, operators), shapes = _floats(x).read(), x.shapes.copy()
    lines, shapes[:, -1] = shapes[:, :-1].prod(axis=1), size // 2 + 1

    def plan(_: StageKernels, offsets: Array, __: bool) -> Any:
        return spectral.plan_long_lines(read, lines, size, root, offsets)

    operators = (*operators, current().operator)
    stage = Stage("spectral", FLOAT32, shapes, plan, operators, 16 * size * lines)
    return Lazy.of(stage, x.layout)._replace(info=x.info._replace(scale=None))


def ragged_powers(x: Lazy, axis: int, root: bool) -> Lazy:
    """Return the power spectra of lines whose length differs between samples, on a GPU."""
    (read, operators), given, shapes = _floats(x).read(), x.shapes, x.shapes.copy()
    shapes[:, axis] = given[:, axis] // 2 + 1

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        assert kernels.ragged_powers is not None
        return kernels.ragged_powers(read, given, axis, root, offsets)

    stage = Stage("spectral", FLOAT32, shapes, plan, (*operators, current().operator), gpu=x.gpu)
    return Lazy.of(stage, x.layout)._replace(info=x.info._replace(scale=None))


def with_peaks(x: Lazy) -> tuple[Lazy, Term]:
    """Return `x` as float32, and each sample's greatest value, or 0 if that is greater."""
    x = _floats(x)
    recipe = _pending(x)
    if recipe and x.gpu is None and 4 * x.shapes.prod(axis=1).max(initial=0) > _LARGEST_KEPT:
        peaks = peaks_of(transformed(x, recipe.axis, spectral.PEAK, 1))
        return x, pointwise.scalar(peaks.batch().numpy(), FLOAT32)
    x = x.staged() if x.origin is None else x
    peaks = peaks_of(x)
    return x, Read(FLOAT32, peaks, peaks.offsets, np.zeros_like(x.shapes))


def peaks_of(x: Lazy) -> Stage:
    """Return the stage for the greatest value of each float32 sample, or 0 if that is greater."""
    read, sizes = x.read()[0], x.shapes.prod(axis=1)

    def plan(kernels: StageKernels, offsets: Array, _: bool) -> Any:
        return kernels.peaks(read, sizes, offsets)

    return Stage("peak", FLOAT32, x.shapes[:, :0], plan, extra=4 * sizes, gpu=x.gpu)
