"""The segments and scans of a JPEG, and a copy of it without what libjpeg would warn about."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from ogive.sources.faults import damaged, truncated

_HUFFMAN_TABLES, _END, _SCAN, _RESTART_INTERVAL, _JFIF, _ADOBE = 0xC4, 0xD9, 0xDA, 0xDD, 0xE0, 0xEE
_TABLES = (_HUFFMAN_TABLES, 0xCC, 0xDB, _RESTART_INTERVAL)
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_RESTARTS = range(0xD0, 0xD8)
_MARKER = re.compile(rb"\xff[^\x00\xff]")


@dataclass
class Scan:
    head: bytes
    """Its own header, after the tables that were defined since the last scan."""
    huffman: dict[int, bytes]
    """The tables in force, by the byte that holds their class and number."""
    blocks: list[tuple[int, int]]
    """For each block of a minimum coded unit (MCU), its component and its choice of tables."""
    band: range
    """The coefficients that it codes."""
    refines: bool
    units: int
    """The number of MCUs."""
    restart: int
    """The number of MCUs in each interval but the last."""
    intervals: list[bytes]
    """The coded data between its restart markers."""


class Layout:
    """A JPEG's structure. Parsing raises if a scan or a restart interval is missing.

    The entropy-coded data itself is not inspected.
    """

    def __init__(self, data: bytes, height: int) -> None:
        """`height` replaces the header's, which may be 0."""
        self.scans: list[Scan] = []
        self.arithmetic = self.progressive = self.lossless = False
        self._data, self._height = data, height
        self._head: list[bytes] = []
        self._huffman: dict[int, bytes] = {}
        self._restart = 0
        self._sampling: dict[int, tuple[int, int]] = {}
        self._missing_bits: dict[tuple[int, int], int] = {}
        """For each component and coefficient that a scan has begun, the bits still to come."""
        at = 2
        while not self.complete() and (found := _MARKER.search(data, at)):
            marker, skipped, at = found[0][1], found.start() > at, found.end()
            if marker == _END and self.scans:
                if skipped:
                    raise damaged("its later scans are missing")
                break
            if marker >= 0xC0 and not 0xD0 <= marker <= _END:  # Only these have a length.
                end = at + max(2, int.from_bytes(data[at : at + 2]))
                if end > len(data):
                    raise truncated("it ends inside a JPEG header")
                at = self._take(marker, data[at + 2 : end], end)
        self.ended = data.find(b"\xff\xd9", at - 2) >= 0
        """Whether the file has its end marker."""
        if not (self.complete() or self.ended):
            raise truncated("its later scans are missing")
        if not self._sampling or any(
            (name, 0) not in self._missing_bits for name in self._sampling
        ):
            raise damaged("one of its scans is missing")

    def joined(self, change: Callable[[bytes], bytes] = bytes) -> bytes:
        """Return a JPEG of only what decoding needs, with `change` applied to each interval."""
        parts = [b"\xff\xd8"]
        for scan in self.scans:
            for i, interval in enumerate(scan.intervals):
                parts += [
                    bytes([0xFF, _RESTARTS[(i - 1) % 8]]) if i else scan.head,
                    change(interval),
                ]
        return b"".join([*parts, b"\xff\xd9"])

    def complete(self) -> bool:
        """Whether the scans give every bit of every coefficient.

        The format does not require that.
        """
        bits = self._missing_bits
        return len(bits) == 64 * len(self._sampling) > 0 and not any(bits.values())

    def _take(self, marker: int, body: bytes, end: int) -> int:
        """Take the segment that ends at `end`, and return where to look for the next."""
        if marker == _SCAN:
            return self._take_scan(body, end)
        if marker in _FRAMES:
            body = self._take_frame(marker, body)
        elif marker == _HUFFMAN_TABLES:
            self._huffman = self._huffman | _huffman_tables(body)
        elif marker == _RESTART_INTERVAL:
            self._restart = int.from_bytes(body[:2])
        elif marker == _JFIF and body.startswith(b"JFIF\0"):
            body = body[:5] + b"\1" + body[6:]  # The only major revision.
        elif marker == _ADOBE and body.startswith(b"Adobe") and len(body) >= 12:
            body = body[:12]  # It ends with the colour transform.
        elif marker not in _TABLES:
            return end
        self._head.append(_segment(marker, body))
        return end

    def _take_frame(self, marker: int, body: bytes) -> bytes:
        self.arithmetic = marker > 0xC8
        self.progressive, self.lossless = marker & 3 == 2, marker & 3 == 3
        self._width = int.from_bytes(body[3:5])
        self._sampling = {body[i]: divmod(body[i + 1], 16) for i in range(6, len(body) - 2, 3)}
        if (
            not self._sampling
            or len(body) != 6 + 3 * body[5]
            or 0 in sum(self._sampling.values(), ())
        ):
            raise damaged("its JPEG header is inconsistent")
        return body[:1] + struct.pack(">H", self._height) + body[3:]

    def _take_scan(self, body: bytes, at: int) -> int:
        chosen = dict(zip(body[1:-3:2], body[2:-3:2], strict=False))
        if not chosen or not chosen.keys() <= self._sampling.keys():
            raise damaged("the header of a scan is inconsistent")
        first, last, (high, low) = 0, 63, (0, 0)
        if self.progressive:
            first, last, (high, low) = body[-3], body[-2], divmod(body[-1], 16)
        elif not self.lossless:  # Some writers leave zeros in these fields, which have no use.
            body = body[:-3] + bytes([first, last, 0])
        band = range(first, last + 1)
        for coefficient in ((name, k) for name in chosen for k in band):
            if self._missing_bits.get(coefficient, 0) != high:
                raise damaged("one of its scans is missing or out of order")
            self._missing_bits[coefficient] = low
        blocks, units = self._units(chosen)
        restart = self._restart or units
        intervals, end = self._intervals(at, -(-units // restart))
        head = b"".join([*map(self._known_transform, self._head), _segment(_SCAN, body)])
        self.scans.append(
            Scan(head, self._huffman, blocks, band, high > 0, units, restart, intervals)
        )
        self._head = []
        return end

    def _known_transform(self, segment: bytes) -> bytes:
        """Replace an unknown colour transform in Adobe's segment by the one libjpeg assumes."""
        if segment[1] != _ADOBE or not segment[-1]:
            return segment
        return segment[:-1] + (b"\2" if len(self._sampling) == 4 else b"\1")

    def _units(self, chosen: dict[int, int]) -> tuple[list[tuple[int, int]], int]:
        """Return the blocks in an MCU of a scan, and the number of MCUs."""
        side = 1 if self.lossless else 8
        width, height = (side * max(axis) for axis in zip(*self._sampling.values(), strict=True))
        blocks = list(chosen.items())
        across, down = self._sampling[blocks[0][0]]
        if len(blocks) > 1:
            counts = {name: x * y for name, (x, y) in self._sampling.items()}
            blocks, across, down = [b for b in blocks for _ in range(counts[b[0]])], 1, 1
        return blocks, -(-self._width * across // width) * -(-self._height * down // height)

    def _intervals(self, at: int, count: int) -> tuple[list[bytes], int]:
        """Return the `count` restart intervals that start at `at`, and where they end."""
        data, intervals, in_order = self._data, list[bytes](), True
        while True:
            found = _MARKER.search(data, at)
            end = found.start() if found else len(data)
            intervals.append(data[at:end].rstrip(b"\xff"))
            more = found is not None and data[end + 1] in _RESTARTS
            if len(intervals) == count and (in_order or not more):
                return intervals, end
            if not found:
                raise truncated("it ends before its last pixel")
            if not more or len(intervals) == count:
                raise damaged("its restart markers show that data is missing or repeated")
            in_order &= data[end + 1] == _RESTARTS[(len(intervals) - 1) % 8]
            at = end + 2


def _huffman_tables(body: bytes) -> dict[int, bytes]:
    """Split a segment into its tables: each is 16 counts of codes, then their symbols."""
    tables, at = {}, 0
    while at + 17 <= len(body):
        end = at + 17 + sum(body[at + 1 : at + 17])
        tables[body[at]], at = body[at + 1 : end], end
    return tables


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body
