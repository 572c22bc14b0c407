"""Turning the labels that `by` gives into integer codes. Integers are their own codes."""

import datetime
import reprlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from ogive.core.adopt import explained, is_tensor, locate
from ogive.core.companions import Codebook, Labels, repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.core.errors import DTypeError
from ogive.core.messages import argument
from ogive.inputs.libraries import is_dask, library_of

_OF_BOOLEANS = Codebook(names=(False, *[True] * 255))
"""NumPy takes any byte but 0 for True."""
_NOT_A_TIME = np.iinfo(np.int64).min
_OBJECTS_AT_ONCE = 1 << 16


def labels_of(by: Any) -> Labels:
    """Check one array of labels. Masked ones, None, NaN among text, and NaT are missing."""
    if isinstance(by, Labels):
        return by
    if is_tensor(by):
        by, dtype, _ = locate(by, "by")
        if dtype.kind == "f":
            raise float_labels(dtype)
        if not isinstance(by, np.ndarray):  # It lies on a GPU.
            return Labels(by, _OF_BOOLEANS if dtype.kind == "b" else Codebook())
    if library_of(by):
        from ogive.inputs.labelled.label_columns import unwrap_labels
        from ogive.inputs.labelled.unwrap import load

        return labels_of(load(unwrap_labels(by).array))
    if is_dask(by):
        by = by.compute()  # NumPy's conversion would drop the masks of its chunks.
    values: Array = explained(np.asarray, by, "by")
    if isinstance(by, list | tuple) and values.dtype.kind in "US":
        values = np.array(by, object)  # NumPy would make text of the numbers among them.
    if np.ma.is_masked(by):
        present = ~np.ma.getmaskarray(by)
        known, codes = _factorized(values[present]), np.full(values.shape, -1, np.int32)
        codes[present] = known.codes
        return Labels(codes, known.codebook)
    if values.dtype.kind in "iu":
        return Labels(values.astype(values.dtype.newbyteorder("="), copy=False))
    if values.dtype.kind == "b":
        return Labels(values.view(np.uint8), _OF_BOOLEANS)
    codes, codebook = _factorized(unbroadcast(values))
    return Labels(repeated(codes, values.shape), codebook)


def float_labels(dtype: object) -> DTypeError:
    return DTypeError(
        argument("by") + f" holds {dtype}, but labels are integers, booleans, text or dates; "
        "convert whole numbers to integers, and put other numbers in bins, as np.digitize does"
    )


def combined(columns: Sequence[Labels]) -> Labels:
    """Return labels that are tuples, one entry from each column. Any missing entry voids one."""
    codes, names = np.zeros((), np.int64), [()]
    for column in columns:
        own, keys = _numbered(unbroadcast(column.codes), column.codebook.missing)
        known, width = column.codebook.names, max(len(keys), 1)
        entries = [key if known is None else known[key] for key in keys.tolist()]
        pairs = np.where((codes < 0) | (own < 0), -1, codes.astype(np.int64) * width + own)
        codes, keys = _numbered(pairs, -1)
        names = [(*names[key // width], entries[key % width]) for key in keys.tolist()]
    shape = np.broadcast_shapes(*(column.codes.shape for column in columns))
    return Labels(repeated(codes, shape), Codebook(names=names, missing=-1))


def _factorized(values: Array) -> Labels:
    """Return int32 codes from 0 on, with -1 for a missing label."""
    kind, native = values.dtype.kind, values.dtype
    native = native if native.isnative else native.newbyteorder("=")
    names: list[Any]
    if kind in "iub":
        codes, keys = _numbered(values.astype(np.uint8 if kind == "b" else native, copy=False))
        names = keys.astype(native).tolist()
    elif kind == "M":
        codes, keys = _numbered(values.astype(native, copy=False).view(np.int64), _NOT_A_TIME)
        names = list(keys.view(native))
    elif kind in "USTO" or not values.size:
        codes, names = _numbered_objects(values)
    elif kind in "fc":
        raise float_labels(values.dtype)
    else:
        raise _unusable(values.flat[0])
    return Labels(codes, Codebook(names=names, missing=-1))


def _numbered(values: Array, missing: int | None = None) -> tuple[Array, Array]:
    """Return the number of each integer, and the integer of each number. `missing` gets -1."""
    from ogive.kernels.labels import LabelTable

    flat, codes, table = values.reshape(1, 1, -1), np.empty(values.shape, np.int32), LabelTable()
    table.add(flat)
    keys = table.keys()
    present = keys.astype(values.dtype) != missing
    if values.size:
        numbers = np.where(present, np.cumsum(present) - 1, -1)
        LabelTable.of(keys, numbers).look_up(flat, codes.reshape(-1))
    return codes, keys[present].astype(values.dtype)


def _numbered_objects(values: Array) -> tuple[Array, list[Any]]:
    numbers: dict[Any, int] = defaultdict(count().__next__)
    flat, codes = values.reshape(-1), np.empty(values.size, np.int32)
    for start in range(0, values.size, _OBJECTS_AT_ONCE):
        part = slice(start, start + _OBJECTS_AT_ONCE)
        try:
            codes[part] = list(map(numbers.__getitem__, flat[part].tolist()))
        except TypeError:
            raise _unusable(next((x for x in flat[part] if not x.__hash__), flat[start])) from None
    if any(isinstance(x, datetime.datetime) and x.tzinfo for x in numbers):
        # Times in different zones can be equal though their clocks differ.
        return _numbered_objects(
            np.array(list(map(plain_label, flat)), object).reshape(values.shape)
        )
    names = list(map(plain_label, numbers))
    present = np.array([name is not None for name in names], bool)
    if not present.all():
        codes = np.where(present, np.cumsum(present) - 1, -1).astype(np.int32)[codes]
    return codes.reshape(values.shape), [name for name in names if name is not None]


def plain_label(label: Any) -> Any:
    """Return a label as `Stats.groups` holds it, or None if it is a missing one."""
    if type(label) in (str, int, bool):
        return label
    if label is None or type(label).__name__ == "NAType" or label != label:
        return None
    if isinstance(label, np.datetime64):
        return label
    if isinstance(label, datetime.datetime):
        clock: Any = label.replace(tzinfo=None)
        # NumPy would drop the nanoseconds of a pandas Timestamp.
        return clock.to_datetime64() if getattr(clock, "nanosecond", 0) else np.datetime64(clock)
    if isinstance(label, datetime.date):
        return np.datetime64(label)
    if isinstance(label, bytes):
        return label.decode(errors="backslashreplace")
    if isinstance(label, np.bool_):
        return bool(label)
    if isinstance(label, int | np.integer):
        return int(label)
    if isinstance(label, str):
        return "".join(label)  # A plain str, also from NumPy's or from an enum.
    raise float_labels("floats") if isinstance(label, float | np.floating) else _unusable(label)


def _unusable(label: Any) -> DTypeError:
    return DTypeError(
        argument("by") + f" holds the {type(label).__name__} {reprlib.repr(label)}, but labels "
        "are integers, booleans, text or dates; convert them to one of those"
    )
