"""A real Lightning run on two ranks, which saves rank 0's state and loads it on both."""

import json
import subprocess
import sys

import lightning_program
import pytest

BATCHES = lightning_program.FILES // 2 // 2


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lightning")
    (folder / "sample.jpg").write_bytes(b"x")
    command = [sys.executable, lightning_program.__file__, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return lambda run: [json.loads((folder / f"{run} {i}.json").read_text()) for i in (0, 1)]


def test_every_epoch_is_whole_and_resuming_changes_nothing(seen):
    for kind in "shards", "sampler":
        ranks = seen(f"{kind} default")
        epochs = [
            tuple(x for rank in ranks for at, samples, _ in rank if at == epoch for x in samples)
            for epoch in range(lightning_program.EPOCHS)
        ]
        assert {(len(epoch), len(set(epoch))) for epoch in epochs} == {(4 * BATCHES, 4 * BATCHES)}
        draws = [x for rank in ranks for _, _, own in rank for x in own]
        assert (len(set(epochs)), len(set(draws))) == (len(epochs), len(draws))
        assert seen(f"{kind} saving") == ranks
        for checkpoint, steps in ("step 7", 7), ("step 10", 10), ("epoch 10", 10):
            assert seen(f"{kind} {checkpoint}") == [rank[steps:] for rank in ranks], checkpoint
