"""Checking a Dask client, cancelling its work, and saying what went wrong with its cluster."""

import reprlib
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from ogive.core.errors import ArgumentError, ArgumentTypeError, ClusterError, missing_extra


def imported() -> Any:
    """Return the module `distributed`."""
    try:
        import distributed
    except ImportError as error:
        raise missing_extra(f"a cluster needs {error.name or error}", "dask") from error
    return distributed


def check(client: Any) -> None:
    if not isinstance(client, imported().Client):
        raise ArgumentTypeError(
            f"client must be a distributed.Client, not {reprlib.repr(client)}; "
            "Client(address) or Client(cluster) makes one"
        )
    if client.asynchronous:
        raise ArgumentError("client is asynchronous; pass one made without asynchronous=True")
    if client.status not in ("running", "connecting"):
        raise ArgumentError(f"client is {client.status}; pass one that is connected")


@contextmanager
def cancelling(client: Any) -> Iterator[dict[Any, Any]]:
    """Yield a dict for futures by key. An error or an interrupt cancels those that it holds."""
    futures: dict[Any, Any] = {}
    distributed = imported()
    try:
        yield futures
    except BaseException as error:
        if client.status == "running":
            with suppress(Exception):
                client.cancel(list(futures.values()))
        if isinstance(error, distributed.KilledWorker):
            raise ClusterError(
                f"{error.allowed_failures + 1} workers died on one task, the last at "
                f"{error.last_worker.address}; see their logs, and try a lower memory"
            ) from error
        lost = isinstance(error, CancelledError | distributed.comm.CommClosedError)
        if lost or (isinstance(error, Exception) and client.status != "running"):
            raise ClusterError(
                "the work was cancelled, or its scheduler has gone; check the cluster and try again"
            ) from error
        raise
    finally:
        for future in futures.values():
            future.release()  # A traceback may keep them alive.


def call(client: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return `function(*arguments)`, from a worker."""
    with cancelling(client) as futures:
        futures[0] = client.submit(function, *arguments, pure=False)
        return futures[0].result()
