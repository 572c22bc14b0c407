"""Small constants are computed once for a graph, and small outputs are copied without a kernel."""

import numpy as np
import pytest

import ogive as og
from ogive import fn
from ogive.graph import small


def _pipeline(graph):
    return og.pipeline_def(graph, batch_size=4, prefetch=0)()


def test_changing_an_output_changes_no_other():
    def graph():
        x = fn.constant(fdata=[1, 2, 3])
        return x, x, fn.reshape(x, shape=[3]), x * 1

    pipeline = _pipeline(graph)
    for _ in range(3):
        for output in pipeline.run():
            assert output.numpy().tolist() == [[1, 2, 3]] * 4
            output.numpy()[:] = 0


def test_constants_follow_the_size_of_the_batch():
    batches = [np.arange(size, dtype=np.int32) for size in (4, 4, 2, 4, 1)]
    pipeline = _pipeline(lambda: (fn.external_source(batches), fn.ones(shape=[2]) + 1))
    assert [y.numpy().tolist() for _, y in pipeline] == [[[2, 2]] * len(x) for x in batches]


def test_draws_and_functions_of_constants_run_for_every_batch():
    counts = iter(range(100))

    def graph():
        x = fn.zeros()
        counted = fn.python_function(x, function=lambda _: np.array(next(counts)))
        return counted + 1, fn.random.normal(x) + 1

    pipeline = _pipeline(graph)
    first, second = pipeline.run(), pipeline.run()
    for a, b in zip(first, second, strict=True):
        assert not np.isin(a.numpy(), b.numpy()).any()


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "float64"])
def test_a_small_output_has_the_bits_that_a_kernel_gives(dtype, monkeypatch):
    raw = np.random.default_rng(0).integers(0, 256, (4, 2048), np.uint8)
    raw[:, 7::8] |= 0x7F  # Many floats are then NaNs, some of them signalling.
    raw[:, 6::16] |= 0xF0
    data = raw.view(dtype)[:, ::-1]
    pipeline = _pipeline(lambda: fn.external_source(lambda: data))
    copied = pipeline.run()[0].numpy()
    monkeypatch.setattr(small, "MOST_VALUES", 0)
    assert copied.tobytes() == pipeline.run()[0].numpy().tobytes()
    assert not np.shares_memory(copied, raw)
