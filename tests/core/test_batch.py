import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import ogive as og
from ogive import fn


def test_samples_are_not_copied():
    arrays = [np.zeros((2, 3)), torch.ones(4, 3, dtype=torch.float64)]
    batch = og.Batch(arrays, layout="WC")
    assert (len(batch), batch.layout, batch.device, batch.dtype) == (2, "WC", "cpu", np.float64)
    assert batch[0] is arrays[0]
    assert np.shares_memory(batch[-1], arrays[1].numpy())
    assert (batch[1:].shapes, batch[:0].shapes) == ([(4, 3)], [])


def test_an_output_is_one_array_that_others_share():
    batch = fn.flip(og.Batch([np.eye(2, dtype=np.float32)] * 3))
    views = [np.asarray(batch), np.from_dlpack(batch), torch.from_dlpack(batch).numpy()]
    assert all(np.shares_memory(view, batch.numpy()) for view in [*views, batch.torch().numpy()])
    assert batch.numpy().tolist() == [[[0, 1], [1, 0]]] * 3


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("second", [2, 3])
def test_a_copy_reads_its_own_memory(clone, second):
    batch = og.Batch([np.ones(2, np.float32), np.ones(second, np.float32)]) + 1
    assert (batch + 0)[0][0] == 2
    other = clone(batch)
    batch[1][:] = 0
    assert (other + 0)[1].tolist() == [2] * second


def test_a_pickle_of_the_first_release_keeps_its_pixel_scale():
    path = Path(__file__).parents[1] / "data" / "pickles-1" / "batch-of-pixels.pickle"
    white = pickle.loads(path.read_bytes())  # float32 pixels, which were cast from uint8.
    stats = og.summarize(np.uint8([0, 255]))  # Floats of an unknown scale would be refused.
    np.testing.assert_allclose(fn.normalize(white, stats=stats).numpy(), 127.5 / stats.std, 1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: og.Batch([]), "needs a sample"),
        (lambda: og.Batch(3), "list of arrays"),
        (lambda: og.Batch([np.zeros(1), np.zeros(1, int)]), "sample 1 is int64"),
        (lambda: og.Batch([np.zeros(1)], layout="HW"), "names 2 axes"),
        (lambda: og.Batch([np.zeros(1), np.zeros(2)]).numpy(), "crop or pad"),
        (lambda: og.Batch([np.zeros(1)])[1], "no sample 1"),
        (lambda: og.Batch([torch.zeros(1, dtype=torch.bfloat16)]), "convert it to float32"),
        (lambda: og.Batch([np.ma.masked_equal([1, 2], 1)]), "lose its mask"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(og.OgiveError, match=message):
        make()
