"""Describing GPU tensors as a table of segments, which one kernel launch walks tile by tile.

A "segment" is a tensor or a box of one. Its kept axes and its reduced axes are each merged into as
few "levels" as their strides allow, innermost first. A tile covers `height` slices, and
`depth * width` consecutive values of each.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import torch

from ogive.core.block import Block
from ogive.core.boxes import boxes
from ogive.core.devices import upload
from ogive.core.dtypes import Array, DType
from ogive.core.spans import Span
from ogive.kernels.coding import nodata_bits
from ogive.kernels.gpu.launch import processors, stream_key

# A row of the table holds: the segment's range of tiles; the number of values of a slice before it
# and in it; nodata, as `nodata_bits` gives it; the addresses of the values, mask and output; and
# the levels, each as a size and three strides.
FIRST_TILE, END_TILE, START, LENGTH, SELECT, NODATA, NODATA_SPAN, ADDRESSES = range(8)
VALUES, MASK, OUT = range(3)
LEVELS, LEVEL = ADDRESSES + 3, 4

LONGEST = (1 << 31) - (1 << 25)
"""The most values of a slice in one block, so that positions and counts fit 32 bits."""
SHORT = 1 << 14
"""A slice of at most this many values fits in the registers of one program."""
THREADS = 128
PROGRAMS = 8
"""The number of programs to launch per multiprocessor."""
MOST_PARTS = 2048

Levels = tuple[tuple[int, ...], ...]


class Format(NamedTuple):
    name: str
    kind: str
    bits: int
    largest: int


@cache
def format_of(dtype: DType) -> Format:
    return Format(dtype.name, dtype.kind, 8 * dtype.itemsize, dtype.largest)


class View(NamedTuple):
    """The properties of a table's segments that are compiled into a kernel."""

    stored: Format
    pooled: Format
    """The format that values are converted to as they are loaded."""
    absolute: bool
    masked: bool
    nodata: bool
    many: bool
    kept: int
    reduced: int
    """The numbers of kept and of reduced levels."""
    adjacent: str
    """Whether values are contiguous "along" a slice, "across" the slices, or neither ("")."""
    vector: int
    """The number of contiguous values that one instruction loads."""
    ragged: bool
    """Whether a segment may start or end within a vector."""
    alike: bool
    """Whether the mask and the output have the strides and the alignment of the values."""
    depth: int
    height: int
    width: int

    @property
    def marked(self) -> bool:
        """Tells `Kernel` to wrap the fields in `tl.constexpr`, since kernels pass them on."""
        return True


class Segments(NamedTuple):
    """The values of a `Block` on a GPU, together with its mask and nodata."""

    table: Any
    view: View
    tiles: int
    slices: int
    length: int
    owners: Any = None
    """The tensors whose addresses the table holds."""

    @property
    def device(self) -> Any:
        return self.table.device

    @property
    def size(self) -> int:
        return self.slices * self.length

    @property
    def groups(self) -> int:
        return -(-self.slices // self.view.height)

    def parts(self, copies: int = 1) -> int:
        """Return how many programs must share each group of slices to fill the device."""
        wanted = PROGRAMS * processors(self.device) // (self.groups * copies)
        return max(1, min(wanted, self.tiles // 2, MOST_PARTS))

    def walk(self, parts: int) -> tuple[Any, ...]:
        """Return the arguments with which every kernel begins."""
        return self.table, self.tiles, parts, self.slices


def opened(block: Block, absolute: bool) -> tuple[Segments, View]:
    segments: Any = block.values
    return segments, _magnitudes(segments.view) if absolute else segments.view


@cache
def _magnitudes(view: View) -> View:
    return view._replace(absolute=True)


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def plain_block(tensors: Sequence[Any], sizes: Sequence[int], dtype: DType) -> Block:
    """Return contiguous, non-empty tensors of one dtype and device as a block with one slice."""
    zeros, addresses = repeat(0), map(torch.Tensor.data_ptr, tensors)
    rows = tuple(zip(addresses, zeros, zeros, sizes, repeat(1), zeros, zeros, strict=False))
    return _block(_Kind(tensors[0].device, dtype, dtype, None, 0, 1), rows, tensors)


def blocks_of(
    spans: Iterable[Span], dtype: DType, longest: int = 1 << 62, ordered: bool = False
) -> Iterator[Block]:
    """Combine non-empty spans into few blocks, each with at most `longest` values per slice.

    If `ordered`, positions are counted in C order. A span's `hidden` field holds the output tensor,
    if there is one.
    """
    kinds: dict[_Kind, tuple[list[tuple[int, ...]], list[Any]]] = {}
    room = longest = min(longest, LONGEST)
    for span in (part for whole in spans for part in _cut(whole, longest)):
        tensors = [None if x is None else x.tensor for x in span[:3]]  # type: ignore[attr-defined]
        strides = tuple(None if x is None else x.stride() for x in tensors)
        kept, reduced, length, levels = _levels(span.values.shape, strides, span.kept, ordered)
        if kinds and (length > room or ordered):
            yield from (_block(kind, tuple(rows), owners) for kind, (rows, owners) in kinds.items())
            kinds, room = {}, longest
        device: Any = span.values.tensor.device  # type: ignore[attr-defined]
        kind = _Kind(device, span.dtype, dtype, span.nodata, kept, reduced, span.where is not None)
        rows, owners = kinds.setdefault(kind, ([], []))
        rows.append((*(0 if x is None else x.data_ptr() for x in tensors), *levels))
        owners += tensors
        room -= length
    yield from (_block(kind, tuple(rows), owners) for kind, (rows, owners) in kinds.items())


def _cut(span: Span, longest: int) -> Iterator[Span]:
    if span.values.size <= longest:
        yield span
        return
    for box in boxes(span.sizes(False), longest):
        parts = iter(box)
        yield span.cut(
            tuple(
                slice(0, size) if kept else next(parts)
                for size, kept in zip(span.values.shape, span.kept, strict=True)
            )
        )


@lru_cache(maxsize=1024)
def _levels(
    shape: tuple[int, ...], strides: Any, kept: tuple[bool, ...], ordered: bool
) -> tuple[int, int, int, tuple[int, ...]]:
    """Return how many levels are kept and reduced, the length of a slice, and all the levels."""
    axes = list(zip(shape, *(x or repeat(0) for x in strides), strict=False))[::-1]
    inner, outer = (
        [axis for axis, keep in zip(axes, kept[::-1], strict=True) if keep is wanted]
        for wanted in (False, True)
    )
    if not ordered:
        inner.sort(key=lambda axis: axis[1] or math.inf)
    first, second = _joined(outer), _joined(inner) or [(1, 0, 0, 0)]
    length = math.prod(level[0] for level in second)
    return len(first), len(second), length, sum(first + second, ())


def _joined(axes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    levels: list[tuple[int, ...]] = []
    for size, *strides in axes:
        if levels and strides == [levels[-1][0] * stride for stride in levels[-1][1:]]:
            levels[-1] = levels[-1][0] * size, *levels[-1][1:]
        elif size > 1:
            levels.append((size, *strides))
    return levels


class _Kind(NamedTuple):
    """What the segments of one table share."""

    device: Any
    stored: DType
    pooled: DType
    nodata: float | None
    kept: int
    reduced: int
    masked: bool = False


def _block(kind: _Kind, rows: Levels, owners: Any) -> Block:
    values: Any = Segments(*_tabled(kind, rows, stream_key(kind.device)), owners)
    return Block(values=values, dtype=kind.pooled)


@lru_cache(maxsize=256)
def _tabled(kind: _Kind, rows: Levels, _: int) -> tuple[Any, View, int, int, int]:
    """Build and upload a table. It is cached, since a loop's batches reuse a few addresses."""
    table = np.zeros((len(rows), ADDRESSES + len(rows[0])), np.int64)
    table[:, ADDRESSES:] = rows
    addresses, levels = table[:, ADDRESSES:LEVELS], table[:, LEVELS:].reshape(len(rows), -1, LEVEL)
    slices, lengths = int(levels[0, : kind.kept, 0].prod()), levels[:, kind.kept :, 0].prod(axis=1)
    length = int(lengths.sum())
    adjacent, vector, ragged, alike = _vectors(kind, addresses, levels)
    tile = _tile(adjacent, vector, kind.pooled.itemsize, slices, -(-length // len(rows)))
    view = View(
        format_of(kind.stored), format_of(kind.pooled), False, kind.masked, kind.nodata is not None,
        len(rows) > 1, kind.kept, kind.reduced, adjacent, vector, ragged, alike, *tile,
    )  # fmt: skip
    skipped = addresses[:, VALUES] % 16 // kind.stored.itemsize * ragged
    tiles = -(-(skipped + lengths) // (view.depth * view.width))
    table[:, END_TILE], table[:, LENGTH] = tiles.cumsum(), lengths
    table[:, FIRST_TILE], table[:, START] = table[:, END_TILE] - tiles, lengths.cumsum() - lengths
    if kind.nodata is not None:
        table[:, SELECT:ADDRESSES] = nodata_bits(kind.nodata, kind.stored)
    return upload(table, kind.device), view, int(table[-1, END_TILE]), slices, length


def _vectors(kind: _Kind, addresses: Array, levels: Array) -> tuple[str, int, bool, bool]:
    """Return a view's `adjacent`, `vector`, `ragged` and `alike`."""
    size, others = kind.stored.itemsize, addresses[0, 1:] != 0
    alike = bool((levels[:, :, 2:] == levels[:, :, 1:2] * others).all())
    alike = alike and not (addresses[:, 1:] % 16).any()
    if kind.kept and (levels[:, 0, 1] == 1).all():
        adjacent, level, widest = "across", 0, min(4, 16 // size)
    elif ((levels[:, kind.kept, 1] == 1) | (levels[:, kind.kept, 0] == 1)).all():
        adjacent, level, widest = "along", kind.kept, 16 // size
    else:
        return "", 1, False, alike
    steps = levels[:, :, 1].copy()
    steps[:, level] = levels[:, level, 0] | addresses[:, VALUES] // size
    bits = int(np.bitwise_or.reduce(steps, axis=None)) | widest
    if levels.shape[1] == 1 and not others.any():
        return adjacent, widest, bits & -bits < widest, alike
    return adjacent, bits & -bits, False, alike


def _tile(adjacent: str, vector: int, size: int, slices: int, length: int) -> tuple[int, int, int]:
    """Return the depth, height and width of a tile, in which each thread has about 64 bytes."""
    depth = max(1, min(64 // size, 32 if vector > 4 else 16) // vector)
    # Round the sizes up, because each tile shape needs its own compilation.
    slices, length = power_of_two(slices), 1 << (max(length - 1, 0).bit_length() + 1 & -2)
    if adjacent == "across":
        height = min(slices, 32 * vector if length > 64 else THREADS * vector)
        width = THREADS * vector // height
        return max(1, min(depth, length // width)), height, width
    if slices == 1:
        return depth, 1, THREADS * vector
    depth = min(depth, max(1, length // (4 * vector)))
    lanes = max(1, min(THREADS, length // (depth * vector)))
    return depth, THREADS // lanes, lanes * vector
