"""Random index expressions, whose numbers may differ between samples."""

import numpy as np

import ogive as og


def drawn_index(rng, shapes, extras=()):
    """Return an index that is valid for all `shapes`. Each of `extras` may be put into it."""
    count = len(shapes)

    def number(low, high):
        if rng.random() < 0.3:
            return og.Batch(rng.integers(low, high, count).astype(rng.choice(["i2", "i8"])))
        return int(rng.integers(low, high))

    def bound():
        return None if rng.random() < 0.4 else number(-9, 10)

    def step():
        if rng.random() < 0.2:
            return og.Batch(rng.choice([-2, -1, 1, 3], count))
        return rng.choice([None, None, 1, -1, 2, -3])

    items = [
        number(-least, least) if least and rng.random() < 0.3 else slice(bound(), bound(), step())
        for least in np.min(shapes, axis=0)
    ]
    start, stop = sorted(rng.integers(0, len(items) + 1, 2))
    items = [*items[:start], ..., *items[stop:]] if ... in extras else items[: max(stop, 1)]
    for extra in extras:
        if extra is not ... and rng.random() < 0.3:
            items.insert(rng.integers(len(items) + 1), extra)
    return tuple(items)


def mapped(index, change):
    """Return the index with `change` applied to each `Batch` in it."""

    def part(x):
        if isinstance(x, slice):
            return slice(part(x.start), part(x.stop), part(x.step))
        return change(x) if isinstance(x, og.Batch) else x

    return tuple(map(part, index))


def for_sample(index, sample):
    return mapped(index, lambda batch: int(batch[sample]))
