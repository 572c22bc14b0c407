"""A batch that is known by its formula. `views` and `pointwise` build on it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch, Meaning, Sample
from ogive.core.devices import upload
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError
from ogive.core.placement import name_of
from ogive.core.ragged import dense_strides
from ogive.graph.run import current
from ogive.graph.stage import Stage, Upload
from ogive.kernels.backend import Planner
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
    gpu: Any = None
    """The device that holds its batches and runs its stages, or None for the host."""

    @staticmethod
    def of(origin: Batch | Stage, layout: str = "", own: bool = False) -> "Lazy":
        if isinstance(origin, Stage):
            strides = dense_strides(origin.shapes, origin.dtype.itemsize)
            read = Read(origin.dtype, origin, origin.offsets, strides)
            return Lazy(read, origin.shapes, layout, whole=read, own=True, gpu=origin.gpu)
        read = Read(origin._dtype, origin, origin._offsets, origin._strides)
        meaning, gpu = origin._meaning, origin._gpu
        return Lazy(read, origin._shapes, origin.layout, None, (), read, own, None, meaning, gpu)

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
        return Lazy.of(self._stage(), self.layout)._replace(names=self.names, meaning=self.meaning)

    def _stage(self) -> Stage:
        if isinstance(origin := self.origin, Stage):
            return origin
        term, shapes, mixed = self.term, self.shapes, self.mixed

        def plan(planner: Planner, offsets: Array, last: bool) -> Any:
            return planner.map(term, shapes, offsets, mixed, last)

        stage = None
        if self.whole and isinstance(self.whole.origin, Stage) and not self.whole.origin.shared:
            stage = self.whole.origin.absorbed(term, self.whole, self.operators)
        return stage or Stage("map", self.dtype, shapes, plan, self.operators, gpu=self.gpu)

    def placed(self, gpu: Any) -> "Lazy":
        """Return the same values on a GPU, or for None on the host."""
        if gpu == self.gpu:
            return self
        if self.gpu is None:
            moved = Lazy.of(self._upload(gpu))
        elif gpu is not None:
            raise DataError(
                f"an input is on {name_of(self.gpu)}, but the work is on {name_of(gpu)}; "
                "move them to one GPU"
            )
        elif isinstance(origin := self.origin, Upload) and origin._memory is None:
            moved = Lazy.of(origin.source, own=origin.own)
        else:
            listed = isinstance(origin, Batch) and len(origin._tensors) > 1  # Gather, then copy.
            moved = Lazy.of(self.batch(fresh=listed)._downloaded(), own=True)
        return moved._replace(layout=self.layout, names=self.names, meaning=self.meaning)

    def _upload(self, gpu: Any) -> Upload:
        uploads, dense = current().uploads, self._stage()
        source, own = (dense, True) if self.origin is None else (self.origin, self.own)
        if id(source) not in uploads:
            uploads[id(source)] = Upload(dense, source, own, gpu)
        found: Upload = uploads[id(source)]
        return found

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
            batch = self._stage().batch(self.layout)
        batch._meaning = self.meaning
        return batch

    def output(self, gpu: Any) -> Batch:
        """Compute the values on a GPU or the host, in memory that is no caller's."""
        x = self.placed(gpu)
        return x.batch(fresh=not x.own)

    def computed(self) -> "Lazy":
        """Return the same values, in memory."""
        own = self.own or self.origin is None
        return Lazy.of(self.batch(), own=own)._replace(names=self.names)


def repeated(sample: Sample, count: int, gpu: Any = None) -> Lazy:
    """Return the batch that has one array for each sample. One for a `gpu` is sent only once."""
    if isinstance(sample, np.ndarray):
        if gpu is None:
            return Lazy.of(Batch(np.broadcast_to(sample, (count, *sample.shape))))
        sample = upload(sample, gpu)
    return Lazy.of(Batch(sample.expand(count, *sample.shape)))
