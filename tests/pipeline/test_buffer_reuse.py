"""The stages of one pass take over each other's memory, once no later stage reads it."""

import tracemalloc

import numpy as np

import ogive as og
from ogive import fn

IMAGES = og.Batch(np.random.default_rng(0).random((2, 512, 512, 1), np.float32), "HWC")


def chain(x):
    """Blur twelve times. The first result is read again at the end, so it must outlive the rest."""
    first = x = fn.gaussian_blur(x, sigma=1)
    for _ in range(11):
        x = fn.gaussian_blur(x, sigma=1)
    return x - first


def test_a_long_chain_needs_memory_for_only_a_few_stages():
    expected = chain(IMAGES).numpy()
    graph = og.pipeline_def(batch_size=2, threads=1, prefetch=0)
    pipeline = graph(lambda: chain(fn.external_source([IMAGES], layout="HWC")))()
    tracemalloc.start()
    (found,) = pipeline.run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(found.numpy(), expected)
    assert peak < 10 * IMAGES[0].nbytes
