"""Planning the search for the part of each clip that is not silent. It runs only on the host."""

import numpy as np

from ogive.core.dtypes import Array
from ogive.kernels.emit.silence import LANES, silence_kernel
from ogive.kernels.stages.launch import Launch, as_fields, table_of
from ogive.kernels.stages.terms import Read

_BLOCK = 128
"""The usual length of a block. Shorter ones give tighter bounds, and cost more to sum."""


def plan_silence(
    read: Read, sizes: Array, window: int, powers: Array, relative: bool, offsets: Array
) -> Launch:
    """Plan to write the start and length of each dense clip's loud region, as int32.

    A window is loud if its mean square reaches `powers`, times the greatest one if `relative`.
    """
    windows = np.clip(sizes, 1, window)
    # A bound costs a sum over the blocks of a window, so long windows have long blocks.
    steps = np.maximum(np.clip(windows, LANES, _BLOCK), np.sqrt(windows).astype(np.int64))
    blocks, levels = -(-sizes // steps), powers if relative else powers * windows
    columns = [offsets, read.offsets, sizes, windows, steps, blocks, as_fields(levels)]
    table = table_of(len(sizes), [*columns, np.array([relative])])
    working = 8 * int((steps + 2 * (blocks + LANES) + windows // steps + 1).max())
    return Launch(silence_kernel(read.dtype), table, np.arange(len(sizes)), [read.origin], working)
