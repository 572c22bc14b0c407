"""Locks that a forked child never waits for.

A fork copies a lock, but not the thread that holds it, so in the child nobody would release it.
"""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def fork_safe_lock() -> "threading.RLock":
    """Return a reentrant lock that is free in a forked child if another thread held it.

    In the child, that thread's work stays half done, so whatever the lock guards must be consistent
    at every step. Build the new state separately, and install it with one assignment.
    """
    lock = threading.RLock()
    _locks.add(lock)
    return lock


class cached_property(functools.cached_property[T]):
    """A fork-safe `functools.cached_property`, which in Python 3.11 takes a lock."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        super().__init__(function)
        self.lock = fork_safe_lock()


def _release_abandoned() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):  # It is free, or the thread that forked holds it.
            lock.release()
        else:
            lock._at_fork_reinit()  # The standard library resets its own locks with this.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_abandoned)
