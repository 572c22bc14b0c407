"""Planning random draws. Each is a function of its sample's key and its position in the sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ogive.core.dtypes import Array, DType
from ogive.kernels.emit.draws import draw_kernel
from ogive.kernels.stages.launch import JOB_BYTES, Launch, cut
from ogive.kernels.stages.terms import Read


class Distribution(NamedTuple):
    name: str
    """A key of `emit.distributions.DISTRIBUTIONS`."""
    parameters: Sequence[Array]
    """Each is float64, or for a count int64, and has a value for each sample or one for all."""
    source: Read | None = None
    """Contiguous values that it reads."""


def plan_draws(
    keys: Array, sizes: Array, offsets: Array, dtype: DType, distribution: Distribution
) -> Launch:
    """Plan to write `sizes` draws for each sample."""
    name, parameters, source = distribution
    table = np.zeros((len(sizes), 5 + len(parameters)), np.int64)
    table[:, 0], table[:, 2], table[:, 3] = offsets, sizes, keys.view(np.int64)
    for i, parameter in enumerate(parameters, 5):
        table[:, i] = parameter.view(np.int64)
    if source is not None:
        table[:, 4] = source.offsets
    samples = np.arange(len(sizes))
    if sizes.max() >= JOB_BYTES // 4:
        table, samples = cut(table, samples, 1, 2, 8 * sizes // JOB_BYTES, 64)
    # The kernel always takes a source's base address, which is 0 for an origin that is no stage.
    return Launch(draw_kernel(dtype, name), table, samples, [source and source.origin])
