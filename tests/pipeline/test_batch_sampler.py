"""A batch sampler decides each batch of a reader."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import numbers, order, samples
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler

import ogive as og
from ogive import fn
from ogive.torch import Loader

BATCHES = [[3, 1], [22], [0, 5, 5, 7, 8, 9, 10], [2, 4]]
SAMPLE = Path(__file__).parents[1] / "data" / "pipeline-state-3.json"


def listed(pipeline):
    return [order([batch]) for batch in pipeline]


@pytest.mark.parametrize("kind", [list, tuple, iter, np.array, torch.tensor])
def test_batches_have_any_size(photos, kind):
    pipeline = numbers(photos, batch_sampler=list(map(kind, BATCHES)), drop_last=True)
    assert len(pipeline) == 4
    assert listed(pipeline) == BATCHES


def test_draws_are_those_of_a_sampler_and_new_in_each_epoch(photos):
    pipeline = numbers(photos, batch_sampler=BATCHES)
    plain = numbers(photos, sampler=[i for batch in BATCHES for i in batch])
    first, second = samples(pipeline), samples(pipeline.run() for _ in BATCHES)
    assert [first, second] == [samples(plain), samples(plain)]
    assert len(set(first + second)) == 24


def test_it_needs_no_batch_size_and_other_sources_follow_it():
    @og.pipeline_def
    def three(sampler):
        rows = [fn.readers.dataset(range(i, i + 23), batch_sampler=sampler) for i in (0, 100)]
        return rows[1] - rows[0], fn.external_source(range(99), batch=False)

    loader = Loader(three(BatchSampler(RandomSampler(range(23)), 9, False)))
    gaps, counts = zip(*loader, strict=True)
    assert (len(loader), loader.batch_size) == (3, None)
    assert [x.tolist() for x in gaps] == [[100] * 9, [100] * 9, [100] * 5]
    assert torch.cat(counts).tolist() == list(range(23))


def test_one_without_a_length(photos):
    pipeline = numbers(photos, batch_sampler=BatchSampler(iter(range(5)), 3, False))
    with pytest.raises(TypeError, match="tells its length"):
        len(pipeline)
    assert listed(pipeline) == [[0, 1, 2], [3, 4]]


def distributed(rank):
    return BatchSampler(DistributedSampler(range(23), 2, rank), 5, False)


@pytest.mark.parametrize("rank", [0, 1])
def test_each_rank_resumes_from_the_first_ranks_state(photos, rank):
    saver, resumed = (numbers(photos, batch_sampler=distributed(x)) for x in (0, rank))
    saver.set_epoch(3)
    saver.run()
    resumed.load_state_dict(json.loads(json.dumps(saver.state_dict())))
    expected = distributed(rank)
    expected.sampler.set_epoch(3)
    assert listed(resumed) == list(expected)[1:]


def test_resuming_a_random_one_from_every_step(photos):
    sampler = BatchSampler(RandomSampler(range(23)), 5, False)
    pipeline = numbers(photos, batch_sampler=sampler)
    steps = [(batch, pipeline.state_dict()) for batch in pipeline]
    for i, (_, state) in enumerate(steps[:-1], 1):
        resumed = numbers(photos, batch_sampler=sampler)
        resumed.load_state_dict(state)
        assert samples(resumed) == samples(batch for batch, _ in steps[i:])
    assert [state["format"] for _, state in steps] == [3, 3, 3, 3, 1]


def test_format_3_resumes_with_the_same_samples_and_draws(photos):
    stored, pipeline = json.loads(SAMPLE.read_text()), numbers(photos, batch_sampler=[[0]])
    pipeline.load_state_dict(stored["state"])
    assert pipeline.state_dict() == stored["state"]
    batches = list(pipeline)
    assert listed(batches) == BATCHES[1:]
    assert [float(x) for _, draws in batches for x in draws] == stored["draws"]
    with pytest.raises(ValueError, match="with a batch_sampler; build"):
        numbers(photos, sampler=[0]).load_state_dict(stored["state"])
    stored["state"]["sources"][0]["batches"] = [2, 1]
    with pytest.raises(ValueError, match="12 indices, but batches of 3"):
        pipeline.load_state_dict(stored["state"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"batch_sampler": [1, 2]}, "lists of indices, but it gave 1"),
        ({"batch_sampler": [[1], []]}, "batch 1 of batch_sampler is empty"),
        ({"batch_sampler": [[23]]}, "gave 23, but there are 23"),
        ({"batch_sampler": [[0.5]]}, "whole numbers"),
        ({"batch_sampler": 4}, "batch_sampler must yield"),
        ({"batch_sampler": [[1]], "sampler": [1]}, "sampler"),
        ({"batch_sampler": [[1]], "random_shuffle": True}, "decides the order"),
        ({"batch_sampler": [[1]], "pad_last_batch": True}, "leave out pad_last_batch"),
    ],
)
def test_wrong_arguments(photos, arguments, message):
    with pytest.raises(og.OgiveError, match=r"readers\.file: .*" + message):
        numbers(photos, **arguments).run()


def test_all_readers_need_it():
    outputs = fn.readers.dataset([1, 2], batch_sampler=[[0], [1]]), fn.readers.dataset([1, 2])
    with pytest.raises(ValueError, match="give it to all the readers"):
        og.Pipeline(outputs, batch_size=1)
