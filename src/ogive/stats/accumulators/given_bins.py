"""A meter's histogram between given edges."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.kernels.tables import COUNTS
from ogive.stats.accumulators.base import TreeAccumulator
from ogive.stats.accumulators.placement import Placement
from ogive.stats.accumulators.saved import array_in


class GivenBinsAccumulator(TreeAccumulator):
    """Its tally has a row for each bin. In a saved table, those rows are filled slice by slice."""

    def state(self) -> dict[str, Any]:
        table = self.tally().table
        bins = table[COUNTS:]
        return {"table": np.vstack([table[:COUNTS], bins.T.reshape(bins.shape)])}

    def load(self, state: Mapping[str, Any], placement: Placement | None = None) -> Any:
        saved = array_in(state, "table", np.int64, (None, None))
        bins = saved[COUNTS:]
        table = np.vstack([saved[:COUNTS], bins.reshape(bins.shape[::-1]).T])
        return super().load({"table": table}, placement)
