"""What only a GPU's operators and batches do. The oracles are NumPy and the CPU's operators."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest
import test_convert
import test_elementary
import torch
from operator_fixtures import from_gpu
from sharing import INTERPRETED, to_gpu
from test_spectral import assert_near, log_mel, noise

import ogive as og
from ogive import fn
from ogive.core.dtypes import FLOAT16, FLOAT32, FLOAT64
from ogive.kernels.gpu.operators import resampling, spectral

pytestmark = pytest.mark.filterwarnings("ignore:mel_filter_bank")


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def both(arrays, layout=""):
    return og.Batch(arrays, layout), og.Batch(list(map(to_gpu, arrays)), layout)


def assert_same(found, expected):
    assert (found.shapes, found.dtype) == (expected.shapes, expected.dtype)
    assert [x.tobytes() for x in from_gpu(found)] == [x.tobytes() for x in expected]


def test_a_batch_holds_tensors_where_they_lie(device):
    tensors = [torch.ones(n, 3, device=device, requires_grad=True) for n in (2, 4)]
    batch = og.Batch(tensors, "WC")
    assert repr(batch) == "Batch(2 samples, shape (2..4, 3), float32, layout 'WC', on cuda:0)"
    assert (batch.device, batch.dtype) == ("cuda:0", np.float32)
    assert [x.data_ptr() for x in batch] == [x.data_ptr() for x in tensors]
    assert batch[-1].data_ptr() == batch[1:][0].data_ptr() == tensors[1].data_ptr()
    assert (batch[:0].device, (batch[:0] + 1).device) == ("cuda:0", "cuda:0")
    assert [x.tolist() for x in 3 * batch - tensors[0][0]] == [[[2] * 3] * n for n in (2, 4)]
    with pytest.raises(og.OgiveError, match=r"shape \(2, 3\) but sample 1 has \(4, 3\)"):
        batch.torch()


def test_an_output_is_one_tensor_that_others_share(device):
    batch = fn.flip(og.Batch([torch.eye(2, device=device)] * 3))
    tensors = [batch.torch(), torch.from_dlpack(batch), batch[0]]
    assert {(x.device, x.data_ptr()) for x in tensors} == {(device, batch._whole.data_ptr())}
    for array in (batch.numpy(), np.asarray(batch)):
        assert array.tolist() == [[[0, 1], [1, 0]]] * 3
    with pytest.raises(ValueError, match="only by a copy"):
        np.asarray(batch, copy=False)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("second", [2, 3])
def test_a_copy_reads_its_own_memory(clone, second, device):
    batch = og.Batch([torch.ones(n, device=device) for n in (2, second)]) + 1
    assert (batch + 0)[0][0] == 2
    other = clone(batch)
    batch[1][:] = 0
    assert (other + 0)[1].tolist() == [2] * second


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: og.Batch([x, np.zeros(2, "f4")]), "sample 1 is on cpu but sample 0 is on cuda"),
        (lambda x: og.Batch([x, x.double()]), "sample 1 is float64 but sample 0 is float32"),
        (lambda x: fn.flip(x.bfloat16()), "flip: the input is bfloat16"),
        (lambda x: fn.flip(x.cfloat()), "no dtype that operators take"),
        (lambda x: fn.flip(x.to_sparse()), "sparse"),
        (lambda x: og.Batch([x.int() + 1]) // og.Batch([x.int()]), "divided by zero"),
        (lambda x: og.Batch([x.int() + 1]) // x.int(), "divided by zero"),
    ],
)
def test_bad_input(make, message, device):
    with pytest.raises(og.OgiveError, match=message):
        make(torch.zeros(2, device=device))


def test_two_gpus_do_not_mix(device):
    here, there = (og.Batch([torch.ones(2, device=device)]) for _ in range(2))
    there._gpu = torch.device("cuda", 1)
    with pytest.raises(
        og.OgiveError, match="add: an input is on cuda:1, but the work is on cuda:0"
    ):
        here + there


def test_arguments_and_operands_come_from_either_side(device):
    host, gpu = both([pixels(5, 6, 3), pixels(4, 9, 3)])
    mirrors, mean = both([np.int32(1), np.int32(0)]), np.float32([1, 2, 3])
    expected = fn.crop_mirror_normalize(host, mirror=mirrors[0], mean=mean)
    for mirror, centre in zip(mirrors, (mean, to_gpu(mean).bfloat16()), strict=True):
        assert_same(fn.crop_mirror_normalize(gpu, mirror=mirror, mean=centre), expected)
    assert fn.flip(host, horizontal=mirrors[1]).device == "cpu"
    assert_same(host[:] * gpu, host * host)
    assert_same(gpu + to_gpu(np.int64([1, 2, 3])), host + np.int64([1, 2, 3]))
    one = fn.flip(gpu[0])
    assert (one.device, one.tolist()) == (device, host[0][:, ::-1].tolist())


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "u1", "?"])
def test_draws_are_the_cpus(dtype):
    host, gpu = both([np.zeros(n, bool) for n in (5000, 0, 3)])
    for draw in (
        lambda x: fn.random.uniform(x, range=[-3, 70], dtype=dtype, seed=4),
        lambda x: fn.random.uniform(x, values=[0, 5, 9], dtype=dtype, seed=4),
        lambda x: fn.random.coin_flip(x, probability=0.3, dtype=dtype, seed=4),
    ):
        assert_same(draw(gpu), draw(host))


@pytest.mark.parametrize("source", test_convert.DTYPES, ids=str)
def test_every_conversion(source):
    some = slice(None, None, 15 if INTERPRETED and source is FLOAT16 else 1)
    values = to_gpu(test_convert.samples(source)[some].copy())
    for target in test_convert.DTYPES:
        found = from_gpu(fn.cast(values, dtype=target.numpy))
        expected = test_convert.expected(source, target)[some]
        np.testing.assert_array_equal(found, expected, strict=True)
        assert found[found == found].tobytes() == expected[found == found].tobytes()


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("name", test_elementary.FUNCTIONS)
def test_elementary_functions(name, dtype, monkeypatch):
    def run(name, *operands):
        return from_gpu(getattr(fn.math, name)(*(og.Batch([to_gpu(x)]) for x in operands)))[0]

    monkeypatch.setattr(test_elementary, "run", run)
    with np.errstate(all="ignore"):
        operands = test_elementary.samples(name, dtype, 20 if INTERPRETED else 10_000)
        test_elementary.check(name, operands, 5 if dtype is FLOAT32 else 6)


def test_signs_and_subnormals():
    host, gpu = both([np.float32([0, -0.0, 1e-40, -1e-40, -2.5, np.inf])])
    for function in (lambda x: -x, abs, fn.math.floor, fn.math.ceil, lambda x: x / 3):
        assert_same(function(gpu), function(host))


def test_a_border_around_operands_that_do_not_vary():
    host, gpu = both([pixels(3, 5, 3), pixels(4, 2, 3)])
    options = {"crop": [6, 9], "mean": [1, 2, 3], "pad_output": True}
    crop = partial(fn.crop_mirror_normalize, out_of_bounds_policy="reflect", **options)
    assert_same(crop(gpu), crop(host))


def test_a_large_sample_among_small_ones():
    host, gpu = both([pixels(2, 3, 3), pixels(90, 70, 3), pixels(0, 4, 3), *[pixels(1, 9, 3)] * 4])
    for function in (fn.flip, fn.transpose, lambda x: fn.resize(x, size=9, interp_type="nn")):
        assert_same(function(gpu), function(host))
    for axes in ([0, 1], [2], [1], [0, 1, 2]):
        found = from_gpu(fn.normalize(gpu, axes=axes, dtype="f8"))
        for own, expected in zip(found, fn.normalize(host, axes=axes, dtype="f8"), strict=True):
            np.testing.assert_allclose(own, expected, atol=1e-6)


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_one_launch_resamples_as_two_do(layout, monkeypatch):
    _, gpu = both([noise(9, 20, 3), noise(14, 6, 3), noise(0, 2, 3)], layout)
    found = []
    for most in (0, 1000):
        monkeypatch.setattr(resampling, "_MOST_TAPS", most)
        found.append(fn.resize(gpu, size=[5, 7], interp_type="cubic"))
    assert_same(found[0], from_gpu(found[1]))


@pytest.mark.parametrize("layout", ["ft", "tf"])
def test_long_clips_go_a_part_at_a_time(layout, monkeypatch):
    monkeypatch.setattr(spectral, "_MOST_VALUES", 64 * 20)
    host, gpu = both([noise(n, seed=n) for n in (90, 1500, 30, 500)])
    found, expected = (fn.mfcc(log_mel(x, 1, layout), n_mfcc=5) for x in (gpu, host))
    for own, wanted in zip(from_gpu(found), expected, strict=True):
        assert_near(own, wanted, 1e-5)


@pytest.mark.parametrize("nfft", [7, 26, 34, 97, 400, 441, 512, 1102])
def test_a_frame_is_not_touched_by_its_neighbours(nfft):
    lines = noise(6, nfft) * np.float32([[1], [1e8], [0], [1], [1e8], [1]])
    lines[3, 0] = np.nan
    found = from_gpu(fn.power_spectrum(to_gpu(lines)))
    for i in (0, 1, 2, 4, 5):
        assert_near(found[i], np.abs(np.fft.rfft(lines[i].astype(float))) ** 2)


@pytest.mark.hardware
def test_work_is_on_the_current_stream(device):
    x, stream = torch.zeros(64, 96, 3, device=device), torch.cuda.Stream()

    def chain():
        return fn.to_decibels(fn.power_spectrum(fn.resize(fn.flip(x) + 1, size=32)), reference=1)

    before = chain()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1 << 28)
        x += 9
        after = chain()
    stream.synchronize()
    torch.testing.assert_close(after[..., 0], before[..., 0] + 20)


@pytest.mark.hardware
def test_the_host_does_not_wait(device):
    images, clips = both([pixels(40, 50, 3), pixels(30, 20, 3)])[1], both([noise(900)])[1]
    torch.cuda.set_sync_debug_mode("error")
    try:
        cropped = fn.crop_mirror_normalize(fn.random_resized_crop(images, size=8), mean=[1, 2, 3])
        features = log_mel(clips)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (cropped.shapes, features.shapes) == ([(3, 8, 8)] * 2, [(12, 46)])


@pytest.mark.hardware
def test_offsets_past_32_bits(device):
    x = torch.randint(0, 256, (70_000, 32_768, 2), dtype=torch.uint8, device=device)
    assert torch.equal(fn.flip(x, vertical=1)[:500], x[-500:].flip(0, 1))
    assert torch.equal(fn.flip(x, vertical=1)[-500:], x[:500].flip(0, 1))
    assert torch.equal((og.Batch([x.view(-1)]) ^ np.uint8(1))[0], x.view(-1) ^ 1)
    assert torch.equal(fn.transpose(x, perm=[1, 2, 0])[-9:], x[:, -9:].permute(1, 2, 0))
    found = fn.resize(x, size=[700, 256], interp_type="nn")
    assert torch.equal(found, x[50::100, 64::128])
    found = fn.resize(x, size=[35_000, 16_384], antialias=False, dtype="f2")[-9:].float()
    torch.testing.assert_close(found, x[-18:].float().view(9, 2, -1, 2, 2).mean((1, 3)))
    found = fn.normalize(x, axes=[1], dtype="f2")[-9:].float()
    std, mean = torch.std_mean(x[-9:].float(), 1, keepdim=True, correction=0)
    torch.testing.assert_close(found, (x[-9:] - mean) / std, atol=2e-3, rtol=0)


def test_an_eager_tensor_keeps_an_unusual_layout():
    """The shared test cannot show this, as it copies each result back to a new array."""
    image = np.random.default_rng(0).integers(0, 256, (5, 6, 3), "u1")
    mirrored = fn.flip(fn.crop_mirror_normalize(to_gpu(image)), horizontal=1)
    np.testing.assert_array_equal(mirrored.cpu(), image[:, ::-1].transpose(2, 0, 1))

    def features(x):
        return fn.mel_filter_bank(fn.spectrogram(x, layout="tf"), nfilter=40, sample_rate=16000)

    audio = np.random.default_rng(0).standard_normal(2000, "f4")
    np.testing.assert_allclose(features(to_gpu(audio)).cpu(), features(audio), rtol=1e-3, atol=1e-6)
