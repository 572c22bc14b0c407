"""Pipelines, sources, outputs, errors and names, as DALI programs use them."""

import importlib
import threading
import warnings
from functools import reduce

import dali_table
import numpy as np
import pytest

import ogive as og
from ogive.compat import dali
from ogive.compat.dali import Pipeline, fn, math, ops, pipeline_def, tensors, types
from ogive.compat.dali._catalog import CATALOG

IMAGES = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)
PAIRS = [np.array([i, i]) for i in range(2)]


def pipeline(*outputs, batch_size=2, **options):
    pipe = Pipeline(batch_size, 2, None, **options)
    pipe.set_outputs(*outputs)
    return pipe


def images(**arguments):
    return fn.external_source(lambda: IMAGES, **arguments)


def epochs(pipe, count=2, most=5):
    found = [[] for _ in range(count)]
    for epoch in found:
        try:
            while len(epoch) < most:
                epoch.append(pipe.run()[0].as_array().flat[0])
        except StopIteration:
            pipe.reset()
    return found


def test_outputs():
    ragged = fn.external_source(lambda: [np.zeros(2), np.zeros(3)])
    out, uneven = pipeline(images(layout="HWC"), ragged).run()
    assert isinstance(out, tensors.TensorListCPU)
    assert not isinstance(out, tensors.TensorListGPU)
    assert (len(out), out.shape(), out.dtype) == (2, [(4, 5, 3)] * 2, types.UINT8)
    assert (out[-1].shape(), out[0].layout(), out[0].dtype) == ([4, 5, 3], "HWC", types.UINT8)
    assert (out.as_tensor().shape(), out.as_tensor().layout()) == ([2, 4, 5, 3], "NHWC")
    for whole in (out.as_cpu().as_array(), out.as_tensor(), [*map(np.array, out)]):
        np.testing.assert_array_equal(whole, IMAGES)
    assert (out.is_dense_tensor(), uneven.is_dense_tensor()) == (True, False)
    with pytest.raises(RuntimeError):
        uneven.as_array()
    with pytest.raises(IndexError):
        out[2]


def test_outputs_feed_another_pipeline():
    (out,) = pipeline(images(layout="HWC")).run()
    pipe = pipeline(fn.external_source(name="x"), fn.external_source(lambda: out))
    fed, pulled = pipe.run(x=out)
    assert fed.layout() == "HWC"
    np.testing.assert_array_equal([fed.as_array(), pulled.as_array()], [IMAGES] * 2)


def test_constants():
    table = types.Constant(7, shape=[1, 2], layout="HW")
    outputs = pipeline(1, 2.5, np.zeros(2), types.Constant(3, types.UINT8), table).run()
    assert [x.dtype.name for x in outputs] == ["INT32", "FLOAT", "FLOAT", "UINT8", "INT32"]
    assert (outputs[-1].as_array().tolist(), outputs[-1].layout()) == ([[[7, 7]]] * 2, "HW")


def test_arithmetic():
    x, two = images(), types.Constant(2)
    outputs = pipeline(
        x * two.uint8(),
        two * x,
        x * two.float64(),
        np.ones(3) + x,
        math.clamp(-x / 2, -9, 0),
        x > 3,
    ).run()
    expected = ["UINT8", "INT32", "FLOAT64", "FLOAT", "FLOAT", "BOOL"]
    assert [x.dtype.name for x in outputs] == expected
    np.testing.assert_array_equal(outputs[1].as_array(), IMAGES * 2)
    with pytest.raises(TypeError, match="branch"):
        bool(x > 3)


def test_lists_of_inputs():
    flipped = fn.flip([images(), images() + types.Constant(1).uint8()])
    for i, out in enumerate(pipeline(*flipped).run()):
        np.testing.assert_array_equal(out.as_array(), IMAGES[:, :, ::-1] + i)


@pytest.mark.parametrize("source", [PAIRS, lambda: (yield from PAIRS)])
@pytest.mark.parametrize(
    ("cycle", "expected"),
    [(None, [[0, 1], []]), ("raise", [[0, 1]] * 2), (True, [[0, 1, 0, 1, 0], [1, 0, 1, 0, 1]])],
)
def test_cycle(source, cycle, expected):
    assert epochs(pipeline(fn.external_source(source, cycle=cycle))) == expected


def test_an_incomplete_batch_of_samples_is_dropped():
    source = fn.external_source(list(np.arange(5)), batch=False, cycle="raise")
    assert epochs(pipeline(source)) == [[0, 2]] * 2


def test_reset_counts_epochs_only_at_their_end():
    def source(info):
        if info.iteration == 3:
            raise StopIteration
        return np.array([10 * info.epoch_idx + info.iteration])

    pipe = pipeline(fn.external_source(source, batch_info=True))
    pipe.run()
    pipe.reset()
    assert epochs(pipe) == [[1, 2], [10, 11, 12]]


def test_several_outputs():
    (one,) = fn.external_source(lambda: (PAIRS[1],), 1)
    a, b = ops.ExternalSource(lambda: PAIRS, 2)()
    c, d = fn.python_function(a, b, function=lambda x, y: (x + y, x - y), num_outputs=2)
    e = fn.python_function(one, function=lambda x: [sum(x)] * len(x), batch_processing=True)
    assert [x.at(0) for x in pipeline(c, d, e).run()] == [1, -1, 2]


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_iter_setup(by_name, depth):
    class Counting(Pipeline):
        calls = 0

        def define_graph(self):
            assert Pipeline.current() is self
            self.node, self.unused = ops.ExternalSource()(name="x"), ops.ExternalSource()()
            self.buffer = np.zeros(1)
            return self.node

        def iter_setup(self):
            self.calls += 1
            if not self.calls % 4:
                raise StopIteration
            self.buffer[0] = self.calls
            self.feed_input("x" if by_name else self.node, self.buffer)
            self.feed_input(self.unused, self.buffer)

    pipe = Counting(1, 1, 0, prefetch_queue_depth=depth)
    pipe.run()
    assert pipe.calls == depth
    assert epochs(pipe) == [[2, 3], [5, 6, 7]]


@pytest.mark.parametrize("ahead", [False, True])
def test_where_python_code_runs(ahead):
    sources, functions, seen = set(), set(), []

    def source(info):
        sources.add(threading.get_ident())
        return np.int32(info.idx_in_epoch)

    def function(x):
        functions.add(threading.get_ident())
        seen.append(int(x))
        return x

    node = fn.python_function(fn.external_source(source, batch=False), function=function)
    pipe = pipeline(node, batch_size=16, exec_async=ahead, exec_pipelined=ahead)
    epochs(pipe, 1, 3)
    assert seen[:48] == [*range(48)]
    assert sources == {threading.get_ident()}
    assert len(functions) == 1
    assert ahead or (functions == sources and len(seen) == 48)


def test_pipeline_def():
    @pipeline_def(num_threads=1, batch_size=9, device_id=types.CPU_ONLY_DEVICE_ID, seed=-1)
    def draws(high, batch_size, output_dtype=None):
        return fn.uniform(range=(0, high), seed=-1, name="x", preserve=True), batch_size

    def first(**options):
        return draws(2, batch_size=4, output_dtype=types.FLOAT, **options).run()

    assert first()[1].as_array().tolist() == [4] * 4
    assert (first(seed=1)[0].as_array() == first(seed=1)[0].as_array()).all()
    assert (first()[0].as_array() != first()[0].as_array()).any()
    assert Pipeline.current() is None


def test_a_gpu_is_asked_for_in_vain(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    x = fn.flip(fn.flip(images().gpu(), device="gpu"), bytes_per_sample_hint=9)
    assert (x.device, x.cpu().device) == ("gpu", "cpu")
    with pytest.warns(UserWarning, match="on the CPU") as caught:
        assert epochs(pipeline(x.cpu(), x), 1, 2) == [[0, 0]]
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        pipeline(fn.flip(images(), device="cpu")).run()


@pytest.mark.parametrize(
    ("graph", "kind", "message"),
    [
        (lambda x: fn.crop(x, crop=[1, 1], crop_pos_x=2.0), RuntimeError, "crop_pos_x"),
        (lambda x: fn.flip(fn.transpose(x, perm=[0, 0, 1])) + 1, RuntimeError, "perm"),
        (lambda x: fn.cast(x, dtype=types.FLOAT) & 1, RuntimeError, "bitwise"),
        (lambda x: fn.flip(fn.transpose(x, output_layout="ABC")), ValueError, "layout"),
        (lambda x: x // 0, ValueError, "zero"),
        (lambda x: fn.python_function(x, function=lambda _: {}["k"]), RuntimeError, "KeyError"),
        (lambda x: fn.python_function(x, function=abs, num_outputs=2)[1], RuntimeError, "outputs"),
        (lambda x: fn.python_function(x, function=3, num_outputs=2)[1], RuntimeError, "callable"),
        (lambda _: fn.external_source(name="unfed"), RuntimeError, "feed_input"),
        (lambda _: images(layout="HW"), RuntimeError, "layout"),
    ],
)
@pytest.mark.parametrize("declared", [{}, {"layout": "HWC", "dtype": types.UINT8}])
def test_errors_wait_for_the_first_run(graph, kind, message, declared):
    pipe = pipeline(graph(images(**declared)))
    pipe.build()
    with pytest.raises(kind, match=message) as caught:
        pipe.run()
    assert isinstance(caught.value, og.OgiveError)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: fn.optical_flow, "fn.optical_flow"),
        (lambda: fn.readers.caffe, "fn.readers.caffe"),
        (lambda: ops.OpticalFlow, "ops.OpticalFlow"),
        (lambda: dali.sysconfig, "dali.sysconfig"),
        (lambda: dali.experimental.dynamic.Batch, "experimental.dynamic.Batch"),
        (lambda: dali.backend.GetSchema, "backend.GetSchema"),
        (lambda: dali.plugin_manager.load_library("x.so"), "plugin_manager.load_library"),
        (lambda: fn.resize(images(), size=4, save=True), "'save' of resize"),
        (lambda: ops.FileReader(sampler=[0]), "'sampler' of readers.file"),
        (lambda: pipeline(1).serialize(), "Pipeline.serialize"),
    ],
)
def test_the_rest_is_refused_by_name(use, name):
    with pytest.raises(NotImplementedError, match=name) as caught:
        use()
    assert isinstance(caught.value, og.OgiveError)


def test_names():
    assert not hasattr(fn, "optical_flow")
    assert importlib.import_module("ogive.compat.dali.fn.readers").file is fn.readers.file
    assert (ops.FileReader, ops.ImageDecoder) == (ops.readers.File, ops.decoders.Image)
    assert (fn.coin_flip, ops.Uniform) == (fn.random.coin_flip, ops.random.Uniform)
    assert set(og.fn.__all__) - {"auto_aug", "math", "newaxis"} <= set(fn.__all__)
    assert (int(types.FLOAT), int(types.INTERP_CUBIC), types.UINT8 == types.RGB) == (9, 2, False)
    for module in (fn, ops, types, math, fn.decoders):
        assert all(getattr(module, name) is not None for name in module.__all__)


def test_the_published_table_is_true():
    page = dali_table.PAGE.read_text("utf-8")
    assert page.split(dali_table.MARK)[1] == dali_table.table(), "run tests/support/dali_table.py"
    for entry in CATALOG:
        assert callable(reduce(getattr, entry.name.split("."), fn))
    ignored = {name for entry in CATALOG for name in entry.ignored}
    for name in {*math.__all__, *dali_table.ORDER, *ignored}:
        assert f"`{name}`" in page
