"""Numbering the labels of a stream's batches as they first appear."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ogive.core.companions import Codebook, Companions, Labels, repeated, unbroadcast
from ogive.core.dtypes import Array
from ogive.kernels.labels import LabelTable


class Numbering:
    """A label keeps its number when more arrive, so batches can share one codebook."""

    def __init__(self) -> None:
        self.labels: list[Any] = []
        self._codebook = Codebook(names=self.labels, missing=-1)
        """It is replaced when a label is added, because readers cache what each one means."""
        self._numbers: dict[tuple[type, Any], int] = {}
        """The key has the label's type, because True equals 1."""
        self._latest: _Codes | None = None

    def numbers_of(self, labels: Iterable[Any]) -> list[int]:
        """Return the number of each label. New ones get the next numbers."""
        found, before = [], len(self.labels)
        for label in labels:
            if (number := self._numbers.get(key := (type(label), label))) is None:
                self.labels.append(label)
                number = self._numbers[key] = len(self.labels) - 1
            found.append(number)
        if len(self.labels) > before:
            self._codebook = self._codebook.replace()
        return found

    def numbered(self, companions: Sequence[Companions]) -> list[Companions]:
        """Return companions on the host with the numbers of their labels as codes."""
        numbers = [self._numbers_in(own.labels) for own in companions if own.labels]
        return [
            Companions(own.where, own.weights, Labels(codes, self._codebook))
            for own, codes in zip(companions, numbers, strict=True)
        ]

    def _numbers_in(self, labels: Labels) -> Array:
        codes, codebook = unbroadcast(labels.codes), labels.codebook
        # It is put back at the end, so that an interrupt cannot leave it half changed.
        known, self._latest = self._latest, None
        if known is None or not known.suits(codebook, codes):
            known = _Codes(codebook, codes)
        flat, places = codes.reshape(1, 1, -1), np.empty(codes.size, np.int32)
        if not known.table.look_up(flat, places):
            before = len(known.table)
            known.table.add(flat)
            known.table.look_up(flat, places)
            new, is_new = np.empty(len(known.table) - before, codes.dtype), places >= before
            new[places[is_new] - before] = flat[0, 0, is_new]
            numbers, present = np.full(len(new), -1, np.int32), new != codebook.missing
            names, keys = codebook.names, new[present].tolist()
            numbers[present] = self.numbers_of(keys if names is None else [names[x] for x in keys])
            known.numbers = np.concatenate([known.numbers, numbers])
        self._latest = known
        return repeated(known.numbers.take(places).reshape(codes.shape), labels.codes.shape)

    def truncate(self, count: int) -> None:
        """Forget all but the first `count` labels."""
        while len(self.labels) > count:
            self._latest, label = None, self.labels[-1]
            self._numbers.pop((type(label), label), None)
            self.labels.pop()


class _Codes:
    """The codes that batches with one codebook have had, and the number of each."""

    def __init__(self, codebook: Codebook, codes: Array) -> None:
        self._codebook, self._dtype = codebook, codes.dtype
        self.table = LabelTable()
        """It gives each code its place in `numbers`."""
        self.numbers: Array = np.empty(0, np.int32)

    def suits(self, codebook: Codebook, codes: Array) -> bool:
        own = self._codebook
        alike = codebook.names is own.names and codebook.missing == own.missing
        return alike and codes.dtype == self._dtype
