"""Operators that programs subclass, chain or write in Python, and the names that they import."""

import importlib
import re

import numpy as np
import pytest

import ogive as og
from ogive.compat import dali
from ogive.compat.dali import Pipeline, fn, ops, pipeline_def, types
from ogive.compat.dali._torch import TorchPythonFunction, torch_python_function

IMAGES = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)


@pipeline_def(batch_size=2, num_threads=1, device_id=None)
def fed(graph):
    return graph(fn.external_source(lambda: IMAGES, layout="HWC"))


def results(graph, **options):
    return [x.as_array().tolist() for x in fed(graph, **options).run()]


class Upended(ops.Flip):
    def __init__(self, *leading, probability, **arguments):
        super().__init__(*leading, horizontal=0, **arguments)
        self._arguments = self._entry = "the subclass's own"
        self.coin = ops.random.CoinFlip(probability=probability)

    def __call__(self, images, **arguments):
        return super().__call__(images, vertical=self.coin(), **arguments)


@pytest.mark.parametrize("rewritten", [False, True])
def test_a_subclass(rewritten):
    operator = Upended("cpu", probability=1)
    assert (operator.device, operator.preserve) == ("cpu", False)
    assert isinstance(operator, ops.Flip)
    assert results(operator, enable_conditionals=rewritten) == [IMAGES[:, ::-1].tolist()]


def test_a_subclass_that_skips_the_constructor():
    class Forgetful(ops.Flip):
        def __init__(self):
            pass

    with pytest.raises(RuntimeError, match=r"Forgetful.__init__ must call super"):
        fed(Forgetful())


@pytest.mark.parametrize("rewritten", [False, True])
def test_compose(rewritten):
    inner = ops.Compose([ops.Crop(crop_pos_x=0, crop_pos_y=0), Upended(probability=1)])
    chain = ops.Compose([inner, lambda x: (x, fn.flip(x)), ops.Cat(axis=1)])
    cropped = IMAGES[:, 1::-1, :3]
    found = results(lambda x: chain(x, crop=[2, 3]), enable_conditionals=rewritten)
    assert found == [np.concatenate([cropped, cropped[:, :, ::-1]], 2).tolist()]
    assert results(lambda x: ops.Compose([])(x, x)) == [IMAGES.tolist()] * 2


@pytest.mark.parametrize("wrong", [ops.Flip(), [ops.Flip], [None]])
def test_compose_takes_a_list_of_instances(wrong):
    with pytest.raises(RuntimeError, match="Compose"):
        ops.Compose(wrong)


@pytest.mark.parametrize(
    ("layout", "lengths"), [("HWC", [4, 5]), ("CHW", [5, 3]), ("DHW", [4, 5, 3]), ("FHW", [5, 3])]
)
def test_resize_can_give_the_old_size(layout, lengths):
    def graph(x):
        x = fn.reshape(x, layout=layout)
        return fn.resize(x, size=2), *fn.resize(x, size=2, save_attrs=True)

    plain, resized, saved = fed(graph).run()
    assert resized.as_array().tolist() == plain.as_array().tolist()
    assert (saved.as_array().tolist(), saved.dtype) == ([lengths] * 2, types.INT32)
    assert og.fn.resize(IMAGES[0], size=2, save_attrs=True)[1].tolist() == [4, 5]


def test_functions_of_capsules():
    dlpack = pytest.importorskip("torch.utils.dlpack")

    def both(capsule):
        x = dlpack.from_dlpack(capsule)
        return dlpack.to_dlpack(x.flip(0)), dlpack.to_dlpack(x.sum())

    def graph(x):
        by_sample = fn.dl_tensor_python_function(
            x, function=both, num_outputs=2, batch_processing=False, synchronize_stream=False
        )
        return *by_sample, ops.DLTensorPythonFunction(lambda batch: batch[::-1])(x)

    expected = IMAGES[:, ::-1], IMAGES.sum((1, 2, 3)), IMAGES[::-1]
    assert results(graph) == [x.tolist() for x in expected]


def test_functions_of_torch_tensors():
    pytest.importorskip("torch")

    def graph(x):
        by_sample = torch_python_function(x, function=lambda x: x.neg_(), batch_processing=False)
        return by_sample, TorchPythonFunction(lambda batch: [x.flip(0) for x in batch])(x), x

    assert results(graph) == [x.tolist() for x in (-IMAGES, IMAGES[:, ::-1], IMAGES)]


def test_an_iterator_of_the_programs_own():
    pipe = Pipeline(2, 1, None, concurrency=dali.OperatorConcurrency.FULL)
    assert Pipeline.push_current(pipe) is None
    Pipeline.current().set_outputs(fn.external_source(lambda i: np.full(2, i)))
    Pipeline.pop_current()
    for i in range(3):
        assert pipe.empty()
        with pipe._check_api_type_scope(types.PipelineAPIType.ITERATOR):
            pipe._prefetch()
            pipe.schedule_run()
        assert not pipe.empty()
        (batch,) = pipe._share_outputs()
        pipe._release_outputs()
        assert (type(batch), batch.at(0)) == (dali.backend.TensorListCPU, i)
    assert Pipeline.current() is None


@pytest.mark.parametrize(
    "name", ["backend", "experimental", "experimental.dynamic", "pickling", "plugin_manager"]
)
def test_modules_that_are_imported_and_not_used(name):
    module = importlib.import_module(f"ogive.compat.dali.{name}")
    with pytest.raises(NotImplementedError, match=f"{name}.anything"):
        module.anything()


def test_names_that_have_no_effect():
    assert re.fullmatch(r"\d+\.\d+\.\d+", dali.__version__)
    assert dali.pickling.pickle_by_value(results) is results
    assert dali.backend.SetHostBufferShrinkThreshold(0.5) is None
