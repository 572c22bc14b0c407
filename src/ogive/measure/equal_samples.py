"""`equal_samples` for the batches of meters and streams, whose arrays are seen one at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.axes import Axes
from ogive.core.companions import Companions, unbroadcast
from ogive.core.device_array import DeviceArray
from ogive.core.devices import download
from ogive.core.dtypes import Array
from ogive.executors import driver
from ogive.executors.threads import ThreadExecutor
from ogive.inputs.arrays import Entries
from ogive.inputs.companions import spread
from ogive.inputs.tensors import pool
from ogive.stats.plans.equal_samples import divisors
from ogive.stats.request import Request, checked_request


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
        own = _on_host(own)
        source = pool([(name, array)], [own], axes, request.nodata)
        stats = driver.measure(source, counting, ThreadExecutor).stats()
        below = divisors(np.asarray(stats.weight if source.weighted else stats.count))
        _, weights, labels = spread(own._replace(where=None), array.values.shape, axes, name)
        if labels is not None and not (len(below) and source.size):
            below = np.ones(())
        elif labels is not None:
            codes = unbroadcast(labels.codes)
            numbers, low = source.groups.numbered(codes.reshape(1, 1, -1), labels.codebook, False)
            group = (numbers.astype(np.int64) - low).clip(0, len(below) - 1)
            below = np.take_along_axis(below, group.reshape(1, *codes.shape), 0)[0]
        above = 1.0 if weights is None else unbroadcast(weights)
        found.append(own._replace(weights=np.asarray(above / below)))
    return found


def _on_host(own: Companions) -> Companions:
    def fetched(array: Any) -> Array:
        return download(array.ready()) if isinstance(array, DeviceArray) else array

    labels = own.labels and own.labels._replace(codes=fetched(own.labels.codes))
    return Companions(own.where, fetched(own.weights), labels)
