"""What the metrics share: Ignite's errors, and its view of the other ranks."""

from collections.abc import Callable
from typing import Any, TypeVar

import ignite.distributed as idist
from ignite import exceptions

from ogive.core import errors
from ogive.executors.ranks import Ranks

R = TypeVar("R")


class NotComputableError(errors.NotComputableError, exceptions.NotComputableError):  # type: ignore[misc]
    """Both ogive's and Ignite's."""


def no_examples(name: str) -> NotComputableError:
    return NotComputableError(
        f"{name} must have at least one example before it can be computed; call update first"
    )


def identity(output: Any) -> Any:
    """The default `output_transform`. Unlike a lambda, it pickles."""
    return output


def on_all_ranks(work: Callable[[Ranks], R], alone: Callable[[], R]) -> R:
    return Ranks(_all_gather).run(work) if idist.get_world_size() > 1 else alone()


def _all_gather(message: bytes) -> list[bytes]:
    messages: list[bytes] = idist.all_gather(message)
    return messages
