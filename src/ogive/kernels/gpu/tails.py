"""The outermost keys of a block, for a meter's `max_count`. Only those leave the device."""

import numpy as np
import torch

from ogive.core.block import Block
from ogive.core.devices import download, upload
from ogive.core.dtypes import Array
from ogive.kernels.gpu import bracketing, layout, selection
from ogive.kernels.pages import Pages, logged
from ogive.kernels.tables import BELOW, HIGH, INSIDE, LOW, ON_LOW


def outermost(
    block: Block,
    absolute: bool,
    pages: Pages,
    counts: Array,
    bounds: Array,
    about: Array,
    upper: Array,
    depths: Array,
) -> None:
    """Like `scan.bracket`, but move inner bounds out until at most `depths` keys lie inside."""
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
    counts += seen.counts[::brackets].T
    about += seen.about
    if sizes.any():
        used = torch.arange(seen.fullest, device=segments.device) < collected.sizes[..., None]
        steps = download(collected.steps[..., : seen.fullest][used])
        pages.lend([logged(steps + bounds[:, LOW].astype(steps.dtype).repeat(sizes), sizes)])
