"""Collective operations among ranks, which take the same steps on their own data.

A rank that fails sends its error in place of its next message, and all ranks end with an empty
message. So wherever one fails, the others raise too, and none waits for ever.
"""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ogive.core.errors import OgiveError
from ogive.executors import tallies
from ogive.stats.plan import Tally

R = TypeVar("R")
T = TypeVar("T", bound=Tally)


class RankError(OgiveError, RuntimeError):
    """Stands in for an error that could not be sent from the rank that met it."""


class Ranks:
    def __init__(self, all_gather: Callable[[bytes], Sequence[bytes]]) -> None:
        """`all_gather` sends one message to every rank, and returns all of theirs in order."""
        self._all_gather = all_gather
        self._listening = False
        """Whether the others expect another message."""

    def run(self, work: Callable[["Ranks"], R]) -> R:
        """Return `work(self)`, or raise if that raised on any rank."""
        self._listening = True
        try:
            result = work(self)
        except Exception as error:
            if self._listening:
                self._all_gather(pickle.dumps(_portable(error)))
            raise
        self.gather(None)
        return result

    def gather(self, value: R) -> list[R]:
        """Return a copy of each rank's value."""
        message = tallies.dumps(value)
        self._listening = False
        messages = self._all_gather(message)
        self._listening = True
        values = [pickle.loads(each) for each in messages]
        for rank, each in enumerate(values):
            if isinstance(each, Exception):
                self._listening = False
                each.add_note(f"This happened on rank {rank}.")
                raise each
        return values

    def merged(self, tally: T) -> T:
        """Return the tally of all ranks. They are merged in order, so it is the same on each."""
        total, *others = self.gather(tally)
        while others:
            total.merge(others.pop(0))
        return total


def _portable(error: Exception) -> Exception:
    with suppress(Exception):
        if isinstance(copy := pickle.loads(pickle.dumps(error)), Exception):
            return copy
    return RankError(f"{type(error).__name__}: {error}")
