"""Fresh random draws for each epoch of a pipeline that runs in a `DataLoader` worker.

In each of the loader's epochs, a worker gets a new copy of the pipeline or builds one, so the
pipeline's own epoch stays at 0. The epochs are told apart by the worker's seed, which torch
changes.
"""

import os
import weakref
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ogive.core.hashing import keys_of

_running: "defaultdict[int, weakref.WeakSet[Any]]" = defaultdict(weakref.WeakSet)
_generations: Counter[int] = Counter()
"""By seed: the live pipelines that began in this process, and how often all were replaced."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)


def salt_for(pipeline: Any, seed: int, worker_seed: int) -> int:
    """Return a number that makes a pipeline's draws differ from those of the loader's other epochs.

    A persistent worker keeps its seed, so a pipeline that replaces an earlier one counts as a new
    generation. Pipelines that run side by side get the same number, so their draws still match.
    """
    if not _running[seed]:
        _generations[seed] += 1
    _running[seed].add(pipeline)
    return int(keys_of((worker_seed,), np.array([_generations[seed]]))[0] >> 12) + 1
