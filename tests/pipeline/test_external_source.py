import numpy as np
import pytest
import torch

import ogive as og
from ogive import fn


@og.pipeline_def(batch_size=2)
def fed(source=None, **options):
    return fn.external_source(source, **options)


def values(pipeline):
    return [batches[0].numpy().tolist() for batches in pipeline]


def generate():
    memory = np.zeros(2, int)
    for start in (0, 2):
        memory[:] = start, start + 1
        yield memory


def by_number(number):
    if number == 2:
        raise StopIteration
    return [2 * number, 2 * number + 1]


class Indexed:
    def __getitem__(self, index):
        return [[0, 1], [2, 3]][index]


@pytest.mark.parametrize("prefetch", [0, 3])
@pytest.mark.parametrize(
    "source", [[[0, 1], [2, 3]], torch.arange(4).view(2, 2), generate, by_number, Indexed()]
)
def test_each_epoch_starts_the_source_again(source, prefetch):
    pipeline = fed(source, prefetch=prefetch)
    assert values(pipeline) == values(pipeline) == [[0, 1], [2, 3]]


def test_exhaustion_raises_until_reset():
    pipeline = fed([[1, 2]], cycle="raise")
    pipeline.run()
    for _ in range(2):
        with pytest.raises(StopIteration):
            pipeline.run()
    pipeline.reset()
    assert pipeline.run()[0].numpy().tolist() == [1, 2]


def test_an_iterator_loses_nothing_to_an_abandoned_loop():
    pipeline = fed(iter(range(7)), batch=False)
    next(iter(pipeline))
    assert values(pipeline) == [[2, 3], [4, 5], [6]]
    assert values(pipeline) == []
    with pytest.raises(TypeError, match="length"):
        len(pipeline)


def test_single_samples():
    assert values(fed(generate, batch=False)) == [[[0, 1], [2, 3]]]
    pipeline = fed(range(5), batch=False, drop_last=True)
    assert (len(pipeline), values(pipeline)) == (2, [[0, 1], [2, 3]])
    pipeline = fed(lambda info: np.array(info), batch=False, parallel=True)
    assert [pipeline.run()[0].numpy().tolist() for _ in range(2)][1] == [[2, 0, 1, 0], [3, 1, 1, 0]]


def test_cycling_and_batch_info():
    pipeline = fed(range(3), batch=False, cycle="quiet")
    assert [pipeline.run()[0].numpy().tolist() for _ in range(3)] == [[0, 1], [2, 0], [1, 2]]
    assert values(fed([], cycle="quiet")) == []
    pipeline = fed(lambda info: [info.iteration, info.epoch_idx], batch_info=True)
    pipeline.run()
    pipeline.reset()
    assert pipeline.run()[0].numpy().tolist() == [0, 1]


def test_several_outputs_of_a_dataset():
    dataset = [(np.full((2, 2, 1), i, np.uint8), i) for i in range(3)]
    images, labels = fed(dataset, num_outputs=2, batch=False, layout=["HWC"]).run()
    assert (images.layout, images.shapes, labels.numpy().tolist()) == (
        "HWC",
        [(2, 2, 1)] * 2,
        [0, 1],
    )


def test_feeding_by_name():
    pipeline, memory = fed(name="x"), np.array([1, 2])
    with pytest.raises(og.OgiveError, match="call feed_input"):
        pipeline.run()
    for _ in range(3):
        pipeline.feed_input("x", memory)
        memory += 2
    assert [pipeline.run()[0][0] for _ in range(3)] == [1, 3, 5]
    with pytest.raises(og.OgiveError, match="feed_input: name must be one of x; not 'y'"):
        pipeline.feed_input("y", memory)
    pipeline = fed(name="x", repeat_last=True)
    for number in (1, 2):
        pipeline.feed_input("x", [number])
        assert [pipeline.run()[0][0] for _ in range(3)] == [number] * 3


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([[1, 2, 3]], {}, "3 samples, but batch_size is 2"),
        ([[1, 2.0]], {}, "sample 1 is float64"),
        ([[[1], [[1]]]], {}, "same number of axes"),
        ([[1], [1.0]], {}, "float64, not int64"),
        ([[1], [[1]]], {}, "have 1 axes, not 0"),
        ([[[1]]], {"layout": "HW"}, "names 2 axes"),
        ([[1]], {"dtype": "uint8"}, "int64, not uint8"),
        ([([1], [1, 2])], {"num_outputs": 2}, "as many samples"),
        ([([1],)], {"num_outputs": 2}, "gave 1 output,"),
        ([["text"]], {}, "dtype"),
        ([[]], {}, "needs a sample"),
        ([{0: [7], 1: [8]}], {"num_outputs": 2}, "gave a dict"),
        ([np.array(3)], {"num_outputs": 2}, "gave 1 output,"),
        (np.array(3), {}, "must give arrays"),
        (lambda i: (yield i), {}, "gets no argument"),
        ("folder/", {}, "must give arrays"),
        (None, {}, "give a source"),
    ],
)
def test_bad_data(source, options, message):
    with pytest.raises(og.OgiveError, match="external_source: .*" + message):
        list(fed(source, **options))


def test_a_sources_exception_reaches_the_caller_in_its_turn():
    pipeline = fed(lambda number: [1 / (number - 1)])
    assert pipeline.run()[0][0] == -1
    with pytest.raises(ZeroDivisionError, match="in external_source, batch 1"):
        pipeline.run()
