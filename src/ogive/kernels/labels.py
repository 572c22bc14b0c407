"""Finding and numbering integer labels, and sorting a block by them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Self

import numpy as np

from ogive.core import dtypes
from ogive.core.block import Block, GroupRange
from ogive.core.companions import repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.core.scratch import scratch
from ogive.kernels.compiler.vectors import LANES
from ogive.kernels.cpu import labelling
from ogive.kernels.cpu.labelling import EMPTY

_LEAST_ROWS = 1 << 10
_WORTH_A_CALL = 1 << 14
"""A run of one label is scanned where it lies if runs have so many values on average."""


class LabelTable:
    """A hash table from integers to numbers. Labels are given as arrays of three axes."""

    _consecutive: tuple[int, int] | None = None
    """The least and greatest label that was added, if all those between them were added too."""

    def __init__(self) -> None:
        self._fill(np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def of(cls, keys: Array, numbers: Array) -> Self:
        """Return the table of int64 keys, whose numbers are -1 or more."""
        table = object.__new__(cls)
        table._fill(keys, numbers)
        return table

    def _fill(self, keys: Array, numbers: Array) -> None:
        bits = max(2 * len(keys), _LEAST_ROWS - 1).bit_length()
        self._rows, self._shift, self._used = np.full(2 << bits, EMPTY), 64 - bits, len(keys)
        labelling.assign(keys, numbers, self._rows, self._shift)

    def __len__(self) -> int:
        return self._used

    def keys(self) -> Array:
        """Return the labels that were added, as int64, in the order of their numbers."""
        keys, numbers = self._rows[::2], self._rows[1::2]
        out = np.empty(self._used, np.int64)
        out[numbers[numbers != EMPTY]] = keys[numbers != EMPTY]
        return out

    def add(self, labels: Array, most: float = np.inf) -> None:
        """Number the labels that are new. It may stop early once there are more than `most`."""
        dtype, place, before = dtypes.of(labels.dtype), 0, self._used
        if self._consecutive and labels.shape[2] >= LANES and labels.strides[2] == labels.itemsize:
            (low, high), limits = self._consecutive, np.iinfo(labels.dtype)
            fits = limits.min <= low and high <= limits.max
            if fits and labelling.lie_within[dtype](labels, low, high - low):
                return
        while place < labels.size and self._used <= most:
            place, self._used = labelling.insert[dtype](
                labels, place, self._rows, self._shift, self._used
            )
            if place < labels.size:
                self._fill(self.keys(), np.arange(self._used))
        if self._used > before and labels.size > self._used:
            keys = self._rows[::2][self._rows[1::2] != EMPTY]
            low, high = int(keys.min()), int(keys.max())
            self._consecutive = (low, high) if high - low < self._used else self._consecutive

    def look_up(self, labels: Array, out: Array) -> bool:
        """Write the labels' numbers to flat int32 `out`, and tell whether all were in the table."""
        look_up = labelling.look_up[dtypes.of(labels.dtype)]
        return look_up(labels, self._rows, self._shift, out.view(np.uint32)) != EMPTY


def runs_of_groups(block: Block) -> Iterator[Block] | None:
    """Return a block that has `groups` as views of one group each, if so few runs make it up."""
    assert block.labels is not None
    assert block.groups is not None
    labels, groups = unbroadcast(block.labels), block.groups
    axis = int(np.argmax(labels.shape))
    if labels.size > 1 and (
        labels.size > labels.shape[axis] or axis == 1 or 8 * labels.size > block.values.size
    ):
        return None
    labels = labels.ravel()
    starts = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    if len(starts) * _WORTH_A_CALL > block.values.size:
        return None
    plain, before = _unlabelled(block), (slice(None),) * axis
    return (
        _in_group(plain.cut((*before, slice(start, stop))), groups, group)
        for start, stop in pairwise([0, *starts.tolist(), block.values.shape[axis]])
        if 0 <= (group := int(labels[start]) - groups.low) < groups.length
    )


def sorted_by_group(block: Block) -> Iterator[Block]:
    """Yield a block that has `groups` as copies of one group each, valid until the last is read."""
    assert block.labels is not None
    assert block.groups is not None
    kept = block.values.shape[1]
    if kept > 1 and block.labels.strides[1]:  # Each slice has labels of its own.
        for k in range(kept):
            yield from sorted_by_group(block.cut((slice(None), slice(k, k + 1), slice(None)), k))
        return
    copy, ends = sorted_copy(block)
    if copy is not None:
        present = np.flatnonzero(sizes := np.diff(ends, prepend=0))
        for group, stop, size in np.stack([present, ends[present], sizes[present]], 1).tolist():
            yield _in_group(copy.cut((..., slice(stop - size, stop))), block.groups, group)


def sorted_copy(block: Block) -> tuple[Block | None, Array]:
    """Sort a block whose slices share their labels, and return where each of its `groups` ends.

    The copy has one run for each slice, in scratch buffers. It is None if it would be empty.
    """
    assert block.labels is not None
    assert block.groups is not None
    labels, groups, (outer, kept, inner) = block.labels, block.groups, block.values.shape
    ends, order = np.zeros(groups.length, np.int64), scratch("order", outer * inner, np.uint32)
    labelling.sort_by_label[dtypes.of(labels.dtype)](labels, groups.low, ends, order)
    order, uses = order[: ends[-1]], iter(range(3))

    def taken(array: Array) -> Array:
        rows = array if array.strides[1] else array[:, :1]
        size, bits = rows.shape[1] * len(order), dtypes.named(f"uint{8 * array.itemsize}")
        out = scratch(f"sorted {next(uses)}", size, bits.storage)[:size]
        labelling.take[bits](rows.view(bits.storage), order, out)
        return repeated(out.view(array.dtype).reshape(1, rows.shape[1], -1), (1, kept, len(order)))

    return _unlabelled(block).map(taken) if len(order) else None, ends


def _unlabelled(block: Block) -> Block:
    return block.replace(labels=None, groups=None)


def _in_group(block: Block, groups: GroupRange, group: int) -> Block:
    return block.replace(first=block.first + group * groups.step)
