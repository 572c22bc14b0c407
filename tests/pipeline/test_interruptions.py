"""No sample is lost or repeated when a pipeline is reset, interrupted or shared."""

import gc
import itertools
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from graphs import numbers, order

import ogive as og
from ogive import fn
from ogive.core import pool
from ogive.fn import _samplers


@og.pipeline_def(batch_size=2)
def fed(source=None, **options):
    return fn.external_source(source, **options)


def values(batches):
    return [each[0].numpy().tolist() for each in batches]


def item(i):
    return 1 // (i != 2) * i


class Dataset:
    """Like many datasets, it does not check its index."""

    def __len__(self):
        return 7

    def __getitem__(self, i):
        return item(i)


def mistyped():
    yield from (0, 1, 2.0, 3, 4, 5, 6)


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize("make", [Dataset, mistyped, lambda: mistyped, lambda: map(item, range(7))])
def test_a_sources_error_costs_only_its_batch(make, prefetch):
    pipeline = fed(make(), batch=False, prefetch=prefetch)
    pipeline.run()
    with pytest.raises((ZeroDivisionError, og.OgiveError)):
        pipeline.run()
    assert values(itertools.islice(pipeline, 5)) == [[4, 5], [6]]


def test_a_dataset_ends_at_its_length():
    class Short(Dataset):
        def __len__(self):
            return 2

    assert values(fed(Short(), batch=False)) == [[0, 1]]
    pipeline = fed(Short(), batch=False, cycle="quiet", batch_size=3)
    assert values(itertools.islice(pipeline, 2)) == [[0, 1, 0], [1, 0, 1]]


def test_reset_keeps_the_batches_that_were_fed():
    pipeline = fed(name="x")
    for i in range(4):
        pipeline.feed_input("x", [i])
    pipeline.run()
    pipeline.reset()
    assert values(pipeline.run() for _ in range(3)) == [[1], [2], [3]]


def test_an_iterator_is_not_wound_back():
    pipeline = fed(iter(range(6)), batch=False)
    state = pipeline.state_dict()
    pipeline.explain()
    pipeline.reset()
    assert values([pipeline.run()]) == [[0, 1]]
    with pytest.raises(og.OgiveError, match="a new pipeline"):
        pipeline.load_state_dict(state)
    assert values(pipeline) == [[2, 3], [4, 5]]


def test_an_interrupt_loses_no_batch():
    interrupts = [2]

    def once(x):
        if x in interrupts:
            interrupts.clear()
            raise KeyboardInterrupt
        return x

    source = fn.external_source(iter(range(6)), batch=False)
    pipeline = og.Pipeline(
        fn.python_function(source, function=once), batch_size=2, prefetch=0, threads=1
    )
    pipeline.run()
    with pytest.raises(KeyboardInterrupt):
        pipeline.run()
    assert values(pipeline) == [[2, 3], [4, 5]]


def test_a_source_beside_a_fed_one_may_use_its_memory_again():
    memory = np.zeros(1, int)

    def count(number):
        memory[:] = number
        return memory

    @og.pipeline_def(batch_size=1, prefetch=8)
    def both():
        return fn.external_source(count), fn.external_source(name="x")

    pipeline = both()
    for i in range(8):
        pipeline.feed_input("x", [i])
    assert values(pipeline.run() for _ in range(8)) == [[i] for i in range(8)]


def test_a_loop_that_failed_at_once_counts_as_left():
    failures = [0]
    source = fn.external_source(range(4), batch=False)
    pipeline = og.Pipeline(
        fn.python_function(source, function=lambda x: 1 // failures.pop() if failures else x),
        batch_size=2,
        threads=1,
    )
    with pytest.raises(ZeroDivisionError):
        list(pipeline)
    assert values(pipeline) == [[0, 1], [2, 3]]


def test_a_loop_inside_a_loop_is_refused():
    pipeline = fed(range(6), batch=False)
    outer = iter(pipeline)
    next(outer), next(iter(pipeline))
    with pytest.raises(og.OgiveError, match="another loop"):
        next(outer)


def test_threads_that_share_a_pipeline_get_each_batch_once(photos):
    pipeline = numbers(photos, batch_size=1)
    assert sorted(order(pool.each(lambda _: pipeline.run(), range(23), 4))) == list(range(23))


def test_readers_of_one_sampler_agree(photos):
    sampler, files = torch.utils.data.RandomSampler(range(23)), sorted(photos.glob("*/*"))
    outputs = [fn.readers.file(files=files, sampler=sampler)[1] for _ in range(2)]
    pipeline = og.Pipeline(outputs, batch_size=23)
    for _ in range(2):
        np.testing.assert_array_equal(*pipeline.run())


def test_an_endless_sampler_is_refused(photos, monkeypatch):
    monkeypatch.setattr(_samplers, "_MOST_UNSIZED", 100)
    with pytest.raises(og.OgiveError, match="seems to have no end"):
        numbers(photos, sampler=itertools.repeat(0)).run()


def test_skipping_does_not_depend_on_earlier_epochs(photos):
    @og.pipeline_def(batch_size=23, on_error="skip")
    def sometimes_empty():
        files, positions = fn.readers.file(files=sorted(photos.glob("*/*")))
        clips = fn.slice(files, start=[0], shape=fn.random.coin_flip(), axes=[0])
        return positions, fn.spectrogram(clips, window_length=2, window_step=1)

    pipeline, resumed, measured = (sometimes_empty() for _ in range(3))
    assert og.summarize(measured).count == len(order(pipeline)) < 23
    resumed.load_state_dict(pipeline.state_dict())
    assert order(pipeline) == order(resumed)


def test_skipped_samples_without_a_file_are_told_apart(photos):
    sound = next(photos.glob("*/*")).read_bytes()
    source = fn.external_source([b"no", sound] * 2, batch=False)
    pipeline = og.Pipeline(fn.decoders.image(source), batch_size=2, on_error="skip")
    assert [len(images) for (images,) in pipeline] == [1, 1]
    assert pipeline.skipped == ("sample 0 of the epoch", "sample 2 of the epoch")


def test_a_pipeline_that_its_source_refers_to_is_collected():
    class Owner:
        def batch(self):
            return [1]

    owner = Owner()
    owner.pipeline = fed(owner.batch, prefetch=0)
    owner.pipeline.run()
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


BLOCKED = """
import queue
import ogive as og

waiting = queue.Queue()
waiting.put([1])
pipeline = og.Pipeline(og.fn.external_source(iter(waiting.get, None)), batch_size=1)
pipeline.run()
"""


def test_a_source_that_blocks_lets_the_interpreter_exit():
    done = subprocess.run([sys.executable, "-c", BLOCKED], capture_output=True, timeout=20)
    assert (done.stderr, done.returncode) == (b"", 0)
