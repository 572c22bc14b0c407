"""Planning a spectral stage: a chain of transforms along one axis of float32 samples."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit import long_fourier
from ogive.kernels.emit.formula import FormulaStep
from ogive.kernels.emit.fourier import LANES, fourier_of, is_direct
from ogive.kernels.emit.peaks import peak_kernel
from ogive.kernels.emit.spectral import Chain, Formula, Link, Matrix, Peak, Power, spectral_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of
from ogive.kernels.stages.terms import Read, Scalar, Term, steps_of

_LONGEST_TILED = 1 << 13
_LONGEST_LINE = 1 << 22


def fft_method(size: int, last: bool) -> str | None:
    """Choose the FFT kernel for lines of `size`, or return None to leave them to NumPy.

    "tiles" transforms one line per vector lane. Long lines are usually too few to fill the lanes,
    so along the `last` axis they are transformed "alone", one at a time. Each size needs its own
    compiled kernel, so only sizes with small prime factors get one.
    """
    if size <= _LONGEST_TILED:
        return "tiles" if is_direct(size) else None
    return "alone" if last and size <= _LONGEST_LINE and long_fourier.takes(size) else None


class Frames(NamedTuple):
    """Windowed frames of a signal: frame t starts at `t * step - lead`."""

    window: Array
    step: int
    lead: int
    border: str
    padded: int = 0
    """The length to which shorter signals are filled with zeros, before the border begins."""
    preemphasis: float | None = None
    """If given, each frame loses its mean and is pre-emphasised before the window, as in Kaldi.

    The frames must then lie inside the signal.
    """


class Transform(NamedTuple):
    """One link of a spectral chain, with the data that it needs at run time."""

    link: Link
    arrays: Sequence[Array] = ()
    """The matrices of a product."""
    chosen: Array | None = None
    """The index of the matrix for each sample, or one index for all."""
    leaves: Sequence[Read | Scalar] = ()
    """The leaves of a formula other than its input, in the order of its steps."""


PEAK = Transform(Peak())


def _addresses(arrays: Sequence[Array]) -> Array:
    return np.array([array.ctypes.data for array in arrays], np.int64)


def power(size: int, root: bool) -> Transform:
    return Transform(Power(size, root))


def banded(matrix: Array, group: int) -> Array:
    """Pack a matrix for `product`, without the zeros at the ends of each `group` of rows."""
    parts = []
    padded = np.pad(matrix.astype(np.float32), [(0, -len(matrix) % group), (0, 0)])
    for rows in padded.reshape(-1, group, matrix.shape[1]):
        used = np.flatnonzero(rows.any(axis=0))
        first, end = (used[0], used[-1] + 1) if len(used) else (0, 0)
        parts += [np.array([first, end - first], np.int32), rows[:, first:end].T.ravel()]
    return np.concatenate([part.view(np.int32) for part in parts])


def product(matrices: Sequence[Array], chosen: Array, rows: int, group: int) -> Transform:
    """Multiply each sample by its `chosen` matrix. The matrices come from `banded`."""
    return Transform(Matrix(rows, group), matrices, chosen)


def formula(term: Term, given: Read) -> Transform:
    """Apply an elementwise term to the input `given`.

    Its other leaves must be in memory, and may vary only along the transformed axis.
    """
    leaves = []

    def leaf(node: Any) -> FormulaStep:
        if node is given:
            return FormulaStep("input", node.dtype)
        leaves.append(node)
        return FormulaStep("scalar" if isinstance(node, Scalar) else "bins", node.dtype)

    return Transform(Formula(steps_of(term, leaf)), leaves=leaves)


def _leaf_fields(leaf: Read | Scalar, axis: int) -> list[Array]:
    if isinstance(leaf, Scalar):
        return [as_fields(leaf.values)]
    return [leaf.offsets, leaf.strides[:, axis]]


def _strides(shapes: Array, axis: int) -> tuple[Array, Array, list[Array]]:
    """Return the numbers of planes and frames, and the strides of a plane, a frame and a value."""
    outer, inner = shapes[:, :axis].prod(axis=1), shapes[:, axis + 1 :].prod(axis=1)
    one, size = np.ones(1, np.int64), 4 * shapes[:, axis]
    if axis + 1 == shapes.shape[1]:
        return one, outer, [0 * one, size, 4 * one]
    return outer, inner, [size * inner, 4 * one, 4 * inner]


def plan_spectral(
    read: Read,
    given: Array,
    frames: Frames | None,
    transforms: Sequence[Transform],
    shapes: Array,
    axis: int,
    offsets: Array,
) -> Launch:
    """Plan to transform the `frames` of dense signals, or else `axis` of dense samples."""
    planes, count, strides = _strides(shapes, axis)
    rows = axis + 1 == shapes.shape[1]
    columns = [np.zeros(1, np.int64), count, planes, read.offsets]
    if frames is None:
        length = int(given[0, axis])
        columns += [*_strides(given, axis)[2], offsets, *strides]
    else:
        length = len(frames.window)
        columns += [np.array([[0, 4 * frames.step, 4]]), offsets, *strides, given.prod(axis=1)]
        columns += [np.array([[frames.lead, frames.padded, frames.window.ctypes.data]])]
    tables = []
    for link, arrays, chosen, leaves in transforms:
        if isinstance(link, Power):
            tables.append(fourier_of(link.size).tables)
            columns.append(_addresses(tables[-1:]))
        elif isinstance(link, Matrix):
            columns.append(_addresses(arrays)[chosen])
        columns += [field for leaf in leaves for field in _leaf_fields(leaf, axis)]
    links = tuple((type(x.link).__name__, x.link) for x in transforms)
    chain = Chain(length, None, rows, rows, links)
    if frames is not None:
        chain = Chain(length, frames.border, True, rows, links, frames.preemphasis)
    samples = np.flatnonzero(shapes.prod(axis=1))
    pieces = (planes * count * (chain.buffer_bytes // LANES) // JOB_BYTES)[samples]
    table, samples = cut(table_of(len(shapes), columns)[samples], samples, 0, 1, pieces, 4 * LANES)
    kernel, keeps = spectral_kernel(chain), (frames, transforms, tables)
    return Launch(kernel, table, samples, [read.origin], 2 * chain.buffer_bytes, keeps)


def plan_long_lines(read: Read, lines: Array, size: int, root: bool, offsets: Array) -> Launch:
    """Plan the power spectra of dense lines of a size that `long_fourier.takes`."""
    tables = [long_fourier.lane_tables(size), long_fourier.twiddles_of(size)]
    columns = [np.zeros(1, np.int64), lines, read.offsets, offsets, _addresses(tables)[None]]
    samples = np.arange(len(lines))
    table, samples = cut(
        table_of(len(lines), columns), samples, 0, 1, 8 * size * lines // JOB_BYTES, 1
    )
    kernel, working = long_fourier.long_power_kernel(size, root), long_fourier.working_bytes(size)
    return Launch(kernel, table, samples, [read.origin], working, tables)


def plan_peaks(read: Read, sizes: Array, offsets: Array) -> Launch:
    """Plan to write the greatest value of each dense sample, or 0 if that is greater."""
    table = table_of(len(sizes), [read.offsets, offsets, sizes])
    return Launch(peak_kernel(), table, np.arange(len(sizes)), [read.origin])
