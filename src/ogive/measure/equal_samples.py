"""`equal_samples` for the batches of meters and streams, whose arrays are seen one at a time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ogive.core.axes import Axes
from ogive.core.boxes import boxes
from ogive.core.companions import Companions, Labels, unbroadcast
from ogive.core.dtypes import Array
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.arrays import Entries
from ogive.inputs.companions import on_host, spread
from ogive.inputs.tensors import pool
from ogive.stats.plans.equal_samples import divisors, scaled_weights
from ogive.stats.request import Request, checked_request

if TYPE_CHECKING:
    from ogive.stats.groups import Groups

_VALUES_AT_ONCE = 1 << 14


def equalised(
    entries: Entries, companions: Sequence[Companions], axes: Axes, request: Request
) -> list[Companions]:
    """Return the companions with weights that sum to 1 in each array, slice and group."""
    counting = checked_request(
        (),
        {
            "method": "linear", "nan_policy": "omit", "absolute": False, "keepdims": True,
            "memory": request.memory, "threads": request.threads, "progress": False, "moments": 2,
        },
    )  # fmt: skip
    found = []
    for (name, array), own in zip(entries, companions, strict=True):
        own = on_host(own._replace(where=None))._replace(where=own.where)
        source = pool([(name, array)], [own], axes, request.nodata)
        stats = driver.measure(source, counting, ThreadExecutor).stats()
        below = divisors(np.asarray(stats.weight if source.weighted else stats.count))
        _, weights, labels = spread(own._replace(where=None), array.values.shape, axes, name)
        above = np.ones(()) if weights is None else unbroadcast(weights)
        if labels is None:
            above = scaled_weights(above, below)
        elif len(below) and source.size:
            above = _scaled_by_group(above, below, labels, source.groups)
        found.append(own._replace(weights=above))
    return found


def _scaled_by_group(weights: Array, below: Array, labels: Labels, groups: "Groups") -> Array:
    """Divide each weight by the divisor of its group. The groups are the first axis of `below`."""
    weights, codes, _ = np.broadcast_arrays(weights, unbroadcast(labels.codes), below[0, ...])
    below = np.broadcast_to(below, (len(below), *codes.shape))
    scaled = np.empty(codes.shape)
    for box in boxes(codes.shape, _VALUES_AT_ONCE):
        part: Any = (*box, ...)
        numbers, low = groups.numbered(codes[part].reshape(1, 1, -1), labels.codebook, False)
        # Values without a label are skipped, so any divisor will do for them.
        group = (numbers.astype(np.int64) - low).clip(0, len(below) - 1)
        own = np.take_along_axis(below[:, *part], group.reshape(1, *codes[part].shape), 0)
        scaled[part] = scaled_weights(weights[part], own[0])
    return scaled
