"""Random index expressions agree with DALI itself. Run it with `make test-peers`."""

import numpy as np
import pytest
from nvidia import dali
from random_indices import drawn_index, for_sample, mapped

from ogive.compat import dali as stand_in


def crashes_dali(index, shapes):
    """Whether a slice with a step is empty, since DALI may give it a negative length."""
    for sample, shape in enumerate(shapes.tolist()):
        items = [x for x in for_sample(index, sample) if isinstance(x, int | slice)]
        for item, length in zip(items, shape, strict=False):
            if isinstance(item, slice) and (item.step or 1) != 1 and not range(length)[item]:
                return True
    return False


def indexed(package, seed):
    rng = np.random.default_rng(seed)
    ndim = rng.integers(1, 5)
    shapes, layout = rng.integers(1, 8, (3, ndim)), rng.choice(["", "DHWC"[:ndim]])
    samples = [rng.integers(0, 1000, shape, np.int32) for shape in shapes]
    extras = [package.newaxis("F") if layout and seed % 2 else package.newaxis] * 2
    while crashes_dali(index := drawn_index(rng, shapes, extras), shapes):
        pass
    pipeline = package.Pipeline(3, 1, None)
    with pipeline:
        data = package.fn.external_source(lambda: samples, layout=str(layout))
        index = mapped(index, lambda x: package.fn.external_source(lambda: list(map(np.array, x))))
        pipeline.set_outputs(data[index], data[None], data.shape())
    return [(x.layout(), [np.array(x[i]) for i in range(3)]) for x in pipeline.run()]


@pytest.mark.parametrize("seed", range(200))
def test_agrees(seed):
    for own, other in zip(indexed(stand_in, seed), indexed(dali, seed), strict=True):
        assert own[0] == other[0]
        for found, expected in zip(own[1], other[1], strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
