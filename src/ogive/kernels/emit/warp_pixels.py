"""How a warp loads its source pixels and stores its output pixels.

Small pixels are loaded as words, eight pixels to a vector, and then split into a vector for each
channel. Others are taken one at a time, with the channels in the lanes. The arithmetic between the
load and the store is the same, so the choice changes no bit.

A word may be longer than the pixels in it. It then covers bytes between the first and the last
pixel of the plane, and never any beyond them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

from ogive.core.dtypes import INT32, INT64, UINT8, UINT32, UINT64, DType, named
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.memory import gather, load, store
from ogive.kernels.compiler.values import Value, maximum, minimum, pick, where
from ogive.kernels.emit.warp_taps import FILLING, LANES

_WIDE_ORDER = (0, 1, 4, 5, 2, 3, 6, 7)
"""In this order, x86 narrows 64-bit words without crossing the halves of a register."""


class Warping(NamedTuple):
    """What a warp's kernel is compiled for."""

    source: DType
    work: DType
    output: DType
    mapping: str
    parameters: int
    """The number of the mapping's parameters."""
    interpolation: str
    border: str
    rank: int
    """The number of axes that are warped."""
    outer: int
    """The number of leading axes, which index the planes."""
    reals: tuple[DType, ...]
    """The dtypes of positions that the jobs use."""
    access: str
    """A key of `ACCESSES`."""
    channels: int
    """The number of channels that are handled together."""


class Saved(NamedTuple):
    """The place on the stack of a number for each of some consecutive output pixels."""

    address: Value
    dtype: DType

    def read(self, lanes: int) -> Value:
        return load(self.address, self.dtype, lanes)


class Plane(NamedTuple):
    """A source image or volume. Axes are in the order x, y, z."""

    address: Value
    extents: Sequence[Value]
    strides: Sequence[Value]
    """In bytes, and 0 along an axis of one pixel."""
    channels: Value
    fill: Value
    """The address of the fill value of each channel, in the output's dtype."""


Tap: TypeAlias = tuple[int, ...]
"""Which tap along each axis."""
Loader: TypeAlias = Callable[[Tap], list[Value]]


class Words:
    """Eight pixels at a time, with a word or two loaded for each tap."""

    lanes = LANES

    def __init__(self, code: Code, kind: Warping, plane: Plane) -> None:
        self.code, self.kind, self.plane = code, kind, plane
        self.pixel = kind.channels * kind.source.itemsize
        self.copies = kind.interpolation.startswith("nn") and kind.source is kind.output
        self.fill: list[Value] = []
        if kind.border in FILLING:
            addresses = [plane.fill + c * kind.output.itemsize for c in range(kind.channels)]
            self.fill = [load(address, kind.output).spread(LANES) for address in addresses]
            self.fill = [self._joined(self.fill)] if self.copies else self.fill
        self._taps: list[Tap] = []
        self._strides = [stride.to(INT32).spread(LANES) for stride in plane.strides]
        ends = [maximum((n - 1) * s, 0) for n, s in zip(plane.extents, plane.strides, strict=True)]
        self._last_word = (sum(ends[1:], ends[0]) + (self.pixel - 4)).to(INT32).spread(LANES)

    def _offset(self, cells: Sequence[Value]) -> Value:
        terms = [cell * stride for cell, stride in zip(cells, self._strides, strict=True)]
        return sum(terms[1:], terms[0])

    def prepare(self, cells: Sequence[Sequence[Value]]) -> list[Value]:
        """Turn the indices of each axis's taps into the numbers that `loader` will need."""
        self._taps = list(product(*(range(len(own)) for own in cells)))
        offsets = [self._offset(own) for own in product(*cells)]
        if self.pixel >= 4:
            return offsets
        # A word that would pass the end of the plane is loaded early, and then shifted.
        starts = [minimum(offset, self._last_word) for offset in offsets]
        return starts + [(a - b) << 3 for a, b in zip(offsets, starts, strict=True)]

    @contextmanager
    def groups(self) -> Iterator[None]:
        """Repeat the body for each group of channels."""
        yield

    def address(self, saved: Sequence[Saved]) -> Value:
        """Return roughly where the first tap of one pixel is."""
        return self.plane.address + saved[0].read(0).to(INT64)

    def loader(self, saved: Sequence[Saved]) -> Loader:
        def pixels(tap: Tap) -> list[Value]:
            start, *shift = saved[self._taps.index(tap) :: len(self._taps)]
            offsets = _each(start)
            if shift:
                words = _words(self.plane.address, offsets, UINT32)
                return self._split({0: words >> shift[0].read(LANES).bits(UINT32)})
            # The last word overlaps the one before it, so that it ends with the pixel.
            word = UINT64 if self.pixel >= 8 else UINT32
            parts: dict[int, Value] = {}
            for at in range(0, self.pixel, word.itemsize):
                first = min(at, self.pixel - word.itemsize)
                words = _words(self.plane.address + first, offsets, word)
                parts |= {first + 4 * i: _part(words, i) for i in range(word.itemsize // 4)}
            return self._split(parts)

        return pixels

    def _split(self, parts: dict[int, Value]) -> list[Value]:
        """Return each channel, given vectors of four bytes by where they start in the pixel."""
        if self.copies:
            return [parts[0]]
        dtype, channels = self.kind.source, []
        for at in range(0, self.pixel, dtype.itemsize):
            start = max(first for first in parts if first <= at)
            channels.append(_channel(parts[start].bits(dtype), (at - start) // dtype.itemsize))
        return channels

    def _joined(self, channels: Sequence[Value]) -> Value:
        """Return a word for each pixel of an output whose pixels fit in one."""
        size = self.kind.output.itemsize
        words = [_as_word(value) << 8 * size * c for c, value in enumerate(channels)]
        for word in words[1:]:
            words[0] |= word
        return words[0]

    def store(self, row: Value, x: Value, channels: Sequence[Value]) -> None:
        count, size = self.kind.channels, self.kind.channels * self.kind.output.itemsize
        if size <= 4 and (count > 1 or self.copies):
            words = channels[0] if self.copies else self._joined(channels)
            order = [4 * i + byte for i in range(LANES) for byte in range(size)]
            store(row + x * size, pick([words.bits(UINT8)], order))
            return
        for first in range(0, LANES * count, LANES):
            order = [i % count * LANES + i // count for i in range(first, first + LANES)]
            store(row + x * size + first * self.kind.output.itemsize, pick(channels, order))


class Pairs(Words):
    """Eight pixels at a time, with both neighbours along x loaded in one word. For "linear"."""

    def __init__(self, code: Code, kind: Warping, plane: Plane) -> None:
        super().__init__(code, kind, plane)
        self._word = UINT64 if self.pixel > 2 else UINT32
        step, pitch = plane.strides[:2]
        spare = self._word.itemsize - self.pixel - abs(step)
        self._rows: dict[Tap, tuple[Value, list[Value]]] = {}
        for row in product((0, 1), repeat=kind.rank - 1):
            # Of two rows, the one that is later in memory has the spare bytes before its pixels.
            early = where(pitch > 0 if row[0] else pitch < 0, spare, 0) - minimum(step, 0)
            start = sum((s * i for s, i in zip(plane.strides[1:], row, strict=True)), plane.address)
            shifts = [(at * 8).to(self._word).spread(LANES) for at in (early, early + step)]
            self._rows[row] = start - early, shifts

    def prepare(self, cells: Sequence[Sequence[Value]]) -> list[Value]:
        return [self._offset([own[0] for own in cells])]

    def loader(self, saved: Sequence[Saved]) -> Loader:
        offsets = _each(saved[0])

        @cache
        def pair(row: Tap) -> list[Value]:
            start, shifts = self._rows[row]
            words = _words(start, offsets, self._word)
            return [_part(words >> shift, 0) for shift in shifts]

        return lambda tap: self._split({0: pair(tap[1:])[tap[0]]})


class Channels:
    """One pixel at a time, with a group of its channels in the lanes."""

    lanes = 0

    def __init__(self, code: Code, kind: Warping, plane: Plane) -> None:
        self.code, self.kind, self.plane = code, kind, plane
        self._group = kind.channels if kind.channels > 1 else 0
        self._first = code.constant(0)

    @property
    def fill(self) -> list[Value]:
        dtype = self.kind.output
        return [load(self.plane.fill + self._first * dtype.itemsize, dtype, self._group)]

    def prepare(self, cells: Sequence[Sequence[Value]]) -> list[Value]:
        return [cell for own in cells for cell in own]

    @contextmanager
    def groups(self) -> Iterator[None]:
        if self.kind.access == "channels":
            yield
            return
        with self.code.sweep(self.plane.channels, self.kind.channels) as self._first:
            yield

    def _offsets(self, saved: Sequence[Saved], step: int = 1) -> list[Value]:
        """Multiply by the strides only now, because few processors multiply vectors of int64."""
        taps, strides = len(saved) // self.kind.rank, self.plane.strides
        return [saved[i].read(0).to(INT64) * strides[i // taps] for i in range(0, len(saved), step)]

    def address(self, saved: Sequence[Saved]) -> Value:
        start = self.plane.address + self._first * self.kind.source.itemsize
        return sum(self._offsets(saved, len(saved) // self.kind.rank), start)

    def loader(self, saved: Sequence[Saved]) -> Loader:
        dtype, taps = self.kind.source, len(saved) // self.kind.rank
        start, offsets = self.plane.address + self._first * dtype.itemsize, self._offsets(saved)

        @cache
        def address(tap: Tap) -> Value:
            axis = self.kind.rank - len(tap)
            return address(tap[1:]) + offsets[axis * taps + tap[0]] if tap else start

        return lambda tap: [load(address(tap), dtype, self._group)]

    def store(self, row: Value, x: Value, channels: Sequence[Value]) -> None:
        place = x * self.plane.channels + self._first
        store(row + place * self.kind.output.itemsize, channels[0])


ACCESSES: dict[str, type[Words | Channels]] = {
    "pairs": Pairs,
    "words": Words,
    "channels": Channels,
    "groups": Channels,
}
"""With "channels" a pixel is one group, and with "groups" it has at least that many channels."""


def _each(offsets: Saved) -> list[Value]:
    """Load saved offsets as scalars, which is quicker than taking them out of a vector."""
    return [load(offsets.address + 4 * i, INT32).to(INT64) for i in range(LANES)]


def _words(start: Value, offsets: Sequence[Value], word: DType) -> Value:
    """Load a word for each pixel. Those of 64 bits are in `_WIDE_ORDER`."""
    order = _WIDE_ORDER if word is UINT64 else range(LANES)
    return gather([start + offsets[i] for i in order], word)


def _part(words: Value, index: int) -> Value:
    """Return the first or the second four bytes of each of `_words`, in the pixels' order."""
    if words.dtype is UINT32:
        return words
    return pick([words.bits(UINT32)], [2 * i + index for i in _WIDE_ORDER])


def _channel(values: Value, index: int) -> Value:
    """Return one of the values that each pixel has in a vector, possibly as a wider integer."""
    count = values.lanes // LANES
    if values.dtype.kind != "u" or count == 1:
        return pick([values], range(index, values.lanes, count))
    # One shuffle both selects the value and widens it with zeros.
    order = [values.lanes if i % count else i + index for i in range(values.lanes)]
    return pick([values, values.like(0)], order).bits(INT32)


def _as_word(value: Value) -> Value:
    """Return a value's bits in the low bytes of a word."""
    return value.bits(named(f"uint{8 * value.dtype.itemsize}")).to(UINT32)
