"""Generating the loads of a map kernel.

An operand is loaded as a "tile": `lanes` consecutive positions of a row, for each unrolled channel.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import BOOL, INT8, INT32, UINT8, DType
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.memory import gather, load, prefetch, store
from ogive.kernels.compiler.values import Value, clamp, maximum, minimum, pick, where

Tile: TypeAlias = Sequence[Value]
"""One vector per channel."""
Row: TypeAlias = Callable[[Value], Tile]
"""Returns the tile that starts at a given position of the current row."""

_AHEAD = 2048


class Bounds(NamedTuple):
    axes: tuple[int, ...]
    """The loops along which a box does not cover the whole output."""
    live: range
    """The channels that lie inside the box."""


class Access(NamedTuple):
    """The properties of an operand that all samples share, which are compiled into the kernel."""

    origin: int
    pitch: int | None
    """The stride along a row, in values, or None if it is large or differs between samples."""
    gap: int | None
    """The stride between interleaved channels, in values, or None if they are not interleaved."""
    reversible: bool
    fixed: bool
    """Whether the operand depends only on the channel, so that it is loaded once."""
    bounds: Bounds
    border: str


class Tiling(NamedTuple):
    code: Code
    lanes: int
    channels: int
    interleaved: bool
    """Whether a tile's channels are interleaved, as in pixels.

    If not, each vector is one channel.
    """
    short: bool
    """Whether a row may be shorter than a tile."""

    def places(self, interleaved: bool | None = None) -> list[list[tuple[int, int]]]:
        """Return the channel and position of each lane of each vector."""
        pairs = [(c, x) for c in range(self.channels) for x in range(self.lanes)]
        if self.interleaved if interleaved is None else interleaved:
            pairs.sort(key=lambda pair: pair[1])
        return [pairs[at : at + self.lanes] for at in range(0, len(pairs), self.lanes)]

    def arranged(self, vectors: Tile, lane_of: Callable[[int, int], int]) -> Tile:
        """Shuffle `vectors` into a tile, with each value from lane `lane_of(channel, position)`."""
        return [pick(vectors, [lane_of(*place) for place in row]) for row in self.places()]

    def of_channels(self, planes: Tile) -> Tile:
        """Build a tile from one vector or scalar per channel."""
        planes = [plane.spread(self.lanes) for plane in planes]
        return (
            self.arranged(planes, lambda c, x: c * self.lanes + x) if self.interleaved else planes
        )

    def slot(self, channel: int, position: Value) -> Value:
        """Return the index of a value in a tile that has been stored to memory."""
        if self.interleaved:
            return position * self.channels + channel
        return position + channel * self.lanes


class _Limits:
    """The bounds of a box, read from a row of the job table."""

    def __init__(self, fields: Iterator[Value], bounds: Bounds) -> None:
        lows = [next(fields) for _ in bounds.axes]
        self.along = {
            axis: (low, next(fields)) for axis, low in zip(bounds.axes, lows, strict=True)
        }

    def in_row(self, index: Sequence[Value], end: Value) -> tuple[Value, Value]:
        """Return the range of a row's positions that lie in the box and before `end`."""
        low, high = self.along.get(len(index), (end.like(0), end))
        high = minimum(high, end)
        for axis, at in enumerate(index):
            if axis in self.along:
                high = where((at >= self.along[axis][0]) & (at < self.along[axis][1]), high, 0)
        return low, high


def located(at: Value, low: Value, high: Value, border: str) -> Value:
    """Map the index `at` into the range from `low` to `high`, by the rule `border`."""
    if border == "clamp":
        return clamp(at, low, high - 1)
    size = high - low
    period = {"wrap": size, "reflect": size * 2, "reflect_101": maximum(size * 2 - 2, 1)}[border]
    phase = (at - low) % period
    phase = where(phase < 0, phase + period, phase)
    return low + where(phase < size, phase, period - phase - int(border == "reflect"))


class Mask(NamedTuple):
    """The part of a tile that lies in a box: positions `low` up to `high` of the live channels."""

    tiling: Tiling
    bounds: Bounds
    low: Value
    high: Value

    def chosen(self, inside: Tile, outside: Tile) -> Tile:
        code, lanes, places = self.tiling.code, self.tiling.lanes, self.tiling.places()
        live = [code.constant([c in self.bounds.live for c, _ in row], BOOL) for row in places]
        inside = list(map(where, live, inside, outside))
        if not self.bounds.axes:
            return inside

        def blended() -> Tile:
            dtype = INT8 if inside[0].dtype.itemsize == 1 else INT32
            low, high = (clamp(edge, 0, lanes).to(dtype) for edge in (self.low, self.high))
            positions = [code.constant([x for _, x in row], dtype) for row in places]
            return list(map(where, [(x >= low) & (x < high) for x in positions], inside, outside))

        # Few tiles cross an edge, so test for the two uniform cases before blending.
        return code.choose(
            (self.low >= lanes) | (self.high <= 0),
            lambda: outside,
            lambda: code.choose(
                (self.low <= 0) & (self.high >= lanes), lambda: inside, blended, True
            ),
        )


def masker(
    tiling: Tiling, fields: Iterator[Value], bounds: Bounds
) -> Callable[[Sequence[Value], Value], Callable[[Value], Mask]]:
    """Return a function `f` such that `f(row index, row end)(tile start)` is the tile's mask."""
    limits = _Limits(fields, bounds)

    def row(index: Sequence[Value], end: Value) -> Callable[[Value], Mask]:
        low, high = limits.in_row(index, end)
        return lambda start: Mask(tiling, bounds, low - start, high - start)

    return row


class Reader:
    """Loads the tiles of an operand. It never reads outside the operand's own memory."""

    def __init__(
        self,
        tiling: Tiling,
        fields: Iterator[Value],
        loops: int,
        base: Value,
        access: Access,
        dtype: DType,
    ) -> None:
        self.tiling, self.code, self.access = tiling, tiling.code, access
        self.logical, self.dtype = dtype, UINT8 if dtype is BOOL else dtype
        self.address = base + next(fields)
        *self.strides, self.stride, self.gap = (next(fields) for _ in range(loops + 1))
        self.limits = _Limits(fields, access.bounds)
        # The hardware prefetcher misses short, cropped and reversed rows, so prefetch a later row.
        row = self.strides[-1] if self.strides else self.stride.like(_AHEAD * 8)
        rows = row * (_AHEAD / maximum(abs(row), 1) + 1)
        self.ahead = where(
            abs(row) < _AHEAD * 4, rows, where(self.stride < 0, row.like(-_AHEAD), _AHEAD)
        )
        self.fixed = self._broadcast(self.address) if access.fixed else None

    def __call__(self, index: Sequence[Value], end: Value) -> Row:
        """Start the row at `index` of the outer loops."""
        if (fixed := self.fixed) is not None:
            return lambda _: fixed
        address, along, border = self.address, self.limits.along, self.access.border
        for axis, (at, stride) in enumerate(zip(index, self.strides, strict=True)):
            if border != "void" and axis in along:
                at = located(at, *along[axis], border)
            address += at * stride
        if border == "void":
            low, high = self.limits.in_row(index, end)
        elif len(index) in along:
            low, high = along[len(index)]
        else:
            low, high, border = end.like(0), end, "void"
        if self.access.pitch == 0:
            same = self.code.choose(low < high, lambda: self._broadcast(address), self._nothing)
            return lambda _: same
        if not (along or self.tiling.short):
            return lambda start: self._typed(self._whole(address, start))
        return lambda start: self._typed(
            self.code.choose(
                (start >= low) & (start + self.tiling.lanes <= high),
                lambda: self._whole(address, start),
                lambda: self._at_edge(address, start, low, high, border),
                likely=True,
            )
        )

    def _typed(self, tile: Tile) -> Tile:
        return [vector.to(self.logical) for vector in tile]

    def _zeros(self) -> Value:
        return self.code.constant(0, self.dtype, self.tiling.lanes)

    def _nothing(self) -> Tile:
        return self._typed([self._zeros()] * self.tiling.channels)

    def _by_channel(self, address: Value, read: Callable[[Value], Value]) -> Tile:
        return self.tiling.of_channels(
            [
                read(address + self.gap * c) if c in self.access.bounds.live else self._zeros()
                for c in range(self.tiling.channels)
            ]
        )

    def _broadcast(self, address: Value) -> Tile:
        return self._typed(self._by_channel(address, lambda at: load(at, self.dtype)))

    def _whole(self, address: Value, start: Value) -> Tile:
        code, access, lanes, size = self.code, self.access, self.tiling.lanes, self.dtype.itemsize
        pitch, live = access.pitch, access.bounds.live
        if pitch is None or not live:
            return self._by_channel(
                address + start * self.stride,
                lambda at: gather([at + self.stride * x for x in range(lanes)], self.dtype),
            )
        if access.reversible:
            address += start * self.stride + minimum(self.stride, 0) * (lanes - 1)
        else:
            address += start * (pitch * size)
        # Cover each group of channels with whole vectors, moving the last one back so that it does
        # not overrun.
        gap = access.gap or 0
        groups = [live] if access.gap is not None else [range(c, c + 1) for c in live]
        vectors: list[Value] = []
        found: dict[tuple[int, int], int] = {}
        for group in groups:
            first = min(group, key=lambda c: c * gap)
            span = (lanes - 1) * pitch + abs(gap) * (len(group) - 1) + 1
            starts = [min(at, span - lanes) for at in range(0, span, lanes)]
            for c in group:
                for x in range(lanes):
                    at = (c - first) * gap + x * pitch
                    found[c, x] = (len(vectors) + at // lanes) * lanes + at - starts[at // lanes]
            lowest = address + self.gap * first
            vectors += [load(lowest + at * size, self.dtype, lanes) for at in starts]
            for at in range(0, span * size, 64):
                prefetch(lowest + self.ahead + at)

        def tile(backwards: bool) -> Tile:
            return self.tiling.arranged(
                vectors,
                lambda c, x: found[c if c in live else live[0], lanes - 1 - x if backwards else x],
            )

        if not access.reversible:
            return tile(False)
        return code.choose(self.stride < 0, lambda: tile(True), lambda: tile(False))

    def _at_edge(self, address: Value, start: Value, low: Value, high: Value, border: str) -> Tile:
        if border != "void":
            return self._partial(address, start, low, high, border)
        lanes = self.tiling.lanes

        def crossing() -> Tile:
            return self.code.choose(
                high - low >= lanes,
                lambda: self._shifted(address, start, clamp(start, low, high - lanes)),
                lambda: self._partial(address, start, low, high, border),
            )

        outside = (start >= high) | (start + lanes <= low)
        return self.code.choose(outside, lambda: [self._zeros()] * self.tiling.channels, crossing)

    def _shifted(self, address: Value, start: Value, inside: Value) -> Tile:
        """Load the nearest whole tile, which starts at `inside`, and shift it into place."""
        code, tiling, size = self.code, self.tiling, self.dtype.itemsize
        nbytes = tiling.channels * tiling.lanes * size
        room = code.buffer(3 * nbytes) + nbytes
        vectors = [room + c * tiling.lanes * size for c in range(tiling.channels)]
        for at, vector in zip(vectors, self._whole(address, inside), strict=True):
            store(at, vector)
        shift = tiling.slot(0, clamp(start - inside, -tiling.lanes, tiling.lanes)) * size
        return [load(at + shift, self.dtype, tiling.lanes) for at in vectors]

    def _partial(self, address: Value, start: Value, low: Value, high: Value, border: str) -> Tile:
        """Assemble, value by value, a tile that reaches past an edge."""
        code, tiling, size = self.code, self.tiling, self.dtype.itemsize
        room = code.buffer(tiling.channels * tiling.lanes * size)
        vectors = [room + c * tiling.lanes * size for c in range(tiling.channels)]
        for vector in vectors:
            store(vector, self._zeros())
        first, last = start, start + tiling.lanes
        if border == "void":
            first, last = maximum(first, low), minimum(last, high)
        with code.loop(first, last) as x:
            at = address + (x if border == "void" else located(x, low, high, border)) * self.stride
            for c in self.access.bounds.live:
                value = load(at + self.gap * c, self.dtype)
                store(room + tiling.slot(c, x - start) * size, value)
        return [load(vector, self.dtype, tiling.lanes) for vector in vectors]
