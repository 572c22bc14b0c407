"""Ranks and DataLoader workers get equally many batches and distinct draws, or else a warning."""

import json
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import Shuffling, numbers, order, samples
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset, RandomSampler

import ogive as og
from ogive import fn
from ogive.core import processes
from ogive.torch import Loader

ALL = list(range(23))
SAMPLE = Path(__file__).parents[1] / "data" / "pipeline-state-2.json"


@og.pipeline_def(batch_size=4)
def external(source, **options):
    return fn.external_source(source, batch=False, **options), fn.random.uniform()


def items(count=23):
    return [np.array([i]) for i in range(count)]


@pytest.fixture
def rank(monkeypatch):
    return lambda number: monkeypatch.setattr(processes, "rank", lambda: number)


@pytest.mark.parametrize("size", range(1, 10))
@pytest.mark.parametrize("pad", [False, True])
def test_drop_last_gives_ranks_as_many_batches(photos, size, pad):
    options = {"batch_size": size, "drop_last": True, "num_shards": 3, "pad_last_batch": pad}
    shards = [numbers(photos, shard_id=i, **options) for i in range(3)]
    found = list(map(order, shards))
    assert {len(shard) * size for shard in shards} == {len(x) for x in found}
    assert len(found[0]) == (8 if pad else 7) // size * size
    assert max(Counter(sum(found, [0])).values()) <= 2 + pad


def test_a_shorter_shard_waits_for_the_epochs_end(photos):
    short, long = (numbers(photos, shard_id=i, num_shards=2, batch_size=1) for i in (0, 1))
    for _ in range(11):
        long.run()
    short.load_state_dict(long.state_dict())
    assert (order(short), order(long)) == ([], [22])
    assert short.epoch == long.epoch == 1


def test_a_state_inside_the_last_batch_ends_the_loop_and_resumes_after_it(photos):
    pipeline, resumed = (numbers(photos, random_shuffle=True) for _ in range(2))
    states = [pipeline.state_dict() for _ in pipeline]
    assert [(x["epoch"], x["position"]) for x in states[-2:]] == [(0, 20), (1, 0)]
    resumed.load_state_dict(states[-1])
    assert samples(resumed) == samples(pipeline)


def test_an_older_state_at_an_epochs_end_gives_no_empty_loop(photos):
    pipeline = numbers(photos)
    pipeline.load_state_dict(pipeline.state_dict() | {"position": 23, "iteration": 6})
    assert order(pipeline) == ALL


def test_shards_without_a_common_seed_get_a_note(photos, caplog):
    numbers(photos, seed=None, num_shards=2, random_shuffle=True, stick_to_shard=True)
    assert not caplog.messages
    numbers(photos, seed=None, num_shards=2, random_shuffle=True)
    assert "their shards overlap" in caplog.text


# Samplers.


def sampled(photos, rank, ranks=2):
    return numbers(photos, sampler=DistributedSampler(ALL, ranks, rank))


@pytest.mark.parametrize("old", [False, True], ids=["format 2", "format 1"])
def test_rank_zeros_state_gives_another_rank_its_own_samples(photos, old):
    zero, one, resumed = sampled(photos, 0), sampled(photos, 1), sampled(photos, 1)
    for pipeline in zero, one:
        list(pipeline)
        Loader(pipeline).sampler.set_epoch(1)
        pipeline.run()
    state = zero.state_dict()
    if old:
        state["format"], _ = 1, state["sources"][0].pop("owner")
    resumed.load_state_dict(state)
    assert samples(resumed) == samples(one)


def test_a_samplers_state_that_cannot_serve_this_rank(photos, rank, caplog):
    (zero := sampled(photos, 0)).run()
    with pytest.raises(ValueError, match="sampler of 2 ranks, but this one has 3"):
        sampled(photos, 0, 3).load_state_dict(zero.state_dict())
    (evens := numbers(photos, sampler=ALL[::2])).run()
    numbers(photos, sampler=ALL[1::2]).load_state_dict(evens.state_dict())
    assert "indices that this sampler lacks" in caplog.text
    (zero := numbers(photos, sampler=RandomSampler(ALL))).run()
    state = zero.state_dict()
    rank(1)
    with pytest.raises(ValueError, match=r"order on rank 0, .* load each rank's own"):
        numbers(photos, sampler=RandomSampler(ALL)).load_state_dict(state)


# External sources.


def test_shards_of_an_external_source_draw_apart(rank, caplog):
    draws = [[x for _, x in samples(external(items(), shard_id=i))] for i in range(3)]
    assert len({x for own in draws for x in own}) == 3 * 23
    rank(2)
    external(items(), shard_id=2).run()
    assert not caplog.messages
    assert [x for _, x in samples(external(items()))] == draws[0]
    assert "pass shard_id=2" in caplog.text


def test_a_sources_own_state_is_that_of_the_caller_and_not_of_the_prefetcher(caplog):
    pipeline, resumed = (external(Shuffling(items()), prefetch=4) for _ in range(2))
    first = order([pipeline.run(), pipeline.run()])
    state = pipeline.state_dict()
    resumed.load_state_dict(state)
    rest = list(resumed)
    assert (sorted(first + order(rest)), samples(rest)) == (ALL, samples(pipeline))
    assert not caplog.messages


def test_format_2_resumes_with_the_same_samples_and_draws():
    stored, pipeline = json.loads(SAMPLE.read_text()), external(Shuffling(items()))
    pipeline.load_state_dict(stored["state"])
    assert pipeline.state_dict() == stored["state"]
    batches = list(pipeline)
    assert order(batches) == stored["order"]
    assert [float(x) for _, draws in batches for x in draws] == stored["draws"]


@pytest.mark.parametrize("seed", [None, 3])
def test_a_source_that_shuffles_anew_gets_a_note(seed, caplog):
    def source():
        yield from random.Random(seed).sample(items(), 23)

    pipeline, resumed = external(source), external(source, batch_size=7)
    pipeline.run(), pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert len(order(resumed)) == 15
    assert ("may repeat some samples" in caplog.text) == (seed is None)


def test_another_ranks_source_state_is_not_loaded(caplog):
    (zero := external(Shuffling(items()))).run()
    source = Shuffling(items())
    external(source, shard_id=1).load_state_dict(zero.state_dict())
    assert "another rank's" in caplog.text
    with pytest.raises(ValueError, match="this source has none"):
        external(iter(items())).load_state_dict(zero.state_dict())


def test_a_function_of_no_argument_cannot_resume(caplog):
    (pipeline := external(lambda: np.zeros(1))).run()
    pipeline.load_state_dict(pipeline.state_dict())
    assert "cannot be told where to resume" in caplog.text


def test_parallel_indexes_a_dataset_that_could_be_iterated(caplog):
    class Both(list):
        def __iter__(self):
            raise AssertionError("it was read in turn")

    class Stream(IterableDataset):
        __iter__, __len__ = (lambda _: iter(items())), lambda _: 23

    assert order(external(Both(items()), parallel=True)) == ALL
    assert not caplog.messages
    assert order(external(Stream(), parallel=True)) == ALL
    assert "reads this source on one thread" in caplog.text


# DataLoader workers.


class InWorkers(IterableDataset):
    def __init__(self, photos, early):
        self.photos, self.early = photos, early
        self.built = [self.shard(i) for i in range(2)] if early else None

    def shard(self, i):
        return numbers(self.photos, shard_id=i, num_shards=2, random_shuffle=True)

    def __iter__(self):
        i = torch.utils.data.get_worker_info().id
        # Two pipelines that run side by side must still agree.
        pair = [self.built[i]] if self.early else [self.shard(i), self.shard(i)]
        for first, *others in zip(*pair, strict=True):
            assert all(samples([first]) == samples([other]) for other in others)
            yield from zip(order([first]), first[1].numpy().tolist(), strict=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("persistent", [False, True], ids=["new workers", "persistent"])
@pytest.mark.parametrize("early", [False, True], ids=["built in the worker", "built before"])
def test_each_epoch_of_a_data_loader_is_new(photos, early, persistent):
    def epochs():
        torch.manual_seed(0)
        options = {"num_workers": 2, "persistent_workers": persistent, "timeout": 120}
        loader = DataLoader(
            InWorkers(photos, early), None, multiprocessing_context="fork", **options
        )
        return [list(loader) for _ in range(3)]

    numbers(photos).run()  # The workers then have nothing to compile.
    found = epochs()
    orders = [tuple(sample for sample, _ in epoch) for epoch in found]
    assert [sorted(x) for x in orders] == [ALL] * 3
    assert (len(set(orders)), len({draw for epoch in found for _, draw in epoch})) == (3, 69)
    assert epochs() == found


def test_a_workers_state_resumes_in_a_worker_with_another_seed(photos, monkeypatch, caplog):
    def in_worker(seed):
        info = type("WorkerInfo", (), {"seed": seed, "id": 0, "num_workers": 2})
        monkeypatch.setattr(processes, "loader_worker", lambda: info)
        return numbers(photos, random_shuffle=True)

    (pipeline := in_worker(1)).run()
    (resumed := in_worker(2)).load_state_dict(json.loads(json.dumps(pipeline.state_dict())))
    assert samples(resumed) == samples(pipeline)
    assert not caplog.messages
    inherited = in_worker(3)
    inherited.load_state_dict(resumed.state_dict() | {"position": 4})
    inherited._placed_by = inherited._feeds[0]._process = -1  # As if its parent had done so far.
    inherited.run()
    assert "workers gives all the files" in caplog.text
    assert "each new worker starts there" in caplog.text


def test_set_epoch_skips_ahead_and_never_back(photos):
    looped, skipping = (numbers(photos, random_shuffle=True) for _ in range(2))
    epochs = [samples(looped) for _ in range(4)]
    skipping.set_epoch(2)
    first = samples([skipping.run()])
    for epoch in 2, 0:
        skipping.set_epoch(epoch)
    assert first + samples(skipping) == epochs[2]
    with pytest.raises(ValueError, match="set_epoch: epoch must"):
        skipping.set_epoch(-1)
