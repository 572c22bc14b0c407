"""Planning random draws. Each is a function of its sample's key and its position in the sample."""

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.emit.draws import draw_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, as_fields, cut, table_of


def plan_draws(
    keys: Array, sizes: Array, offsets: Array, dtype: DType, scale: list[Array], coin: bool
) -> Launch:
    """Plan to write `sizes` draws. `scale` holds the kernel's low, span and top as float64."""
    columns = [offsets, np.zeros(1, np.int64), sizes, *map(as_fields, (keys, *scale))]
    table = table_of(len(sizes), columns)
    table, samples = cut(table, np.arange(len(sizes)), 1, 2, 8 * sizes // JOB_BYTES, 64)
    return Launch(draw_kernel(dtype, coin), table, samples, [])
