"""The regions of `multi_paste`: where each comes from, its arguments, and the stage."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.core.errors import ArgumentError, DataError, LayoutError, OgiveError
from ogive.core.ragged import numbered
from ogive.fn import _arguments as read
from ogive.fn._frames import has_frames
from ogive.graph.lazy import Lazy
from ogive.graph.run import check_growth, current, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.pasting import Canvases, Regions
from ogive.kernels.stages.terms import Read


class Pastes:
    """All regions of a batch, in the order of their sample, their frame and their number.

    An image counts as a sequence of one frame, so shapes and strides have the columns FHWC.
    """

    def __init__(self, inputs: list[Lazy], in_ids: Any, output_size: Any) -> None:
        self._inputs, self._crosses_samples = inputs, in_ids is not None
        given = _with_frames(np.array([x.shapes for x in inputs]), 1)
        samples = given.shape[1]
        self._shapes = given[0].copy()
        self._shapes[:, 1:3] = _canvas_sizes(given, output_size)
        if in_ids is None:
            self._counts = np.full(samples, len(inputs))
            ids = np.arange(samples)[:, None].repeat(len(inputs), axis=1)
        else:
            ids, self._counts = _ids(in_ids, samples)
            pasting = self._counts > 0
            self._shapes[pasting, 3] = given[0, ids[pasting, :1].ravel(), 3]
        check_growth(self._shapes, given[0])
        self._frames = self._shapes[:, 0]
        self._sample, place = numbered(self._frames * self._counts)
        self._frame, self._number = np.divmod(place, self._counts[self._sample])
        self._input = self._number * (in_ids is None)
        self._source = ids[self._sample, self._number]
        sources, canvases = given[self._input, self._source], self._shapes[self._sample]
        self._refuse(
            sources[:, ::3] != canvases[:, ::3],
            lambda i: (
                f"its source has {sources[i, 0]} frames of {sources[i, 3]} channels, but the "
                f"output has {canvases[i, 0]} of {canvases[i, 3]}; paste only images that agree"
            ),
            DataError,
        )
        self.source_sizes, self.canvas_sizes = sources[:, 1:3], canvases[:, 1:3]

    def _refuse(self, wrong: Array, reason: Callable[[int], str], kind: type[OgiveError]) -> None:
        """Like `refuse`, for an array with a row for each region."""
        if wrong.any():
            i = int(wrong.any(axis=1).argmax())
            frame = f", frame {self._frame[i]}" * (self._inputs[0].ndim == 4)
            sample = current().sample(self._sample[i])
            raise kind(f"{sample}{frame}, region {self._number[i]}: {reason(i)}")

    def pairs(self, name: str, pixels: Any, fractions: Any, sizes: Array, default: Array) -> Array:
        """Return each region's (y, x), from an argument in `pixels` or in `fractions` of sizes."""
        if pixels is not None:
            return self._read(name, pixels).astype(np.int64)
        if fractions is None:
            return default
        values = self._read(name + "_rel", fractions).astype(np.float32)
        self._refuse(
            (values < 0) | (values > 1),
            lambda i: f"{name}_rel must lie in [0, 1], not {read.shown(values[i])}",
            ArgumentError,
        )
        exact = values * sizes.astype(np.float32)
        return np.asarray(np.minimum(np.ceil(exact) if name == "shapes" else exact, sizes), int)

    def _read(self, name: str, value: Any) -> Array:
        values, lengths = read.ragged_rows(name, value)
        frames = np.ones_like(self._frames)
        if has_frames(value):
            if self._inputs[0].ndim < 4:
                raise LayoutError(f"{name} has a value for each frame, but the input is not FHWC")
            frames = value.shapes[:, 0]
        lengths = np.broadcast_to(lengths, frames.shape)
        refuse(
            ((frames != 1) & (frames != self._frames)) | (lengths != 2 * self._counts * frames),
            lambda i: (
                f"{name} must have shape ({self._counts[i]}, 2), a row for each region, once or "
                f"for each frame, but it holds {lengths[i]} numbers"
            ),
        )
        sample = self._sample
        pair = self._frame % frames[sample] * self._counts[sample] + self._number
        rows = sample[:, None] % max(len(values), 1)
        return np.asarray(read.single(name, values)[rows, 2 * pair[:, None] + [0, 1]])

    def check_fit(self, what: str, start: Array, size: Array, whole: Array) -> None:
        self._refuse(
            (start < 0) | (size < 0) | (start + size > whole),
            lambda i: (
                f"a shape of {size[i].tolist()} at {start[i].tolist()} does not fit {what}, which "
                f"is {whole[i].tolist()}; move the region or shrink it"
            ),
            DataError,
        )

    def pasted(self, start: Array, size: Array, place: Array, dtype: DType) -> Lazy:
        """Copy the regions of `size` from `start` in their source to `place` on their canvas."""
        reads, fused = zip(*map(self._rows, self._inputs), strict=True)
        each = (len(self._shapes), self._inputs[0].ndim)
        strides = _with_frames(np.array([np.broadcast_to(x.strides, each) for x in reads]), 0)
        steps = strides[self._input, self._source]
        offsets = np.array([x.offsets for x in reads])[self._input, self._source]
        offsets += self._frame * steps[:, 0] + np.vecdot(start, steps[:, 1:3])
        channels = self._shapes[self._sample, 3]
        down, across = (place[:, 0], size[:, 0]), (place[:, 1] * channels, size[:, 1] * channels)
        regions = Regions(self._input, offsets, steps[:, 1], *down, *across)
        sample, frame = numbered(self._frames)
        height, width = self._shapes[sample, 1], self._shapes[sample, 2:].prod(axis=1)
        starts = frame * height * width * dtype.itemsize
        canvases = Canvases(sample, starts, height, width, self._counts[sample])

        def plan(kernels: StageKernels, offsets: Array, last: bool) -> Any:
            return kernels.paste(reads, canvases, regions, offsets, dtype, last)

        x, operators = self._inputs[0], (*sum(fused, ()), current().operator)
        stage = Stage("paste", dtype, self._shapes[:, -x.ndim :], plan, operators, gpu=x.gpu)
        return Lazy.of(stage, x.layout)._replace(info=x.info)

    def _rows(self, x: Lazy) -> tuple[Read, tuple[str, ...]]:
        """Return a read of `x` with contiguous rows, and the operators that are fused into it."""
        found, fused = x.read(dense_from=x.ndim - 2)
        if self._crosses_samples and isinstance(found.origin, Stage):
            found.origin.memory()  # A pass would hold only a few of its samples at a time.
        return found, fused


def _with_frames(columns: Array, value: int) -> Array:
    return columns if columns.shape[-1] == 4 else np.insert(columns, 0, value, axis=-1)


def _ids(in_ids: Any, samples: int) -> tuple[Array, Array]:
    """Return each sample's list of sources, padded with zeros, and the length of each list."""
    ids, counts = read.ragged_rows("in_ids", in_ids)
    ids = np.broadcast_to(ids, (samples, ids.shape[1]))
    refuse(
        (ids < 0) | (ids >= samples) | (ids % 1 != 0),
        lambda i: (
            f"in_ids must be whole numbers from 0 to {samples - 1}, the batch's last sample, "
            f"not {read.shown(ids[i])}"
        ),
    )
    return ids.astype(np.int64), np.broadcast_to(counts, samples)


def _canvas_sizes(given: Array, output_size: Any) -> Array:
    if output_size is not None:
        # DALI's programs may pass an image's whole shape, whose channels do not count.
        sizes = read.single("output_size", read.rows("output_size", output_size, [2, 3]))[:, :2]
        refuse(sizes < 0, lambda i: f"output_size must not be negative: {read.shown(sizes[i])}")
        return sizes
    sizes = given[:, :, 1:3]
    refuse(
        (sizes != sizes[:1, :1]).any(axis=0),
        lambda i: (
            f"its images have the sizes {read.shown(sizes[:, i])}, but the first is "
            f"{sizes[0, 0].tolist()}; give output_size"
        ),
        DataError,
    )
    return np.asarray(sizes[0])
