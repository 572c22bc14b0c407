"""A meter's state in plain values, which `torch.load(weights_only=True)` accepts.

It refuses NumPy's arrays, so an array is a dict of its dtype, its shape and pieces of its bytes.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ogive.core.checks import not_newer
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError
from ogive.kernels.tables import COUNTS

FORMAT = 4
"""It adds what is known of files. A state is saved in the lowest format that can hold it."""
WEIGHTED_FORMAT = 3
"""It adds weights and groups."""
PLAIN_FORMAT = 2
"""Format 1 differs only in its counters, which it lists one by one instead of packing them."""
_PIECE_BYTES = 1 << 28
"""torch's pickle protocol can hold neither empty bytes nor 4 GiB of them."""


def plain(value: Any) -> Any:
    """Return dicts, iterators and arrays as dicts, lists and bytes."""
    if isinstance(value, np.ndarray):
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        pieces = [
            data[at : at + _PIECE_BYTES].tobytes() for at in range(0, len(data), _PIECE_BYTES)
        ]
        return {"dtype": value.dtype.str, "shape": list(value.shape), "bytes": pieces}
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    return list(map(plain, value)) if isinstance(value, Iterator | tuple | list) else value


def array_in(
    content: Mapping[str, Any], key: str, dtype: Any, shape: tuple[int | None, ...]
) -> Array:
    """Return a state's array, which `plain` may have encoded. None in `shape` is any length."""
    array, dtype = content[key], np.dtype(dtype)
    if not isinstance(array, np.ndarray):
        require(array["dtype"] in (dtype.newbyteorder(order).str for order in "<>"), key)
        values = np.frombuffer(b"".join(array["bytes"]), array["dtype"])
        require(len(values) == math.prod(array["shape"]), key)
        array = values.reshape(array["shape"]).astype(dtype, copy=False)
    require(array.dtype == dtype and array.ndim == len(shape), key)
    require(all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)), key)
    result: Array = array
    return result


def counts_in(state: Mapping[str, Any], slices: int) -> Array:
    counts = array_in(state, "counts", np.int64, (COUNTS, slices))
    require((counts >= 0).all(), "counts")
    return counts


def require(holds: Any, what: str) -> None:
    if not holds:
        raise damaged(f"{what} is wrong")


def damaged(how: str) -> ArgumentError:
    return ArgumentError(f"the state is damaged ({how}); pass what state_dict() gave, unchanged")


def check_format(state: Any) -> None:
    number = state.get("format") if isinstance(state, Mapping) else None
    if type(number) is not int or number < 1:
        raise ArgumentError(
            f"this {type(state).__name__} has no format number, so it is not a meter's state; "
            "pass what state_dict() gave"
        )
    not_newer(number, FORMAT)


def saved_label(label: Any) -> Any:
    """Return a label in plain Python values."""
    if isinstance(label, np.datetime64):
        return {"dtype": label.dtype.name, "ticks": int(label.astype(np.int64))}
    return list(map(saved_label, label)) if isinstance(label, tuple) else label


def labels_in(saved: Any) -> list[Any]:
    """Check a list of the results of `saved_label`, and return the labels."""
    require(isinstance(saved, list), "groups")
    labels = [tuple(map(_part_in, x)) if isinstance(x, list) else _part_in(x) for x in saved]
    require(len(set(labels)) == len(labels), "groups")
    return labels


def _part_in(saved: Any) -> Any:
    if isinstance(saved, dict):
        require(np.dtype(saved["dtype"]).kind == "M" and type(saved["ticks"]) is int, "a label")
        date = np.int64(saved["ticks"]).view(saved["dtype"])
        require(not np.isnat(date), "a label")
        return date
    require(type(saved) in (int, bool, str), "a label")
    return saved
