"""The `cast` and `lookup_table` operators."""

from collections.abc import Sequence

import numpy as np

from ogive.core.dtypes import FLOAT32, INT32, UINT8
from ogive.core.errors import ArgumentError, ArgumentTypeError, DTypeError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, DTypeLike, Numbers
from ogive.fn._operands import operand, rescaled
from ogive.graph import pointwise
from ogive.graph.node import operator
from ogive.kernels.stages.terms import Table

_KEYS = 1 << 16


@operator()
def cast(data: Data, /, *, dtype: DTypeLike) -> Data:
    """Convert the values to another dtype, without rescaling them.

    Conversion to an integer saturates, rounds ties away from zero, and turns NaN into 0. Conversion
    to a float rounds as IEEE 754 does. Conversion to bool gives True for any value but zero.

    Args:
        data: The values to convert.
        dtype: The output's dtype.

    Examples:
        >>> cast(np.array([-3.0, 0.5, 2.5, 300.0]), dtype=np.uint8)
        array([  0,   1,   3, 255], dtype=uint8)
    """
    if (wanted := read.dtype_of(dtype)) is None:
        raise ArgumentTypeError('dtype must be given, such as "float32"')
    x = operand(data)
    return x._replace(term=pointwise.cast(x.term, wanted))


@operator()
def lookup_table(
    data: Data,
    /,
    *,
    keys: Sequence[int] = (),
    values: Numbers = (),
    default_value: float = 0,
    dtype: DTypeLike = "float32",
) -> Data:
    """Map integers to other values through a table.

    Args:
        data: The integers to look up.
        keys: The table's keys, from 0 to 65535. If a key is repeated, the last one counts.
        values: The value for each key.
        default_value: The result for an integer that is not among the keys.
        dtype: The output's dtype.

    Examples:
        >>> labels = np.array([7, -1, 26])
        >>> lookup_table(labels, keys=[7, 26], values=[0, 1], default_value=9, dtype=int)
        array([0, 9, 1])
    """
    wanted = read.dtype_of(dtype) or FLOAT32
    places, entries = read.constant("keys", keys).ravel(), read.constant("values", values).ravel()
    default = read.rows("default_value", read.constant("default_value", default_value), [1], False)
    if len(places) != len(entries):
        raise ArgumentError(f"there are {len(places)} keys for {len(entries)} values")
    if (wrong := places[~((places >= 0) & (places < _KEYS) & (places == places.round()))]).size:
        raise ArgumentError(f"keys must be whole numbers from 0 to {_KEYS - 1}, not {wrong[0]}")
    x = operand(data)
    if x.dtype.kind == "f":
        raise DTypeError(f"the input must be integers, not {x.dtype}; cast it first")
    # The last entry is for every value that is out of range.
    beyond = max(256, int(places.max(initial=0)) + 1)
    table = pointwise.saturated(default[0], wanted).repeat(beyond + 1)
    table[places.astype(np.int64)] = pointwise.saturated(entries, wanted)
    index = x.term
    if x.dtype is not UINT8:
        index, last = pointwise.cast(index, INT32), pointwise.scalar(beyond, INT32)
        index = pointwise.apply("unsigned_min", index, last)
    return rescaled(x)._replace(term=pointwise.apply("lookup", index, Table(wanted, table)))
