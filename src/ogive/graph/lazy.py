"""`Lazy`, a batch that is described by an expression and has not been computed yet.

The modules `views` and `pointwise` transform such expressions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ogive.core.batch import Batch, ValueInfo
from ogive.core.devices import upload
from ogive.core.dtypes import Array, DType
from ogive.core.errors import DataError
from ogive.core.placement import name_of
from ogive.core.ragged import dense_strides
from ogive.core.samples import Sample
from ogive.graph.run import current
from ogive.graph.stage import Stage, Upload
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.terms import Inside, Read, Term, walk

_MOST_NODES = 64
"""A larger expression is split, because compiling it would take longer than fusing it saves."""


class Lazy(NamedTuple):
    """A batch as an expression (`term`) for each element, with the shape of each sample.

    The leaves of the term read from "origins", which are batches in memory or outputs of stages.
    """

    term: Term
    shapes: Array
    layout: str = ""
    mixed: int | None = None
    """The axis along which the term combines values, as a colour matrix does.

    It must stay whole.
    """
    operators: tuple[str, ...] = ()
    """The names of the operators that are fused into the term."""
    whole: Read | None = None
    """A read of an entire origin. While `term` is this very object, the values are the origin's."""
    own: bool = False
    """Whether ogive allocated that origin's memory, so that it can be returned without a copy."""
    names: Sequence[str] | None = None
    """The file that each sample came from."""
    info: ValueInfo = ValueInfo()
    gpu: Any = None
    """The device on which its inputs are held and its stages run, or None for the host."""

    @staticmethod
    def of(origin: Batch | Stage, layout: str = "", own: bool = False) -> "Lazy":
        if isinstance(origin, Stage):
            strides = dense_strides(origin.shapes, origin.dtype.itemsize)
            read = Read(origin.dtype, origin, origin.offsets, strides)
            return Lazy(read, origin.shapes, layout, whole=read, own=True, gpu=origin.gpu)
        read = Read(origin._dtype, origin, origin._offsets, origin._strides)
        info, gpu = origin._meaning, origin._gpu
        return Lazy(read, origin._shapes, origin.layout, None, (), read, own, None, info, gpu)

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    @property
    def ndim(self) -> int:
        return int(self.shapes.shape[1])

    @property
    def origin(self) -> Any:
        """The batch or stage that holds exactly these values, or None."""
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
        """Return the same values as the contiguous output of a stage, which has not run yet."""
        if isinstance(self.origin, Stage):
            return self
        return Lazy.of(self._stage(), self.layout)._replace(names=self.names, info=self.info)

    def _stage(self) -> Stage:
        if isinstance(origin := self.origin, Stage):
            return origin
        term, shapes, mixed = self.term, self.shapes, self.mixed

        def plan(kernels: StageKernels, offsets: Array, last: bool) -> Any:
            return kernels.map(term, shapes, offsets, mixed, last)

        stage = None
        if self.whole and isinstance(self.whole.origin, Stage) and not self.whole.origin.shared:
            stage = self.whole.origin.absorbed(term, self.whole, self.operators)
        return stage or Stage("map", self.dtype, shapes, plan, self.operators, gpu=self.gpu)

    def placed(self, gpu: Any) -> "Lazy":
        """Return the same values on the device `gpu`, or on the host if it is None."""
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
            # Separate tensors are gathered on the GPU first, so that one transfer is enough.
            listed = isinstance(origin, Batch) and len(origin._tensors) > 1
            moved = Lazy.of(self.batch(fresh=listed)._downloaded(), own=True)
        return moved._replace(layout=self.layout, names=self.names, info=self.info)

    def _upload(self, gpu: Any) -> Upload:
        uploads, dense = current().uploads, self._stage()
        source, own = (dense, True) if self.origin is None else (self.origin, self.own)
        if id(source) not in uploads:
            uploads[id(source)] = Upload(dense, source, own, gpu)
        found: Upload = uploads[id(source)]
        return found

    def bounded(self) -> "Lazy":
        """Return the same values, ending the stage if the expression has grown too large."""
        return self if len(walk(self.term)) <= _MOST_NODES else self.staged()

    def read(self, dense_from: int = 0) -> tuple[Read, tuple[str, ...]]:
        """Return a plain read of the values that is contiguous from axis `dense_from` on.

        A stage is added if the term is not such a read. The second result names the operators that
        are fused into the read.
        """
        term = self.term
        if isinstance(term, Read) and (term.box is None or not self.boxed()):
            gaps = term.strides != dense_strides(self.shapes, self.dtype.itemsize)
            if not np.count_nonzero((gaps & (self.shapes != 1))[:, dense_from:]):
                return term, self.operators
        staged = self.staged().term
        assert isinstance(staged, Read)
        return staged, ()

    def batch(self, fresh: bool = False) -> Batch:
        """Compute the values. If `fresh`, they are in memory that nothing else refers to."""
        if isinstance(origin := self.origin, Batch) and not fresh:
            batch = origin._labelled(self.layout)
        else:
            batch = self._stage().batch(self.layout)
        batch._meaning = self.info
        return batch

    def output(self, gpu: Any) -> Batch:
        """Compute the values on `gpu` or on the host, in memory that no input shares."""
        x = self.placed(gpu)
        return x.batch(fresh=not x.own)

    def computed(self) -> "Lazy":
        """Compute the values now, and return a `Lazy` that reads them."""
        own = self.own or self.origin is None
        return Lazy.of(self.batch(), own=own)._replace(names=self.names)


def repeated(sample: Sample, count: int, gpu: Any = None) -> Lazy:
    """Return a batch that repeats one array `count` times. It is uploaded to `gpu` only once."""
    if isinstance(sample, np.ndarray):
        if gpu is None:
            return Lazy.of(Batch(np.broadcast_to(sample, (count, *sample.shape))))
        sample = upload(sample, gpu)
    return Lazy.of(Batch(sample.expand(count, *sample.shape)))
