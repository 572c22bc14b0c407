"""The median and the iterators work with Paddle itself. Run it with `make test-peers`."""

import itertools

import numpy as np
import paddle
import pytest

from ogive.compat.dali import Pipeline, fn
from ogive.compat.dali.plugin import paddle as plugin
from ogive.compat.paddle import median

CALLS = list(itertools.product([None, 0, -1, -2], [False, True], ["avg", "min"]))
DISTINCT = np.random.default_rng(0).permutation(60).reshape(3, 4, 5)


@pytest.fixture
def _static():
    paddle.enable_static()
    yield
    paddle.disable_static()


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def dynamic(function, data, *call):
    """Return the results, and the gradient of the sum of the squared medians."""
    x = paddle.to_tensor(data, stop_gradient=False)
    results = listed(function(x, *call))
    (results[0] * results[0]).sum().backward()
    return [result.numpy() for result in (*results, x.grad)]


def static(function, data, *call):
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        x = paddle.static.data("x", [-1, *data.shape[1:]], data.dtype)
        x.stop_gradient = data.dtype.kind != "f"
        results = listed(function(x, *call))
        if not x.stop_gradient:
            results += paddle.static.gradients((results[0] * results[0]).sum(), x)
        return paddle.static.Executor().run(feed={"x": data}, fetch_list=results)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_values_and_gradients(call, dtype):
    data = DISTINCT.astype(dtype)
    assert_same(dynamic(median, data, *call), dynamic(paddle.median, data, *call))


@pytest.mark.usefixtures("_static")
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("call", CALLS, ids=str)
def test_static_graphs(call, dtype):
    data = DISTINCT.astype(dtype)
    assert_same(static(median, data, *call), static(paddle.median, data, *call))


@pytest.mark.usefixtures("_static")
def test_a_static_graph_gets_the_exact_answer():
    assert static(median, np.array([-(2**40), 2**40 + 2]))[0] == 1


@pytest.mark.parametrize(
    "data", [[3, 1, 3, 3, 8.0], [1, np.nan, 2, np.nan], 5.0, [], np.zeros((0, 4))], ids=str
)
@pytest.mark.parametrize("mode", ["avg", "min"])
def test_ties_nan_scalars_and_empty_tensors(data, mode):
    arguments = np.array(data), None, False, mode
    assert_same(dynamic(median, *arguments), dynamic(paddle.median, *arguments))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_gradients_of_half_precision(dtype):
    x = paddle.to_tensor([4.0, 1.0, 2.0, 9.0], stop_gradient=False)
    median(x.astype(dtype)).backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 0]


def test_out_passes_gradients_to_x_alone():
    x = paddle.to_tensor([[5.0, 1], [2, 8], [4, 4]], stop_gradient=False)
    former = paddle.to_tensor([1.0] * 7, "float64", stop_gradient=False)
    out = former + former, paddle.ones([1])
    assert median(x + x, 0, mode="min", out=out)[0] is out[0]
    assert (out[0].tolist(), out[0].dtype, out[1].tolist()) == ([8, 8], x.dtype, [2, 2])
    out[0].sum().backward()
    assert (x.grad.tolist(), former.grad) == ([[0, 0], [0, 0], [2, 2]], None)


@pytest.mark.parametrize("full_graph", [False, True])
def test_under_to_static(full_graph):
    def doubled(x):
        return median(x * 2, 1)

    data = DISTINCT.astype("float32")
    compiled = paddle.jit.to_static(doubled, full_graph=full_graph)
    assert_same(dynamic(compiled, data), dynamic(doubled, data))


def pipeline(*batches):
    pipe = Pipeline(len(batches[0]), 1, None)
    pipe.set_outputs(*fn.external_source(lambda: batches, num_outputs=len(batches)))
    return pipe


@pytest.mark.usefixtures("_static")
def test_the_iterator_feeds_an_executor():
    images, labels = DISTINCT.astype("float32"), np.arange(3).reshape(3, 1)
    loader = plugin.DALIClassificationIterator(
        pipeline(images, labels), 5, last_batch_policy=plugin.LastBatchPolicy.PARTIAL
    )
    with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
        x = paddle.static.data("data", [-1, 4, 5], "float32")
        y = paddle.static.data("label", [-1, 1], "int64")
        outputs, executor = [x * 2, y + 1], paddle.static.Executor()
        for kept, (step,) in zip([3, 2], loader, strict=True):
            found = executor.run(feed=step, fetch_list=outputs)
            assert_same(found, [images[:kept] * 2, labels[:kept] + 1])


@pytest.mark.parametrize(
    ("level", "size", "lod"),
    [(1, 3, [[0, 2, 2, 3]]), (1, 1, [[0, 2]]), (2, 3, [[0, 2, 2, 3], [0, 3, 6, 9]])],
)
def test_levels_of_detail(level, size, lod):
    samples = [np.arange(n * 6).reshape(n, 3, 2) + n for n in (2, 0, 1)]
    loader = plugin.DALIGenericIterator(
        pipeline(samples), [("x", level)], size, last_batch_policy=plugin.LastBatchPolicy.PARTIAL
    )
    found = next(loader)[0]["x"]
    expected = np.concatenate(samples[:size]).reshape(-1, *(3, 2)[level - 1 :])
    assert_same([paddle.to_tensor(found).numpy()], [expected])
    assert found.lod() == lod


@pytest.mark.parametrize("key", ["x", ("x", 2), ("x", -1), 7])
def test_a_level_that_does_not_fit_is_refused(key):
    with pytest.raises(RuntimeError, match="level"):
        next(plugin.DALIGenericIterator(pipeline([np.ones(2), np.ones(3)]), [key]))


def test_feed_ndarray():
    target = paddle.zeros(DISTINCT.shape, "int64")
    plugin.feed_ndarray(pipeline(DISTINCT).run()[0].as_tensor(), target.data_ptr())
    assert_same([target.numpy()], [DISTINCT])
