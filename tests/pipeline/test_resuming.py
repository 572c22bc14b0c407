"""A pipeline's state resumes it with the same samples and draws."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs import numbers, order, samples, training

import ogive as og
from ogive import fn

SAMPLE = Path(__file__).parents[1] / "data" / "pipeline-state-1.json"


def test_resuming_from_every_step(photos):
    pipeline, states, batches = training(photos, seed=None), [], []
    for _ in range(14):
        states.append(json.dumps(pipeline.state_dict()))
        batches.append(pipeline.run())
    for step, state in enumerate(states):
        resumed = training(photos, seed=99, threads=1)
        resumed.run()
        resumed.load_state_dict(json.loads(state))
        assert samples(resumed.run() for _ in batches[step:]) == samples(batches[step:])


def test_resuming_a_loop_with_another_batch_size(photos, tmp_path):
    pipeline = training(photos)
    for i, _ in enumerate(pipeline):
        if i == 1:
            break
    torch.save(pipeline.state_dict(), tmp_path / "state.pt")
    resumed = training(photos, batch_size=7)
    resumed.load_state_dict(torch.load(tmp_path / "state.pt", weights_only=True))
    rest = samples(resumed)
    assert len(rest) == 15
    assert rest == samples(pipeline)
    assert samples(resumed) == samples(pipeline)


def test_resuming_a_random_sampler(photos):
    pipeline, resumed = (
        numbers(photos, sampler=torch.utils.data.RandomSampler(range(23))) for _ in range(2)
    )
    pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert samples(resumed) == samples(pipeline)


@pytest.mark.parametrize(
    ("source", "batch"),
    [
        (np.arange(12).reshape(4, 3), True),
        (range(10), False),
        (lambda info: np.array(info.idx_in_epoch), False),
    ],
)
def test_resuming_an_external_source(source, batch):
    @og.pipeline_def(batch_size=3)
    def noisy():
        return fn.external_source(source, batch=batch) + fn.random.uniform()

    pipeline, resumed = noisy(), noisy()
    pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert samples(resumed.run() for _ in range(3)) == samples(pipeline.run() for _ in range(3))


def test_format_1_resumes_with_the_same_samples_and_draws(photos):
    stored = json.loads(SAMPLE.read_text())
    pipeline = numbers(photos, random_shuffle=True)
    pipeline.load_state_dict(stored["state"])
    assert pipeline.state_dict() == stored["state"]
    batches = list(pipeline)
    assert order(batches) == stored["order"]
    assert [float(x) for _, draws in batches for x in draws] == stored["draws"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 4}, "format 4.*upgrade"),
        ({"position": -1}, "position must be 0 or more"),
        ({"sources": []}, "for the sources"),
        ({"sources": [{"operator": "readers.file"}]}, "not the whole state"),
    ],
)
def test_a_wrong_state_changes_nothing(photos, change, message):
    pipeline = numbers(photos)
    pipeline.run()
    with pytest.raises(ValueError, match="load_state_dict: .*" + message):
        pipeline.load_state_dict(pipeline.state_dict() | {"epoch": 5} | change)
    assert order(pipeline) == list(range(4, 23))


def test_a_state_of_other_files_is_refused(photos):
    state = numbers(photos).state_dict()
    (photos / "class 0" / "é00.png").rename(photos / "class 0" / "other.png")
    with pytest.raises(ValueError, match="file names"):
        numbers(photos).load_state_dict(state)
