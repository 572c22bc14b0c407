"""A batch that is known by its formula. `views` and `pointwise` build on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch, Meaning
from ogive.core.dtypes import Array, DType
from ogive.core.ragged import dense_strides
from ogive.graph.stage import Stage
from ogive.kernels.stages.mapping import plan_map
from ogive.kernels.stages.terms import Inside, Read, Term, walk

_MOST_NODES = 64
"""A longer formula is cut, since compiling it would take longer than fusing it saves."""


class Lazy(NamedTuple):
    term: Term
    shapes: Array
    layout: str = ""
    mixed: int | None = None
    """The axis whose values the term combines, and which must therefore stay whole."""
    operators: tuple[str, ...] = ()
    """Those that are fused in the term."""
    whole: Read | None = None
    """If it is the term, the values are just those of its origin."""
    own: bool = False
    """Whether that origin is no caller's memory."""
    names: Sequence[str] | None = None
    """The file that each sample came from."""
    meaning: Meaning = Meaning()

    @staticmethod
    def of(origin: Batch | Stage, layout: str = "", own: bool = False) -> "Lazy":
        if isinstance(origin, Stage):
            strides = dense_strides(origin.shapes, origin.dtype.itemsize)
            read = Read(origin.dtype, origin, origin.offsets, strides)
            return Lazy(read, origin.shapes, layout, whole=read, own=True)
        read = Read(origin._dtype, origin, origin._offsets, origin._strides)
        return Lazy(
            read, origin._shapes, origin.layout, whole=read, own=own, meaning=origin._meaning
        )

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def ndim(self) -> int:
        return int(self.shapes.shape[1])

    @property
    def origin(self) -> Any:
        """The batch or stage that has just these values, if there is one."""
        return self.whole.origin if self.whole is self.term and self.whole else None

    def shape(self, index: int) -> tuple[int, ...]:
        return tuple(self.shapes[index].tolist())

    def boxed(self, axis: int | slice = slice(None)) -> bool:
        """Whether padding or erasing depends on the index along some axes."""
        return any(
            (node.box.low[:, axis] > 0).any() or (node.box.high < self.shapes)[:, axis].any()
            for node in walk(self.term)
            if isinstance(node, Read | Inside) and node.box is not None
        )

    def staged(self) -> "Lazy":
        """Return the same values, dense, as the output of a stage."""
        if isinstance(self.origin, Stage):
            return self
        term, shapes, mixed = self.term, self.shapes, self.mixed

        def plan(offsets: Array, last: bool) -> Any:
            return plan_map(term, shapes, offsets, mixed, last)

        stage = None
        if self.whole and isinstance(self.whole.origin, Stage):
            stage = self.whole.origin.absorbed(term, self.whole, self.operators)
        stage = stage or Stage("map", self.dtype, shapes, plan, self.operators)
        return Lazy.of(stage, self.layout)._replace(names=self.names, meaning=self.meaning)

    def bounded(self) -> "Lazy":
        """Return the same values, with a formula that is not too long."""
        return self if len(walk(self.term)) <= _MOST_NODES else self.staged()

    def read(self, dense_from: int = 0) -> tuple[Read, tuple[str, ...]]:
        """Return the values in memory, dense from an axis on, and the views that lead to them."""
        term = self.term
        if isinstance(term, Read) and not self.boxed():
            dense = term.strides == dense_strides(self.shapes, self.dtype.itemsize)
            if (dense | (self.shapes == 1))[:, dense_from:].all():
                return term, self.operators
        staged = self.staged().term
        assert isinstance(staged, Read)
        return staged, ()

    def batch(self, fresh: bool = False) -> Batch:
        """Compute the values. If `fresh`, they are in memory that nothing else refers to."""
        if isinstance(self.origin, Batch) and not fresh:
            batch = self.origin._labelled(self.layout)
        else:
            batch = self.staged().origin.batch(self.layout)
        batch._meaning = self.meaning
        return batch

    def computed(self) -> "Lazy":
        """Return the same values, in memory."""
        own = self.own or self.origin is None
        return Lazy.of(self.batch(), own=own)._replace(names=self.names)


def repeated(sample: Array, count: int) -> Lazy:
    """Return the batch that has one array for each sample."""
    return Lazy.of(Batch(np.broadcast_to(sample, (count, *sample.shape))))
