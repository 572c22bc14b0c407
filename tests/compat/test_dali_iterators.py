"""Subclasses of the iterators, their checkpoints, and outputs that are not one dense tensor."""

import json

import numpy as np
import pytest

from ogive.compat.dali import Pipeline, fn, pipeline_def, types
from ogive.compat.dali.plugin import pytorch
from ogive.compat.dali.plugin.base_iterator import LastBatchPolicy, _DaliBaseIterator
from ogive.compat.dali.plugin.pytorch.experimental import proxy

torch = pytest.importorskip("torch")


@pytest.fixture
def labels(tmp_path):
    (tmp_path / "x").write_bytes(b"x")

    @pipeline_def(batch_size=3, num_threads=1, seed=1, enable_checkpointing=True)
    def make():
        files = [str(tmp_path / "x")] * 15
        return fn.readers.file(files=files, name="r", num_shards=2, random_shuffle=True)[1]

    return make


class ReadsAhead(_DaliBaseIterator):
    """An iterator for another framework, written with the base class's private methods."""

    def __init__(self, pipe, keys, **options):
        super().__init__(pipe, **options)
        self._first_batch = next(self)

    def __next__(self):
        step, self._first_batch = self._first_batch, None
        if step is None:
            ((output,),) = self._get_outputs()
            self._schedule_runs()
            self._advance_and_check_drop_last()
            step = [{"x": output.as_array()[: self._remove_padded()[1][0]]}]
        return step


def steps(loader, count):
    """Return the next batches, with None for each end of an epoch."""
    taken = (next(loader, None) for _ in range(count))
    return [step and step[0]["x"].ravel().tolist() for step in taken]


@pytest.mark.parametrize("kind", [pytorch.DALIGenericIterator, ReadsAhead])
@pytest.mark.parametrize("policy", LastBatchPolicy)
def test_resuming_before_any_batch(labels, kind, policy):
    options = {"reader_name": "r", "last_batch_policy": policy, "auto_reset": True}
    expected = steps(pytorch.DALIGenericIterator(labels(), ["x"], **options), 12)
    loader = kind(labels(), ["x"], **options)
    for done in range(8):
        if kind is not ReadsAhead or expected[done]:
            resumed = kind(labels(checkpoint=loader.checkpoints()[0]), ["x"], **options)
            assert steps(resumed, 4) == expected[done : done + 4]
        assert steps(loader, 1) == [expected[done]]


def test_a_checkpoint_that_is_damaged_or_of_another_iterator(labels):
    def loader(checkpoint=None, **options):
        return pytorch.DALIGenericIterator(labels(checkpoint=checkpoint), ["x"], **options)

    saved = json.loads(loader(reader_name="r").checkpoints()[0])
    sized = json.loads(loader(size=6).checkpoints()[0])["iterator"]
    changes = {"_counter": "3"}, {"_shards_id": [0, 1]}, {"_counter_per_gpu": [0, None]}
    for state in (sized, "x", {}, *(saved["iterator"] | change for change in changes)):
        with pytest.raises(RuntimeError, match="damaged, or is of another iterator"):
            loader(json.dumps(saved | {"iterator": state}), reader_name="r")


def test_setting_the_size_and_the_counter_moves_the_end_of_the_epoch(labels):
    loader = pytorch.DALIGenericIterator(labels(), ["x"], 6)
    loader._size = 12
    assert (len(loader), sum(1 for _ in loader), loader._counter) == (4, 4, 12)
    loader.reset()
    loader._counter = 9
    assert sum(1 for _ in loader) == 1


def test_a_step_that_a_subclass_read_ahead_is_not_lost(labels):
    loader = pytorch.DALIGenericIterator(labels(), ["x"], 3)
    loader._first_batch = first = next(loader)
    assert [step is first for step in loader] == [True]


def pipeline(samples):
    pipe = Pipeline(len(samples), 1, None)
    pipe.set_outputs(fn.external_source(lambda: samples))
    return pipe


def ragged(samples, tag, size=-1):
    loader = pytorch.DALIRaggedIterator(
        pipeline(samples), ["x"], size, None, [tag], last_batch_policy=LastBatchPolicy.PARTIAL
    )
    return next(loader)[0]["x"]


@pytest.mark.parametrize("kept", [2, 3])
@pytest.mark.parametrize("trailing", [(), (2,)])
def test_ragged_outputs(kept, trailing):
    samples = [np.random.default_rng(n).random((n, *trailing)) for n in (2, 0, 3)]
    listed = ragged(samples, "sparse_list", kept)
    assert [x.tolist() for x in listed] == [x.tolist() for x in samples[:kept]]
    padded = torch.nn.utils.rnn.pad_sequence(listed, batch_first=True)
    assert torch.equal(ragged(samples, "sparse_coo", kept).to_dense(), padded)


@pytest.mark.parametrize(
    ("tag", "message"), [("dense", "shape"), ("sparse_coo", "first axis"), ("csr", "output_types")]
)
def test_tags_that_do_not_fit(tag, message):
    with pytest.raises(RuntimeError, match=message):
        ragged([np.ones((1, 2)), np.ones((1, 3))], tag)


def test_feed_ndarray():
    values = np.arange(6, dtype=np.int16).reshape(2, 3)
    (output,) = pipeline(values).run()
    target = torch.empty(3, 2, dtype=pytorch.to_torch_type[types.INT16]).T
    assert pytorch.feed_ndarray(output.as_tensor(), target) is target
    assert target.tolist() == values.tolist()
    for wrong in target.float(), target[0], values:
        with pytest.raises(RuntimeError, match="feed_ndarray"):
            pytorch.feed_ndarray(output, wrong)


def test_the_proxy_imports_and_refuses_by_name():
    with pytest.raises(NotImplementedError, match=r"experimental\.proxy\.DALIServer"):
        proxy.DALIServer(None)
