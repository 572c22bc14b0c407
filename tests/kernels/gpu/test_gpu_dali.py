"""DALI's programs, where there is a GPU."""

import warnings

import numpy as np
import pytest
import test_dali_checks
import torch
from PIL import Image
from sharing import to_gpu

from ogive.compat.dali import fn, pipeline_def, types
from ogive.compat.dali.plugin.pytorch import DALIClassificationIterator, LastBatchPolicy
from ogive.compat.dali.tensors import TensorGPU, TensorListCPU, TensorListGPU

pytestmark = pytest.mark.filterwarnings("error:ogive runs")
IMAGES = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), np.uint8)


def on_the_gpu(test):
    """Return the cases of one of the CPU's tests whose `device` is "gpu"."""

    def run(case):
        test(**case, device="gpu")

    (mark,) = (x for x in test.pytestmark if x.args[0] != "device")
    cases = [dict(zip(mark.args[0], values, strict=True)) for values in mark.args[1]]
    return pytest.mark.parametrize("case", cases)(run)


test_ten_channels = on_the_gpu(test_dali_checks.test_ten_channels)


@pipeline_def(batch_size=2, num_threads=1, device_id=0)
def fed(graph, data=IMAGES, **options):
    return graph(fn.external_source(lambda: data, layout="HWC", **options))


def test_each_output_is_where_the_program_put_it(device):
    def graph(x):
        flipped = fn.flip(x.gpu())
        return x, x.gpu(), flipped, flipped.cpu(), fn.flip(flipped.cpu()), flipped * 1, 7

    outputs = fed(graph).run()
    on_gpu = [type(x) is TensorListGPU for x in outputs]
    assert on_gpu == [False, True, True, False, False, True, False]
    flipped = IMAGES[:, :, ::-1]
    expected = [IMAGES, IMAGES, flipped, flipped, IMAGES, flipped, np.array([7, 7])]
    for output, values in zip(outputs, expected, strict=True):
        assert type(output.as_cpu()) is TensorListCPU
        assert output.as_cpu().as_array().tolist() == output.as_array().tolist() == values.tolist()

    batch = outputs[2]
    sample, whole = batch[1], batch.as_tensor()
    assert (type(sample), sample.shape(), sample.dtype) == (TensorGPU, [4, 5, 3], types.UINT8)
    assert (whole.layout(), torch.from_dlpack(whole).device) == ("NHWC", device)
    for copy in (batch.at(1), np.array(sample), np.array(sample.as_cpu())):
        assert np.array_equal(copy, flipped[1])


def test_access_by_address(device):
    (batch,) = fed(lambda x: fn.flip(x.gpu())).run()
    for data, expected in ((batch, IMAGES), (batch[1], IMAGES[1])):
        target = torch.empty(expected.shape, dtype=torch.uint8, device=device)
        data.copy_to_external(target.data_ptr(), cuda_stream=None, non_blocking=True)
        assert target.tolist() == expected[..., ::-1, :].tolist()
    assert batch[1].data_ptr() == batch.data_ptr() + IMAGES[0].nbytes


def test_a_source_on_the_gpu():
    (output,) = fed(fn.flip, to_gpu(IMAGES), device="gpu").run()
    assert np.array_equal(output.as_cpu().as_array(), IMAGES[:, :, ::-1])


def test_the_device_id():
    with pytest.raises(RuntimeError, match="cuda:99"):
        fed(lambda x: x.gpu(), device_id=99).build()
    with warnings.catch_warnings(record=True, action="always") as caught:
        (output,) = fed(lambda x: x.gpu(), device_id=types.CPU_ONLY_DEVICE_ID).run()
    assert (type(output), len(caught)) == (TensorListCPU, 1)
    assert type(fed(lambda x: x.gpu(), device_id=None).run()[0]) is TensorListGPU


def test_the_iterator_gives_tensors_on_the_gpu(tmp_path, device):
    pytest.importorskip("imagecodecs")
    for i in range(3):
        (tmp_path / str(i)).mkdir()
        Image.fromarray(IMAGES[i % 2]).save(tmp_path / str(i) / "image.png")

    @pipeline_def(batch_size=2, num_threads=1, device_id=0)
    def training():
        files, labels = fn.readers.file(file_root=str(tmp_path), pad_last_batch=True, name="r")
        images = fn.decoders.image(files, device="mixed")
        return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(probability=1)), labels

    policy = LastBatchPolicy.PARTIAL
    loader = DALIClassificationIterator(training(), reader_name="r", last_batch_policy=policy)
    steps = [step[0] for step in loader]
    assert {(x["data"].device, x["label"].device.type) for x in steps} == {(device, "cpu")}
    expected = IMAGES[[0, 1, 0], :, ::-1].transpose(0, 3, 1, 2)
    assert torch.cat([x["data"] for x in steps]).tolist() == expected.tolist()
