"""The `nonsilent_region` operator."""

from typing import Any

import numpy as np

from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.dtypes import INT32, Array
from ogive.core.errors import DataError, LayoutError
from ogive.fn import _arguments as read
from ogive.fn._arguments import Data, PerSample, ignore_float_errors
from ogive.fn._operands import operand
from ogive.graph.lazy import Lazy
from ogive.graph.node import operator
from ogive.graph.run import MOST_VALUES, refuse
from ogive.graph.stage import Stage
from ogive.kernels.backend import StageKernels
from ogive.kernels.stages.silence import plan_silence


@operator(outputs=lambda _: 2)
@ignore_float_errors
def nonsilent_region(
    data: Data,
    /,
    *,
    cutoff_db: PerSample = -60.0,
    window_length: int = 2048,
    reference_power: PerSample | None = None,
) -> tuple[Data, Data]:
    """Find the part of a clip that lies between its leading and its trailing silence.

    A window's power is the mean of its squares. The region runs from the start of the first window
    whose power reaches the cutoff to the end of the last one.

    Args:
        data: The audio, with one axis. Integers are not rescaled.
        cutoff_db: The least power that is not silence, in decibels relative to the reference.
        window_length: The values in a window. A shorter clip uses its own length.
        reference_power: The power of 0 dB. The default is that of the clip's loudest window.

    Returns:
        The region's start and its length, as int32, which `slice` takes. Both are 0 if no window
        reaches the cutoff.

    Examples:
        >>> start, length = nonsilent_region(np.array([0, 0, 0, 5, 9, 0, 0]), window_length=1)
        >>> int(start), int(length)
        (3, 2)
    """
    window = min(checks.whole("window_length", window_length, 1), MOST_VALUES)
    powers = 10 ** (read.reals("cutoff_db", cutoff_db) / 10)
    if reference_power is not None:
        reference = read.reals("reference_power", reference_power)
        refuse(
            reference <= 0,
            lambda i: (
                f"reference_power must be positive, not {reference[i]}; "
                "leave it out for the power of the loudest window"
            ),
        )
        powers = powers * reference
    x = operand(data, on_host=True)
    if x.ndim != 1:
        raise LayoutError(
            f"the input has {x.ndim} axes, but needs only that of time; "
            "decode it with downmix=True, or take one channel"
        )
    source, sizes = x.read()[0], x.shapes[:, 0]
    refuse(
        sizes >= MOST_VALUES,
        lambda i: f"a clip of {sizes[i]:,} values is too long for int32 results; split it",
        DataError,
    )

    def plan(_: StageKernels, offsets: Array, __: bool) -> Any:
        return plan_silence(source, sizes, window, powers, reference_power is None, offsets)

    pairs = np.full((len(sizes), 1), 2)
    stage = Stage("silence", INT32, pairs, plan, extra=sizes * x.dtype.itemsize)
    starts, lengths = stage.memory().view(np.int32).reshape(-1, 2).T
    return Lazy.of(Batch(starts.copy()), own=True), Lazy.of(Batch(lengths.copy()), own=True)
