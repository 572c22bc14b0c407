"""The groups of a call: its distinct labels in order, and the number of each."""

import reprlib
from collections.abc import Collection, Iterable
from itertools import compress, repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ogive.core.companions import Codebook, repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, DataError, DTypeError
from ogive.core.messages import argument
from ogive.core.scratch import scratch
from ogive.kernels.labels import LabelTable
from ogive.kernels.tables import HISTOGRAM_BINS
from ogive.stats.request import Request

MOST_GROUPS = 10_000_000
MOST_RESULTS = 1 << 26
"""The most groups times slices. The results then take over 4 GiB."""
MOST_NUMBERS = 1 << 29
"""The most quantiles and bins of all groups and slices together."""
_DATE_UNITS_MIX = hash(np.datetime64(1, "D")) == hash(np.datetime64(24, "h"))
"""Before NumPy 2.2, equal dates in different units hash differently, and would be two groups."""


def most_groups(slices: int) -> int:
    return min(MOST_GROUPS, MOST_RESULTS // max(slices, 1))


def check_count(groups: int, slices: int) -> None:
    if groups > (most := most_groups(slices)):
        each = f" for {slices:,} channels" if most < MOST_GROUPS else ""
        raise ArgumentError(
            argument("by") + f" has more than {most:,} distinct labels, which is the limit{each}; "
            "use coarser labels, or measure some of the groups at a time"
        )


def check_results(groups: int, slices: int, request: Request) -> None:
    """Raise if the quantiles and histograms of so many groups are too large to return."""
    bins = HISTOGRAM_BINS * request.histogram if request.edges is None else len(request.edges) - 1
    if groups > 1 and (each := slices * (len(request.q) + bins)) * groups > MOST_NUMBERS:
        raise ArgumentError(
            argument("by") + f" has {groups:,} groups with {each:,} quantiles and bins each, which "
            f"is more than {MOST_NUMBERS:,} in all; ask for fewer, or measure some of the groups "
            "at a time"
        )


def check_alike(labels: Collection[Any]) -> None:
    """Raise unless the labels are of one kind, so that they can be sorted."""
    if set(map(type, labels)) in ({int}, {str}):
        return
    kind = type if _DATE_UNITS_MIX else _type_or_unit
    kinds = {tuple(map(kind, x)) if type(x) is tuple else kind(x): x for x in labels}
    if len(kinds) > 1:
        first, second, *_ = sorted(map(reprlib.repr, kinds.values()))
        raise DTypeError(
            argument("by") + f" mixes labels of different kinds, such as {first} and {second}; "
            "convert them all to one kind"
        )


def _type_or_unit(label: Any) -> Any:
    return label.dtype if isinstance(label, np.datetime64) else type(label)


class _Numbering(NamedTuple):
    """How the codes of one codebook become the numbers of groups."""

    table: LabelTable
    low: int | None
    """If each number is its code less the same amount, that amount."""


class Groups:
    """Labels that are numbered in the order given. Equal ones must not be given twice."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self.labels = tuple(labels)
        self._numbers: dict[Any, int] = {}
        self._of_integers: dict[tuple[int | None, bool], _Numbering] = {}
        self._of_codebooks: WeakKeyDictionary[Codebook, _Numbering] = WeakKeyDictionary()

    @classmethod
    def sorted(cls, labels: set[Any]) -> "Groups":
        check_alike(labels)
        return cls(sorted(labels))

    def __len__(self) -> int:
        return len(self.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return Groups, (self.labels,)

    def numbered(self, codes: Array, codebook: Codebook, verify: bool) -> tuple[Array, int]:
        """Return a block's labels as integers, and the integer that stands for the first group.

        A missing label becomes one that stands for no group. The integers are the codes themselves
        if those will do, unless it is to `verify` that each label is known. Otherwise they are
        valid until this thread calls again.
        """
        numbering = self._numbering(codebook, codes.dtype == np.uint64)
        if numbering.low is not None and not verify:
            return codes, numbering.low
        distinct = unbroadcast(codes)
        across = distinct.shape[1] > 1 and abs(codes.strides[1]) < abs(codes.strides[2])
        distinct = distinct.swapaxes(1, 2) if across else distinct
        out = scratch("group numbers", distinct.size, np.int32)[: distinct.size]
        if not numbering.table.look_up(distinct, out):
            raise DataError(
                "the labels changed between two of the passes that " + argument("by") + " needs; "
                "measure files while nothing writes to them, and make a stream give the same "
                "labels each time or pass its iterator, which is read once"
            )
        out = out.reshape(distinct.shape)
        return repeated(out.swapaxes(1, 2) if across else out, codes.shape), 0

    def _numbering(self, codebook: Codebook, unsigned: bool) -> _Numbering:
        if codebook.names is None:
            if (key := (codebook.missing, unsigned)) not in self._of_integers:
                low, high = (0, 1 << 64) if unsigned else (-1 << 63, 1 << 63)
                own = [low <= label < high for label in self.labels]
                codes = np.array([*compress(self.labels, own)], np.uint64 if unsigned else np.int64)
                self._of_integers[key] = self._made(codes, np.flatnonzero(own), codebook.missing)
            return self._of_integers[key]
        if codebook not in self._of_codebooks:
            known = self._numbers = self._numbers or {x: i for i, x in enumerate(self.labels)}
            numbers = np.fromiter(map(known.get, codebook.names, repeat(-1)), np.int64)
            codes = np.flatnonzero(numbers >= 0)
            self._of_codebooks[codebook] = self._made(codes, numbers[codes], codebook.missing)
        return self._of_codebooks[codebook]

    def _made(self, codes: Array, numbers: Array, missing: int | None) -> _Numbering:
        """`numbers` has the group of each of the `codes`."""
        keys, low = codes.view(np.int64), None
        if len(keys) and (keys - numbers == keys[0] - numbers[0]).all():
            low = int(codes[0]) - int(numbers[0])
            if abs(low) >= 1 << 62 or (missing is not None and 0 <= missing - low < len(self)):
                low = None
        if missing is not None:  # The last number that a key is given is the one that it keeps.
            keys = np.append(keys, np.uint64(missing % (1 << 64)).view(np.int64))
            numbers = np.append(numbers, -1)
        return _Numbering(LabelTable.of(keys, numbers), low)
