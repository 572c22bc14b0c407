"""Painting labels along COCO's run-length encodings, touching only the pixels that they cover.

An encoding is the lengths of alternate runs outside and inside a mask. Each length is a signed
number in characters from "0" up, five bits to a character and the lowest bits first. A sixth bit
says that more characters follow. From the fourth length on, the number is the difference from the
length two places before.
"""

from ogive.kernels.compiler.arrays import put
from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.roles import inline
from ogive.kernels.cpu.annotations import Bytes, Ints, Stored

_ZERO, _SIGN, _MORE, _MOST_BITS = ord("0"), 16, 32, 35


@inline
def _number(text: Bytes, at: int, end: int) -> tuple[int, int]:
    """Return the number at `at`, and where the next one starts."""
    number, bits, digit = 0, 0, _MORE
    while digit & _MORE != 0 and at < end and bits < _MOST_BITS:
        digit = text[at] - _ZERO
        number, bits, at = number | (digit & 31) << bits, bits + 5, at + 1
    return number - (1 << bits if digit & _SIGN != 0 else 0), at


@Kernel
def paint_runs(text: Bytes, lengths: Ints, labels: Ints, pixels: Stored) -> int:
    """Paint encodings that lie back to back in `text`. Tell whether each spans `pixels` exactly."""
    at = 0
    for i in range(len(lengths)):
        end, label = at + lengths[i], labels[i]
        place, count, last, before = 0, 0, 0, 0
        while at < end:
            run, at = _number(text, at, end)
            run += before if count > 2 else 0
            if run < 0 or run > len(pixels) - place:
                return 0
            if count & 1 == 1:
                for j in range(place, place + run):
                    put(pixels, j, label)
            place, count, last, before = place + run, count + 1, run, last
        if place != len(pixels):
            return 0
    return 1
