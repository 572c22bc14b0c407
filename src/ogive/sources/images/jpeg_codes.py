"""Deciding whether extra bytes after a JPEG's scan are harmless or a sign of damage.

Damage can make libjpeg count too many blocks, so that it finishes before the data does. It reports
what is left as extraneous bytes, just as it does for harmless padding. Following the Huffman codes
(ITU-T T.81, annexes F and G) without computing pixels shows which of the two it is.
"""

from collections import defaultdict
from functools import cache
from typing import TypeAlias

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from ogive.sources.images.jpeg_layout import Layout, Scan

MOST_SLACK = 8
"""The stray bytes that an encoder may leave when it flushes its bits."""
_Lookup: TypeAlias = tuple[bytes, bytes]
"""For any 16 bits, the length and the symbol of the code that they start with."""


class _BadCodeError(Exception):
    pass


def is_intact(layout: Layout) -> bool:
    """Whether all codes are valid, and what follows them is no part of the image."""
    standard = _standard_tables()
    nonzero: defaultdict[int, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))
    for scan in layout.scans:
        tables = {key: _lookup(table) for key, table in (standard | scan.huffman).items()}
        for start, interval in zip(range(0, scan.units, scan.restart), scan.intervals, strict=True):
            codes = _Codes(
                interval, scan, tables, nonzero[scan.blocks[0][0]] if layout.progressive else None
            )
            try:
                for unit in range(start, min(start + scan.restart, scan.units)):
                    codes.skip_unit(unit)
            except _BadCodeError:
                return False
            if not codes.only_stray_bytes_follow():
                return False
    return True


class _Codes:
    """A position in the bits of one restart interval."""

    def __init__(
        self, data: bytes, scan: Scan, tables: dict[int, _Lookup], nonzero: dict[int, int] | None
    ) -> None:
        """In a progressive JPEG, `nonzero` has a bit for each block's coefficients so far."""
        self._data = data.replace(b"\xff\0", b"\xff")
        # The 32 bits that start at each byte.
        windows = np.ndarray(len(self._data) + 1, ">u4", self._data + bytes(4), strides=(1,))
        self._windows = windows.astype(np.uint32).data
        self._scan, self._tables, self._nonzero = scan, tables, nonzero
        self._at, self._end = 0, 8 * len(self._data)
        self._empty_blocks = 0

    def skip_unit(self, unit: int) -> None:
        scan = self._scan
        try:
            for _, choice in scan.blocks:
                if scan.band.start == 0:
                    size = 1 if scan.refines else self._symbol(self._tables[choice >> 4])
                    self._at += size
                if scan.band.stop > 1:
                    skip = self._skip_refinement if scan.refines else self._skip_coefficients
                    skip(self._tables[16 + choice % 16], unit)
        except LookupError:  # The data has run out, or a table is missing.
            raise _BadCodeError from None
        if self._at > self._end:
            raise _BadCodeError

    def only_stray_bytes_follow(self) -> bool:
        """Return whether the bits after the last unit are harmless, and not part of the image."""
        if self._end - self._at <= 8 * MOST_SLACK:
            return True
        byte = self._at // 8
        in_filler = len(set(self._data[max(0, byte - 4) : byte + 4])) == 1
        if self._empty_blocks or in_filler or not self._padded():
            return False
        # A progressive scan's units are so short that any bytes might pass for some.
        return self._nonzero is not None or not self._only_units_follow()

    def _only_units_follow(self) -> bool:
        """Return whether the rest decodes as whole units, which would then belong to the image."""
        try:
            while self._end - self._at >= 8 or not self._padded():
                self.skip_unit(0)
        except _BadCodeError:
            return False
        return True

    def _padded(self) -> bool:
        """Whether ones fill the current byte, as they do after a scan's last code."""
        ones = (1 << -self._at % 8) - 1
        return not ones or self._data[self._at // 8] & ones == ones

    def _peek(self) -> int:
        return self._windows[self._at >> 3] >> (16 - (self._at & 7)) & 0xFFFF

    def _symbol(self, table: _Lookup) -> int:
        bits = self._peek()
        if not (length := table[0][bits]):
            raise _BadCodeError
        self._at += length
        return table[1][bits]

    def _end_of_band(self, size: int) -> None:
        """Read how many blocks, including this one, have no further new coefficient."""
        if self._nonzero is None:
            self._empty_blocks = 1
        else:
            self._empty_blocks = (1 << size) + (self._peek() >> (16 - size))
            self._at += size

    def _skip_coefficients(self, table: _Lookup, block: int) -> None:
        k, stop, found = max(1, self._scan.band.start), self._scan.band.stop, 0
        while k < stop and not self._empty_blocks:
            zeros, size = divmod(self._symbol(table), 16)
            if size or zeros == 15:
                found |= (size > 0) << (k + zeros)
                k += zeros + 1
                self._at += size
            else:
                self._end_of_band(zeros)
        if found >> stop:
            raise _BadCodeError
        self._empty_blocks -= self._empty_blocks > 0
        if found and self._nonzero is not None:
            self._nonzero[block] |= found

    def _skip_refinement(self, table: _Lookup, block: int) -> None:
        """Skip a refinement block. Each coefficient that is already nonzero takes one bit."""
        assert self._nonzero is not None
        k, stop, known = self._scan.band.start, self._scan.band.stop, self._nonzero[block]
        while k < stop and not self._empty_blocks:
            zeros, size = divmod(self._symbol(table), 16)
            if not size and zeros < 15:
                self._end_of_band(zeros)
                break
            self._at += size
            while (old := known >> k & 1) or zeros:
                self._at, zeros, k = self._at + old, zeros - 1 + old, k + 1
            if k >= stop:
                raise _BadCodeError
            known, k = known | size << k, k + 1
        if self._empty_blocks:
            self._at += (known % (1 << stop) >> k).bit_count()
            self._empty_blocks -= 1
        self._nonzero[block] = known


def _lookup(table: bytes) -> _Lookup:
    """Build a lookup table. Codes ascend by length, each taking the next 16-bit range."""
    lengths = np.repeat(np.arange(1, 17, dtype=np.uint8), list(table[:16]))
    spans = 1 << 16 - lengths.astype(int)
    by_length, by_symbol = (
        np.repeat(column, spans).tobytes().ljust(1 << 16, b"\0")
        for column in (lengths, np.frombuffer(table[16:], np.uint8))
    )
    return by_length, by_symbol


@cache
def _standard_tables() -> dict[int, bytes]:
    """Return libjpeg's default Huffman tables, which Motion JPEG frames use but do not store."""
    return Layout(simplejpeg.encode_jpeg(np.zeros((8, 8, 3), np.uint8)), 8).scans[0].huffman
