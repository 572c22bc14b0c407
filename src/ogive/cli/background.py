"""Running work on another thread, so that the main one handles signals during native calls."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def interruptibly(work: Callable[[], T], timeout: float = math.inf) -> T:
    """Return `work()`. After `timeout` seconds, abandon it and raise `TimeoutError`."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, name="ogive", daemon=True)
    thread.start()
    deadline = time.monotonic() + timeout
    while thread.is_alive() and time.monotonic() < deadline:
        thread.join(0.1)  # Without a timeout, a signal sent to another thread would go unhandled.
    return outcome.result(timeout=0)
