"""The iterators' batches and private state agree with DALI's. Run it with `make test-peers`."""

from importlib import import_module

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore")
PACKAGES = "ogive.compat.dali", "nvidia.dali"
STATE = ["_counter", "_size", "_num_gpus", "_auto_reset", "_reader_name", "_last_batch_padded"]
OF_READER = ["_size_no_pad", "_shards_num", "_shards_id", "_is_stick_to_shard", "_counter_per_gpu"]
OF_READER += ["_shard_sizes_per_gpu", "_shard_sizes_per_gpu_initial"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    (path := tmp_path_factory.mktemp("files") / "x").write_bytes(b"x")
    return [str(path)] * 17


def iterator(package, files, policy, by_reader, checkpoints=(None, None), **reader):
    dali, plugin = import_module(package), import_module(f"{package}.plugin.pytorch")

    @dali.pipeline_def(batch_size=2, num_threads=1, device_id=None, enable_checkpointing=True)
    def labels(shard):
        return dali.fn.readers.file(files=files, name="r", shard_id=shard, num_shards=3, **reader)[
            1
        ]

    return plugin.DALIGenericIterator(
        [labels(shard, checkpoint=x) for shard, x in enumerate(checkpoints)],
        ["x"],
        last_batch_policy=plugin.LastBatchPolicy[policy],
        prepare_first_batch=False,
        **({"reader_name": "r"} if by_reader else {"size": 11}),
    )


def trace(loader, names, epochs=4):
    seen = []
    for _ in range(epochs):
        for step in loader:
            state = {name: np.asarray(getattr(loader, name)).tolist() for name in names}
            seen.append(([x["x"].ravel().tolist() for x in step], len(loader), state))
        loader.reset()
    return seen


@pytest.mark.parametrize("policy", ["FILL", "DROP", "PARTIAL"])
@pytest.mark.parametrize("by_reader", [True, False])
@pytest.mark.parametrize("reader", [{}, {"stick_to_shard": True}, {"pad_last_batch": True}])
def test_batches_and_private_state(files, policy, by_reader, reader):
    names = STATE + OF_READER * by_reader
    ours, theirs = (trace(iterator(x, files, policy, by_reader, **reader), names) for x in PACKAGES)
    assert ours == theirs


@pytest.mark.parametrize("policy", ["FILL", "DROP", "PARTIAL"])
@pytest.mark.parametrize("steps", [0, 1])
def test_checkpoints(files, policy, steps):
    def resumed(package):
        loader = iterator(package, files, policy, True)
        trace(loader, [], 1)
        for _ in range(steps):
            next(loader)
        return trace(iterator(package, files, policy, True, loader.checkpoints()), STATE)

    assert resumed(PACKAGES[0]) == resumed(PACKAGES[1])


def test_the_ragged_iterator():
    samples = [np.arange(n) + 1 for n in (2, 0, 3)]

    def step(package):
        dali, plugin = import_module(package), import_module(f"{package}.plugin.pytorch")
        pipe = dali.Pipeline(3, 1, None)
        with pipe:
            x = dali.fn.external_source(lambda: samples)
            pipe.set_outputs(x, x + 1, dali.fn.pad(x))
        tags = ["sparse_list", "sparse_coo", "dense"]
        a, b, c = map(
            next(plugin.DALIRaggedIterator(pipe, list("abc"), output_types=tags))[0].get, "abc"
        )
        return [x.tolist() for x in a], b.to_dense().tolist(), c.tolist()

    assert step(PACKAGES[0]) == step(PACKAGES[1])
