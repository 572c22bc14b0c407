"""Working off the main thread, which then hears signals even while native code runs."""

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
        thread.join(0.1)  # A signal that lands on another thread would not end an endless wait.
    return outcome.result(timeout=0)
