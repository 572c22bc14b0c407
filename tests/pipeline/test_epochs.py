"""An epoch is every sample once, in an order that follows the seed alone."""

import numpy as np
import pytest
import torch
from graphs import numbers, order, samples, training

import ogive as og
from ogive import fn
from ogive.torch import Loader

ALL = list(range(23))


@pytest.mark.parametrize("size", [1, 4, 23, 50])
@pytest.mark.parametrize("drop_last", [False, True])
def test_len_counts_the_batches(photos, size, drop_last):
    pipeline = numbers(photos, batch_size=size, drop_last=drop_last)
    for epoch in range(2):
        batches = list(pipeline)
        assert len(batches) == len(pipeline)
        assert order(batches) == ALL[: 23 // size * size if drop_last else 23]
        assert pipeline.epoch == (epoch + 1 if batches else 0)


def test_shuffles_are_global_and_follow_the_seed(photos):
    pipeline = numbers(photos, random_shuffle=True, initial_fill=2)
    epochs = [order(pipeline) for _ in range(40)]
    assert all(sorted(epoch) == ALL for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 40
    assert max(epoch[0] for epoch in epochs) > 18
    assert order(numbers(photos, random_shuffle=True)) == epochs[0]
    assert order(numbers(photos, random_shuffle=True, seed=1)) != epochs[0]


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("stick", [False, True])
def test_shards_are_disjoint_and_cover_the_set(photos, shuffle, stick):
    options = {"num_shards": 4, "random_shuffle": shuffle, "stick_to_shard": stick}
    shards = [numbers(photos, shard_id=i, **options) for i in range(4)]
    first, second = ([order(shard) for shard in shards] for _ in range(2))
    for epoch in (first, second):
        assert sorted(np.concatenate(epoch)) == ALL
    assert (set(first[0]) == set(second[0])) == (stick or not shuffle)


def test_padded_shards_have_as_many_whole_batches(photos):
    shards = [numbers(photos, shard_id=i, num_shards=5, pad_last_batch=True) for i in range(5)]
    assert [len(shard) for shard in shards] == [2] * 5
    assert order(shards[0]) == [0, 1, 2, 3, 3, 3, 3, 3]


def test_results_ignore_threads_batch_size_and_prefetch(photos):
    def two_epochs(**options):
        pipeline = training(photos, **options)
        return samples(pipeline), samples(pipeline)

    first, second = expected = two_epochs(threads=1, prefetch=0, batch_size=1)
    assert not set(first) & set(second)
    for threads, prefetch, size in [(2, 1, 5), (7, 4, 23), (3, 2, 64)]:
        assert two_epochs(threads=threads, prefetch=prefetch, batch_size=size) == expected


def test_draws_follow_the_sample_across_shards(photos):
    whole = set(samples(numbers(photos, random_shuffle=True)))
    assert whole == {x for i in (0, 1) for x in samples(numbers(photos, shard_id=i, num_shards=2))}


def test_run_goes_on_into_the_next_epoch(photos):
    running, looping = (numbers(photos, random_shuffle=True) for _ in range(2))
    assert samples(running.run() for _ in range(12)) == samples(looping) + samples(looping)
    assert running.epoch == 2
    with pytest.raises(og.OgiveError, match="too few for drop_last"):
        numbers(photos, batch_size=24, drop_last=True).run()


def test_a_loop_after_an_abandoned_one_is_a_whole_epoch(photos):
    pipeline = numbers(photos)
    next(iter(pipeline))
    assert order(pipeline) == ALL
    pipeline.run()
    assert order(pipeline) == ALL[4:]


def test_two_readers_shuffle_alike(photos):
    @og.pipeline_def(batch_size=4)
    def pairs(count):
        files = sorted(photos.glob("*/*"))
        return [fn.readers.file(files=x, random_shuffle=True)[1] for x in (files, files[:count])]

    assert all(a == b for a, b in samples(pairs(23)))
    with pytest.raises(og.OgiveError, match="as many samples"):
        pairs(22)


def test_a_sampler_gives_the_order(photos):
    pipeline = numbers(photos, sampler=[5, 5, 22, 0, 5])
    found = samples(batches := list(pipeline))
    assert (len(pipeline), order(batches), len(set(found))) == (2, [5, 5, 22, 0, 5], 5)
    with pytest.raises(og.OgiveError, match="the sampler gave 23"):
        numbers(photos, sampler=[23]).run()


def test_a_sampler_is_read_only_when_its_epoch_starts(photos):
    sampler = torch.utils.data.DistributedSampler(ALL, num_replicas=2, rank=1)
    pipeline = numbers(photos, sampler=sampler)
    for epoch in (3, 4):
        assert len(pipeline) == 3
        sampler.set_epoch(epoch)
        assert order(pipeline) == list(sampler)


def test_outputs_are_never_overwritten():
    @og.pipeline_def(batch_size=2)
    def noise():
        return fn.random.uniform(shape=[50_000])

    pipeline = noise()
    kept = [pipeline.run()[0].torch()[1, 5:] for _ in range(3)]
    copies = [x.clone() for x in kept]
    addresses = {pipeline.run()[0].numpy().ctypes.data for _ in range(30)}
    assert all(map(torch.equal, kept, copies))
    assert len(addresses) <= 6


def test_the_loader_gives_tensors(photos):
    loader = Loader(training(photos))
    batches = list(loader)
    assert len(batches) == len(loader) == 6
    images, labels = batches[-1]
    assert (images.shape, images.dtype, labels.shape) == ((3, 3, 8, 16), torch.float32, (3, 1))

    @og.pipeline_def(batch_size=2)
    def ragged():
        return fn.decoders.image(fn.readers.file(file_root=photos)[0])

    assert [x.shape for x in next(iter(Loader(ragged())))[0]] == [(20, 40, 3), (23, 37, 3)]
    with pytest.raises(TypeError, match="when it is called"):
        Loader(ragged)


def test_explain_shows_the_fused_stages_and_loses_no_batch(photos):
    pipeline = training(photos)
    assert pipeline.explain().splitlines()[-1] == (
        "pass 2: decode: decoders.image -> resample: random_resized_crop "
        "-> map: crop_mirror_normalize"
    )
    assert samples(pipeline) == samples(training(photos))
