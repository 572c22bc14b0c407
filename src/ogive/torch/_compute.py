"""`compute`, which carries a meter's tallies over `torch.distributed`."""

import sys
from functools import partial
from typing import Any

from ogive.core.errors import ArgumentError, named
from ogive.executors.ranks import Ranks
from ogive.measure.api import untraced
from ogive.measure.metering.distributed import check_meter, distributed_stats
from ogive.measure.metering.meter import Meter
from ogive.stats.result import Stats


def compute(meter: Meter, group: Any = None) -> Stats:
    """Return the statistics of the data in every rank's meter, the same on each.

    Every rank of `group` (by default, all) must call it, even one that has seen no data. The meters
    are left as they are, and an error on one rank is raised on all. Without a process group, this
    is `meter.compute()`.
    """
    with named("ogive.torch.compute"):
        return untraced(_compute)(meter, group)


def _compute(meter: Meter, group: Any) -> Stats:
    dist: Any = sys.modules.get("torch.distributed")
    if dist is None or not (dist.is_available() and dist.is_initialized()):
        if group is not None:
            raise ArgumentError(
                f"group={group!r} was given, but torch.distributed is not initialized; "
                "call init_process_group first, or leave group out"
            )
        check_meter(meter)
        return meter.compute()
    if not isinstance(group, dist.ProcessGroup | None):
        raise ArgumentError(
            f"group={group!r} is not a process group that holds rank {dist.get_rank()}; "
            "pass what new_group gave, and only on its members"
        )

    def all_gather(message: bytes) -> list[bytes]:
        messages = [b""] * dist.get_world_size(group)
        dist.all_gather_object(messages, message, group)
        return messages

    return Ranks(all_gather).run(partial(distributed_stats, meter))
