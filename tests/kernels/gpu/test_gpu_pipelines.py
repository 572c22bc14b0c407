"""Pipelines on a GPU, against the same on the CPU."""

import graphs
import numpy as np
import pytest
import torch
from operator_fixtures import from_gpu
from sharing import to_gpu
from test_spectral import log_mel, noise

import ogive as og
from ogive import fn
from ogive.core import devices
from ogive.torch import Loader


@pytest.fixture
def few(photos):
    pytest.importorskip("imagecodecs")
    for path in sorted(photos.glob("*/*"))[7:]:
        path.unlink()
    return photos


def assert_alike(found, expected, atol=0):
    assert len(found) == len(expected) > 0
    for own, wanted in zip(found, expected, strict=True):
        for a, b in zip(from_gpu(own), wanted, strict=True):
            assert (a.shapes, a.dtype, a.layout) == (b.shapes, b.dtype, b.layout)
            for x, y in zip(a, b, strict=True):
                np.testing.assert_allclose(x, y, rtol=0, atol=atol)


@og.pipeline_def(batch_size=2)
def fed(source, chain=lambda x: x, **options):
    return chain(fn.external_source(source, **options))


@pytest.mark.parametrize("prefetch", [0, 2])
def test_training_draws_as_on_the_cpu(few, prefetch):
    pipeline = graphs.training(few, device=torch.device("cuda"), prefetch=prefetch)
    assert_alike(list(pipeline), list(graphs.training(few)), 1 / 64)


def test_only_pixels_and_labels_are_uploaded(few):
    assert graphs.training(few, device="cuda:0").explain().splitlines() == [
        "source: readers.file",
        "pass 1: draw: random.coin_flip",
        "pass 2: decode: decoders.image",
        "pass 3: upload: cuda:0",
        "pass 4: resample: random_resized_crop",
        "pass 5: map: crop_mirror_normalize",
        "pass 6: upload: cuda:0",
    ]


def test_a_state_passes_between_devices(few):
    host, gpu = graphs.training(few), graphs.training(few, device="cuda")
    host.run()
    gpu.load_state_dict(host.state_dict())
    assert_alike([gpu.run()], [host.run()], 1 / 64)
    assert gpu.state_dict() == host.state_dict()


def test_a_broken_file_is_skipped(few):
    path = sorted(few.glob("*/*.JPG"))[1]
    path.write_bytes(path.read_bytes()[:700])
    host, gpu = (graphs.training(few, on_error="skip", device=x) for x in ("cpu", "cuda"))
    assert_alike(list(gpu), list(host), 1 / 64)
    assert gpu.skipped == (str(path),)


def test_the_loader_gives_tensors_on_the_gpu(device):
    batches = [[noise(2, 3), noise(2, 3)], [noise(1, 3), noise(2, 3)]]
    (dense,), (ragged,) = Loader(fed(batches, device="cuda"))
    assert {x.device for x in (dense, *ragged)} == {device}
    assert dense.tolist() == np.stack(batches[0]).tolist()
    assert [x.tolist() for x in ragged] == [x.tolist() for x in batches[1]]


def test_a_pipeline_is_measured():
    batches = [[noise(n, 3, seed=n) for n in pair] for pair in ((5, 9), (2, 2))]
    stats = og.summarize(fed(batches, lambda x: x * 2, layout="WC", device="cuda"), per="C")
    values = 2 * np.concatenate([x for batch in batches for x in batch]).astype(float)
    np.testing.assert_allclose([stats.mean, stats.std], [values.mean(0), values.std(0)], 1e-12)


@pytest.mark.parametrize("batch", [False, True])
def test_a_source_gives_tensors(batch):
    arrays = [noise(n, 4, seed=n) for n in (3, 5)]
    tensors = list(map(to_gpu, arrays))
    (found,) = fed([tensors] if batch else tensors, fn.flip, batch=batch, device="cuda").run()
    assert [x.tolist() for x in found] == [x[:, ::-1].tolist() for x in arrays]
    (same,) = fed([tensors], device="cuda").run()
    assert same[0].data_ptr() != tensors[0].data_ptr()
    with pytest.raises(og.OgiveError, match=r'on cuda:0, but the pipeline is on cpu.*="cuda:0"'):
        fed([tensors]).run()


def test_what_is_fed_is_copied():
    pipeline, x = fed(None, name="x", device="cuda"), to_gpu(np.ones((2, 3)))
    pipeline.feed_input("x", x)
    x += 1
    assert pipeline.run()[0].numpy().tolist() == [[1] * 3] * 2


def test_arguments_are_made_on_the_host_and_an_input_is_sent_once():
    def chain(x):
        gain = fn.random.uniform(range=[1, 2]) * 2
        window = fn.slice(x, fn.random.uniform(range=[0, 0.5], shape=[2]), np.float32([0.5, 0.5]))
        return fn.brightness(window, brightness=gain), fn.flip(x) * fn.random.coin_flip()

    batches = [[noise(6, 8, 3)[::-1], noise(4, 10, 3)]]
    pipeline = fed(batches, chain, layout="HWC", device="cuda")
    assert pipeline.explain().count("upload") == 2  # The images, and the coins that are operands.
    assert_alike(list(pipeline), list(fed(batches, chain, layout="HWC")))


@pytest.mark.parametrize("result", [np.asarray, to_gpu])
def test_a_python_function_gets_arrays(result):
    def chain(x):
        return fn.python_function(x + 1, function=lambda x: result(np.sort(x))) * 2

    (found,) = fed([[np.int32([3, 1]), np.int32([7])]], chain, device="cuda").run()
    assert [x.tolist() for x in from_gpu(found)] == [[4, 8], [16]]


@pytest.mark.filterwarnings("ignore:mel_filter_bank")
def test_features_are_one_stage():
    clips = [[noise(700), noise(90)]]
    host, gpu = (fed(clips, lambda x: log_mel(x, 1), device=x) for x in ("cpu", "cuda"))
    assert gpu.explain().endswith(": spectral: spectrogram, mel_filter_bank, to_decibels")
    assert_alike(list(gpu), list(host), 1e-3)


@pytest.mark.parametrize("rate", [0, 4000])
def test_audio_is_decoded_and_resampled_on_the_host(rate, tmp_path):
    pytest.importorskip("soxr")
    soundfile = pytest.importorskip("soundfile")
    for n in (300, 501):
        soundfile.write(tmp_path / f"{n}.wav", noise(n) / 9, 8000)

    @og.pipeline_def(batch_size=2)
    def clips():
        audio, rates = fn.decoders.audio(fn.readers.file(file_root=tmp_path)[0], sample_rate=rate)
        return fn.audio_resample(audio * 2, scale=0.5, dtype="i2"), rates

    assert_alike(list(clips(device="cuda")), list(clips()))


def test_a_gpu_that_is_not_there():
    with pytest.raises(og.OgiveError, match=r"Pipeline: device is 'cuda:99', but torch sees"):
        fed([], device="cuda:99")


@pytest.mark.hardware
@pytest.mark.parametrize("parallel", [False, True])
def test_batches_follow_the_callers_stream(parallel, device):
    def source(place):
        torch.cuda._sleep(1 << 24)
        return torch.full((1 << 16,), place.idx_in_epoch, device=device)

    pipeline = fed(source, lambda x: x + 1, batch=False, parallel=parallel, device=devices.GPU)
    streams, sums = [torch.cuda.Stream() for _ in range(2)], []
    for step in range(8):
        with torch.cuda.stream(streams[step // 3 % 2]):
            sums.append(pipeline.run()[0].torch().sum(1))
    torch.cuda.synchronize()
    assert torch.cat(sums).tolist() == [(i + 1) << 16 for i in range(16)]
