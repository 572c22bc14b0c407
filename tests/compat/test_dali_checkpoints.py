"""A DALI pipeline resumes from a checkpoint with the samples and draws that would have followed."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import ogive as og
from ogive.compat.dali import fn, pipeline_def

STORED = Path(__file__).parents[1] / "data" / "dali-checkpoint-1.json"
SHARDED = {"num_shards": 3, "shard_id": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    for i in range(10):
        (root / f"{i}.bin").write_bytes(bytes([i]))
    return [str(root / f"{i}.bin") for i in range(10)]


def three_batches(info):
    if info.iteration == 3:
        raise StopIteration
    return np.int32(100 * info.epoch_idx + info.idx_in_epoch)


@pipeline_def(batch_size=3, num_threads=2, device_id=None, enable_checkpointing=True)
def reading(files, source=None, **order):
    beside = [fn.external_source(source, batch=False, cycle=None)] if source else []
    return fn.readers.file(files=files, **order)[0], fn.random.uniform(), *beside


def step(pipe):
    try:
        return [x.as_array().tolist() for x in pipe.run()]
    except StopIteration:
        pipe.reset()
        return "end"


def steps(pipe, count):
    return [step(pipe) for _ in range(count)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"random_shuffle": True, "prefetch_queue_depth": 4},
        SHARDED | {"random_shuffle": True, "pad_last_batch": True},
        SHARDED | {"shuffle_after_epoch": True, "exec_async": False},
        SHARDED | {"stick_to_shard": True},
        {"random_shuffle": True, "source": three_batches},
    ],
)
def test_resuming_from_every_step(files, options):
    pipe = reading(files, **options)  # It has no seed, so only the checkpoint can supply one.
    saved, expected = zip(*((pipe.checkpoint(), step(pipe)) for _ in range(14)), strict=True)
    assert not pipe.is_restored_from_checkpoint
    for done in range(10):
        resumed = reading(files, checkpoint=saved[done], **options)
        assert steps(resumed, 4) == list(expected[done : done + 4])
        assert resumed.is_restored_from_checkpoint
        assert resumed.checkpoint() == saved[done + 4]


def test_resuming_other_readers(tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for i in range(7):
            np.save(tmp_path / f"{i}.npy", [i])
            shard.add(tmp_path / f"{i}.npy", f"{i}.npy")

    @pipeline_def(batch_size=3, num_threads=1, device_id=None, enable_checkpointing=True)
    def both():
        shuffled = {"random_shuffle": True, "shuffle_after_epoch": True}
        members = fn.readers.webdataset(paths=str(tmp_path / "shard.tar"), ext="npy", **shuffled)
        return members, fn.readers.numpy(file_root=str(tmp_path), random_shuffle=True)

    steps(pipe := both(), 3)
    assert steps(both(checkpoint=pipe.checkpoint()), 4) == steps(pipe, 4)


@pipeline_def(batch_size=2, num_threads=1, device_id=None, enable_checkpointing=True)
def counting(cycle):
    return fn.external_source(list(np.arange(7)), batch=False, cycle=cycle)


@pytest.mark.parametrize("cycle", ["quiet", "raise"])
@pytest.mark.parametrize("done", [2, 3, 4, 5])
def test_resuming_an_iterable(cycle, done):
    steps(pipe := counting(cycle), done)
    assert steps(counting(cycle, checkpoint=pipe.checkpoint()), 5) == steps(pipe, 5)


def test_a_source_that_cannot_resume(caplog):
    step(pipe := counting(None))
    counting(None, checkpoint=pipe.checkpoint()).build()
    assert "cannot be told where to resume" in caplog.text


def test_a_file_and_an_iterators_state(files, tmp_path):
    pipe = reading(files)
    pipe.run()
    assert pipe.checkpoint(tmp_path / "saved") == (tmp_path / "saved").read_bytes()
    texts = (tmp_path / "saved").read_text(), pipe._checkpoint({"done": 1})
    resumed = [reading(files, checkpoint=text) for text in texts]
    assert [step(x) for x in resumed] == [step(pipe)] * 2
    assert [x._iterator_state for x in resumed] == [None, {"done": 1}]


def test_a_stored_checkpoint(files):
    options = {"source": three_batches, "random_shuffle": True}
    resumed = reading(files, checkpoint=STORED.read_bytes(), **options)
    assert steps(resumed, 5) == steps(reading(files, seed=7, **options), 10)[5:]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"enable_checkpointing": False}, "enable_checkpointing=True"),
        ({"num_shards": 2}, "num_shards=1"),
        ({"pad_last_batch": True}, "padded_shard_size=0"),
        ({"stick_to_shard": True}, "stick_to_shard=0"),
        ({"source": three_batches}, "sources"),
        ({"checkpoint": json.dumps({"format": 2})}, "upgrade ogive"),
        ({"checkpoint": '{"format": 1, "pipeline": {}, "iterator": null}'}, "whole state"),
        *(({"checkpoint": x}, "not a checkpoint") for x in (b"\x80\x04", "saved.bin", "[]", 3, "")),
    ],
)
def test_a_checkpoint_that_does_not_fit(files, change, message):
    pipe = reading(files, **{"checkpoint": reading(files).checkpoint()} | change)
    with pytest.raises(RuntimeError, match=message) as caught:
        pipe.build()
    assert isinstance(caught.value, og.OgiveError)


def test_other_files(files):
    with pytest.raises(RuntimeError, match="checksum of the file names"):
        reading(files[::-1], checkpoint=reading(files).checkpoint()).build()


def test_saving_must_be_enabled(files):
    with pytest.raises(RuntimeError, match="enable_checkpointing=True"):
        reading(files, enable_checkpointing=False).checkpoint()


@pytest.mark.parametrize("state", [{"seen": (1, 2)}, {1: 2}, {"seen": np.zeros(2)}])
def test_a_state_that_json_would_change(state):
    class Source:
        def __iter__(self):
            return iter(np.zeros((9, 2)))

        def state_dict(self):
            return state

        load_state_dict = None

    @pipeline_def(batch_size=2, num_threads=1, device_id=None, enable_checkpointing=True)
    def cycling():
        return fn.external_source(Source(), cycle=True)

    (pipe := cycling()).run()
    with pytest.raises(RuntimeError, match="does not fit in JSON"):
        pipe.checkpoint()
