"""`--scheduler`: connecting to a Dask cluster without ever waiting long."""

import logging
import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ogive.cli.background import interruptibly
from ogive.core.errors import ArgumentError, ClusterError

PATIENCE = 5
"""Seconds for a scheduler to answer, and then for its first worker to appear."""


def host_and_port(address: str) -> tuple[str, int]:
    """Parse a complete address.

    Dask would guess missing parts, and start a cluster if it is empty.
    """
    match = re.fullmatch(r"(?:(?:tcp|tls|wss?)://)?([^/\s]+):(\d{1,5})", address)
    if not (match and 0 < int(match[2]) < 1 << 16):
        raise ArgumentError(
            f"--scheduler takes an address such as tcp://127.0.0.1:8786, not {address!r}"
        )
    return match[1].strip("[]"), int(match[2])


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """Yield a client of a scheduler that has a worker, or None if there is no address."""
    if address is None:
        yield None
        return
    from ogive.inputs.dask import clients

    distributed = clients.imported()

    def connect() -> Any:
        # This fails at once on a closed port, which Dask would retry until its timeout.
        socket.create_connection(host_and_port(address), PATIENCE).close()
        return distributed.Client(address, timeout=PATIENCE, set_as_default=False)

    with ExitStack() as stack:
        # These log a lost peer with a traceback, and Dask gives some a level of their own.
        names = [*logging.root.manager.loggerDict]
        for name in (x for x in names if x.startswith(("distributed", "tornado", "asyncio"))):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        try:
            client = interruptibly(connect, PATIENCE)  # Dask waits for ever on a silent port.
        except Exception as error:  # Another service on that port can cause any kind of error.
            raise ClusterError(
                f"cannot reach a Dask scheduler at {address} ({_reason(error)}); "
                "check the address, or start one with `dask scheduler`"
            ) from error
        stack.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise ClusterError(
                f"the scheduler at {address} has no workers; start one with `dask worker {address}`"
            ) from None
        yield client


def _reason(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return "no answer" if isinstance(error, OSError) else str(error) or type(error).__name__
