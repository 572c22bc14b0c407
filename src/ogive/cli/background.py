"""Working off the main thread, which then hears Ctrl-C even while native code runs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def interruptibly(work: Callable[[], T]) -> T:
    """Return `work()`. An interrupt abandons it, so it must write no output."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=attempt, name="ogive", daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)  # A signal that lands on another thread would not end an endless wait.
    return outcome.result()
