"""Decoding the frames of a FLAC file, as RFC 9639 defines them.

Positions are in bits. A function that reads returns the position after what it read, or `_FAILED`.
"""

from typing import Any

from ogive.core.dtypes import INT64
from ogive.kernels.compiler import memory, values
from ogive.kernels.compiler.arithmetic import as_int, lift
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline, primitive
from ogive.kernels.cpu.annotations import Bytes, Ints, IntTable, Stored

PADDING = 1024
"""How many bytes must follow the file. It is more than is read between two checks for the end."""
MOST_TAPS = 32
"""The most earlier samples that a prediction is made from."""
_FAILED = -1
_SYNC, _LONGEST_HEADER, _HEADER_POLYNOMIAL = 0x7FFC, 16, 0x107
_LEFT_SIDE, _SIDE_RIGHT, _MID_SIDE = 8, 9, 10


@primitive
def _peek(data: Any, at: int) -> Any:
    """Return the bits from `at` on, first bit highest. At least 57 of them are from `data`."""
    word = memory.load(data.address(as_int(at) >> 3, 8), INT64)
    return values.intrinsic("bswap", word) << (as_int(at) & 7)


@primitive
def _leading_zeros(bits: int) -> Any:
    return values.call("llvm.ctlz.i64", as_int(bits), as_int(bits), lift(False))


@inline
def _unsigned(data: Bytes, at: int, count: int) -> int:
    return _peek(data, at) >> 64 - count & (1 << count) - 1  # type: ignore[no-any-return]


@inline
def _signed(data: Bytes, at: int, count: int) -> int:
    return _peek(data, at) >> 64 - count if count else 0


@inline
def _predicted(
    data: Bytes,
    at: int,
    samples: Ints,
    size: int,
    order: int,
    weights: Ints,
    shift: int,
    taps: int,
) -> int:
    """Read the residuals after the first `order` samples, and add each sample's prediction.

    Both are chains of dependent steps, which the processor overlaps because they share a loop.
    """
    method, splits = _unsigned(data, at, 2), _unsigned(data, at + 2, 4)
    length, width, last = size >> splits, 4 + method, 8 * (len(data) - PADDING)
    if method > 1 or length << splits != size or length < order:
        return _FAILED
    at += 6
    for start in range(0, size, length):
        rice, raw = _unsigned(data, at, width), -1
        at += width
        if rice == (1 << width) - 1:
            raw = _unsigned(data, at, 5)
            at += 5
        mask = (1 << rice) - 1
        for i in range(MOST_TAPS + max(start, order), MOST_TAPS + start + length):
            if raw >= 0:
                residual = _signed(data, at, raw)
                at += raw
            else:
                bits, high = _peek(data, at), 0
                while not bits >> 40 and at <= last:
                    at, high = at + 24, high + 24
                    bits = _peek(data, at)
                if at > last:
                    return _FAILED
                zeros = _leading_zeros(bits)
                folded = high + zeros << rice | bits >> 63 - rice - zeros & mask
                residual = folded >> 1 ^ -(folded & 1)
                at += rice + 1 + zeros
            total = 0
            for tap in range(taps - 1, -1, -1):
                total += weights[tap] * samples[i - 1 - tap]
            value = residual + (total >> shift)
            if at > last or value + (1 << 25) >> 26:
                return _FAILED
            samples[i] = value
    return at


@inline
def _subframe(data: Bytes, at: int, samples: Ints, size: int, depth: int, weights: Ints) -> int:
    """Read one channel of a frame into `samples`, after the first `MOST_TAPS`."""
    kind, wasted, last = _unsigned(data, at, 7), 0, 8 * (len(data) - PADDING)
    if _unsigned(data, at + 7, 1):
        wasted = _leading_zeros(_peek(data, at + 8)) + 1
    at, depth = at + 8 + wasted, depth - wasted
    if depth < 1 or not (kind < 2 or 8 <= kind <= 12 or 32 <= kind < 64):
        return _FAILED
    # A constant subframe repeats one value, and a verbatim one lists them all.
    order = size if kind < 2 else kind - 8 if kind < 32 else kind - 31
    if order > size or at + (order if kind else 1) * depth > last:
        return _FAILED
    for i in range(order):
        samples[MOST_TAPS + i] = _signed(data, at + (i * depth if kind else 0), depth)
    at += (order if kind else 1) * depth
    if kind >= 2:
        for tap in range(MOST_TAPS):
            weights[tap] = 0
        shift = 0
        if kind < 32:  # The fixed predictors are binomial coefficients of alternating sign.
            weight = -1
            for tap in range(order):
                weight = -weight * (order - tap) // (tap + 1)
                weights[tap] = weight
        else:
            precision, shift = _unsigned(data, at, 4) + 1, _signed(data, at + 4, 5)
            if precision == 16 or shift < 0:
                return _FAILED
            for tap in range(order):
                weights[tap] = _signed(data, at + 9 + tap * precision, precision)
            at += 9 + order * precision
        if order <= 4:
            at = _predicted(data, at, samples, size, order, weights, shift, 4)
        elif order <= 8:
            at = _predicted(data, at, samples, size, order, weights, shift, 8)
        elif order <= 12:
            at = _predicted(data, at, samples, size, order, weights, shift, 12)
        else:
            at = _predicted(data, at, samples, size, order, weights, shift, order)
    if wasted and at != _FAILED:
        for i in range(MOST_TAPS, MOST_TAPS + size):
            samples[i] <<= wasted
    return at


@inline
def _header(data: Bytes, at: int, block: int) -> tuple[int, int, int]:
    """Return the end of a frame's header, its first sample, and its samples in a channel."""
    unit = 1 if _unsigned(data, at + 15, 1) else block  # It counts either samples or frames.
    size_code, rate_code = _unsigned(data, at + 16, 4), _unsigned(data, at + 20, 4)
    ones = min(_leading_zeros(~_peek(data, at + 32)), 7)  # The number is coded as in UTF-8.
    number = _unsigned(data, at + 32, 8) & 0x7F >> ones
    at += 40
    for _ in range(ones - 1):
        number, at = number << 6 | _unsigned(data, at + 2, 6), at + 8
    if size_code in (6, 7):
        size = _unsigned(data, at, 8 * (size_code - 5)) + 1
        at += 8 * (size_code - 5)
    elif size_code < 2:
        size = 192 * size_code
    else:
        size = 144 << size_code if size_code < 6 else 1 << size_code
    return at + (16 if rate_code == 12 else 24 if rate_code > 12 else 8), number * unit, size


@inline
def _checksum(data: Bytes, start: int, end: int, tables: IntTable) -> int:
    """Return the CRC-16 of some bytes. Row k of `tables` is for a byte that k others follow."""
    crc, whole = 0, end - (end - start) % 8
    for at in range(start, whole, 8):
        rest = 0
        for k in range(6):
            rest ^= tables[k, data[at + 7 - k]]
        crc = rest ^ tables[7, data[at] ^ crc >> 8] ^ tables[6, data[at + 1] ^ crc & 0xFF]
    for at in range(whole, end):
        crc = tables[0, data[at] ^ crc >> 8] ^ (crc & 0xFF) << 8
    return crc


@inline
def _restore_stereo(first: Ints, second: Ints, size: int, coding: int) -> None:
    for i in range(MOST_TAPS, MOST_TAPS + size):
        a, b = first[i], second[i]
        if coding == _LEFT_SIDE:
            second[i] = a - b
        elif coding == _SIDE_RIGHT:
            first[i] = a + b
        else:
            first[i] = a + (b + 1 >> 1)
            second[i] = a - (b >> 1)


@Kernel
def find_flac_frame(data: Bytes, block: int) -> tuple[int, int]:
    """Return the byte and the first sample of the first frame header in `data`, or -1 for both.

    `block` is the usual number of samples in a frame. Other bytes pass for a header only rarely.
    """
    for start in range(len(data) - _LONGEST_HEADER - 8):
        if data[start] == 0xFF and data[start + 1] >> 1 == _SYNC & 0x7F:
            end, sample, _ = _header(data, 8 * start, block)
            crc = 0
            for at in range(8 * start, end):
                crc = crc << 1 | _unsigned(data, at, 1)
                crc ^= (crc >> 8) * _HEADER_POLYNOMIAL
            if not crc:
                return start, sample
    return -1, -1


@Kernel
def decode_flac(
    data: Bytes, done: int, first: int, depth: int, out: Stored, room: IntTable, tables: IntTable
) -> int:
    """Fill `out` with the samples from `first` on, interleaved, with a full scale of 1.

    `data` starts with the frame of sample `done`. `room` starts as zeros, and has a row for each
    channel and one more. Return where the last frame ends, in samples, or `_FAILED` unless all
    frames were intact and in order. Any `data` is safe to read.
    """
    channels, block, at = room.shape[0] - 1, room.shape[1] - MOST_TAPS, 0
    last, scale = 8 * (len(data) - PADDING), 1 / (1 << depth - 1)
    end = first + len(out) // channels
    while done < end:
        if at > last or _unsigned(data, at, 15) != _SYNC:
            return _FAILED
        start = at >> 3
        coding, depth_code = _unsigned(data, at + 24, 4), _unsigned(data, at + 28, 4)
        at, sample, size = _header(data, at, block)
        if (
            sample != done
            or not 0 < size <= block
            or coding > _MID_SIDE
            or channels != (coding + 1 if coding < _LEFT_SIDE else 2)
            or depth_code not in (0, 2 if depth == 8 else depth >> 1)
        ):
            return _FAILED
        for channel in range(channels):
            is_side = coding >= _LEFT_SIDE and channel == (0 if coding == _SIDE_RIGHT else 1)
            at = _subframe(data, at, room[channel], size, depth + int(is_side), room[channels])
            if at == _FAILED or at > last:
                return _FAILED
        at = (at + 7 & -8) + 16
        if at > last or _checksum(data, start, at >> 3, tables):
            return _FAILED
        if coding >= _LEFT_SIDE:
            _restore_stereo(room[0], room[1], size, coding)
        for channel in range(channels):
            for i in range(max(first - done, 0), min(size, end - done)):
                out[(done - first + i) * channels + channel] = room[channel, MOST_TAPS + i] * scale
        done += size
    return done
