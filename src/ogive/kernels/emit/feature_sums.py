"""Exact sums and sums of squares of logarithms, by column.

The logarithm of a finite, positive float32 is below 2^7 in magnitude and, as a float32, a multiple
of 2^-47. Its square is therefore a multiple of 2^-94. Each is split without error into three
fixed-point digits of at most 36 bits, which are added as integers.
"""

import numpy as np

from ogive.core.dtypes import FLOAT32, FLOAT64, INT64, Array
from ogive.kernels.compiler.code import Code
from ogive.kernels.compiler.machine import generated
from ogive.kernels.compiler.memory import load, store

FRACTION_BITS = 94
_DIGITS = 22, 58, FRACTION_BITS
"""Each digit counts in units of 2 to the minus this."""
_LANES = 4


@generated
def feature_sums_kernel(lanes: int) -> Code:
    code = Code(4)
    source, rows, columns, output = code.arguments
    with code.sweep(columns, lanes) as column:
        totals = [code.variable(code.constant(0, INT64, lanes)) for _ in 2 * _DIGITS]
        with code.loop(0, rows) as row:
            value = load(source + (row * columns + column) * 4, FLOAT32, lanes).to(FLOAT64)
            for rest, own in ((value, totals[:3]), (value * value, totals[3:])):
                for bits, total in zip(_DIGITS, own, strict=True):
                    # Adding this rounds to the digit's unit, and leaves the digit in the low bits.
                    rounder = value.like(1.5 * 2.0 ** (52 - bits))
                    rounded = rest + rounder
                    total.set(total.get() + (rounded.bits(INT64) - rounder.bits(INT64)))
                    rest -= rounded - rounder
        for i, total in enumerate(totals):
            store(output + (i * columns + column) * 8, total.get())
    return code


def exact_sums(logarithms: Array) -> Array:
    """Return two rows of Python integers: the sums and the sums of squares, times 2^FRACTION_BITS.

    `logarithms` is a matrix of finite float32, with fewer than 2^27 rows.
    """
    values = np.ascontiguousarray(logarithms, np.float32)
    rows, columns = values.shape
    digits = np.empty((2, len(_DIGITS), columns), np.int64)
    kernel = feature_sums_kernel(_LANES if columns >= _LANES else 1)
    kernel(values.ctypes.data, rows, columns, digits.ctypes.data)
    units = np.array([1 << FRACTION_BITS - bits for bits in _DIGITS], object)
    return np.asarray(units @ digits.astype(object))
