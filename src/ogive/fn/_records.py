"""`Records`, the numbered samples of a dataset, which a reader takes in any order."""

import os
import zlib
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from typing import Any

from ogive.core import hashing
from ogive.core.dtypes import Array
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run


class Records(ABC):
    """A dataset in one format. It knows nothing of epochs, shards or resuming."""

    keys: Sequence[str] | None = None
    """A name for each output, if the reader returns a dict."""
    texts: Container[int] = ()
    """The positions of the outputs that hold text, as UTF-8."""
    random_access = True
    """Whether any order is quick to read. If not, `shuffled` gives one that is."""
    in_turn = False
    """Whether batches must be loaded one after another, in their order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def known(self) -> list[Any]:
        """Describe each output by an empty `Lazy`, or by `UNKNOWN` if only the data can tell."""

    @abstractmethod
    def names(self, indices: Array) -> list[str]:
        """Return a name for each record, which tells a user where it is.

        It is the `path` of the record's `BadFileError`, by which a broken record is skipped.
        """

    @abstractmethod
    def load(self, run: Run, indices: Array) -> list[Lazy]:
        """Return the outputs for some records, whose names are in `run.names`.

        Read them under `run.each`, so that threads share the work and broken ones can be skipped.
        """

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return a few plain values by which a saved state is known to be for this dataset."""

    def arranged(self, nodes: tuple[Any, ...]) -> Any:
        """Return what the reader returns, given a node for each output."""
        if self.keys is not None:
            return dict(zip(self.keys, nodes, strict=True))
        return nodes[0] if len(nodes) == 1 else nodes

    def shuffled(self, indices: Array, key: tuple[int, ...]) -> Array:
        """Return `indices` in the random order that belongs to `key`."""
        return indices[hashing.permutation(key, len(indices))]

    def prepare(self, shuffled: bool) -> None:
        """Get ready to be read in a random order, or in sequence."""
        return None

    def download(self, indices: Array, later: Array) -> object:
        """Start to download a batch's remote records, and some of the `later` ones.

        The result is kept for as long as the batch may be loaded.
        """
        return None


def identity_of(count: int, paths: Iterable[str]) -> dict[str, Any]:
    """Return an identity for `count` records in some files, which stays valid if they are moved."""
    names = "\0".join(map(os.path.basename, paths))
    return {"files": count, "checksum of the file names": zlib.crc32(os.fsencode(names))}
