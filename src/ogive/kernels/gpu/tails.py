"""The outermost keys of a block, for a meter's `max_count`. Only those leave the device."""

from typing import Any

import numpy as np
import torch

from ogive.core.block import Block
from ogive.core.devices import download, upload
from ogive.kernels.gpu import bracketing, layout, selection
from ogive.kernels.pages import logged
from ogive.kernels.tables import BELOW, HIGH, INSIDE, LOW, ON_LOW


def tails(block: Block, absolute: bool, tally: Any) -> None:
    """Like `brackets.tails`, but first move the inner bounds out until only needed keys remain."""
    bounds, upper, depths = tally.bounds, tally.plan.upper, tally.plan.depths
    segments = layout.opened(block, absolute)[0]
    brackets = len(bounds) // segments.slices
    room = bracketing.room_for([block], brackets, 2 * depths.max() / segments.length)
    while True:
        pairs = upload(bounds.reshape(segments.slices, -1), segments.device)
        collected = bracketing.collect([block], absolute, pairs, room)
        seen = bracketing.tallied(collected)
        sizes = seen.about[:, INSIDE]
        if seen.fullest > room:
            room = seen.fullest
        elif (deep := sizes > depths).any():
            inside = np.where(upper, sizes - depths, depths - 1)
            selection.select(collected, seen.about[:, BELOW] + seen.about[:, ON_LOW] + inside)
            keys = bracketing.tallied(collected).selected[:, 0]
            bounds[deep, np.where(upper, LOW, HIGH)[deep]] = keys[deep]
        else:
            break
        del collected
    tally.counts += seen.counts[::brackets].T
    tally.about += seen.about
    if sizes.any():
        used = torch.arange(seen.fullest, device=segments.device) < collected.sizes[..., None]
        steps = download(collected.steps[..., : seen.fullest][used])
        tally.lend([logged(steps + bounds[:, LOW].astype(steps.dtype).repeat(sizes), sizes)])
    tally.prune()
