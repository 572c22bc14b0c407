"""The spectral operators against float64 formulas, librosa and each other."""

import tracemalloc

import numpy as np
import pytest
import scipy.fft
from hypothesis import given, settings
from hypothesis import strategies as st

import ogive as og
from ogive import fn
from ogive.fn import _filters
from ogive.graph import spectra

pytestmark = pytest.mark.filterwarnings("ignore:mel_filter_bank")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_near(found, expected, share=2e-6):
    assert (found.shape, found.dtype) == (expected.shape, np.float32)
    np.testing.assert_allclose(
        found, expected, rtol=0, atol=share * np.abs(expected).max(initial=0)
    )


def spectrogram_of(signal, nfft, length, step, centred=True, reflect=True):
    count = (len(signal) - length * (not centred)) // step + 1
    padded = np.pad(
        signal.astype(float), (length // 2 * centred, length), "reflect" if reflect else "constant"
    )
    window = np.sin(np.pi * (np.arange(length) + 0.5) / length) ** 2
    frames = [padded[t * step : t * step + length] * window for t in range(count)]
    return np.abs(np.fft.rfft(frames, nfft)).T ** 2


SMALL = (1, 1), (2, 2), (3, 2), (6, 5), (14, 14), (26, 9), (66, 66), (97, 97)
LARGE = (400, 400), (441, 400), (512, 400), (1102, 1102), (2048, 2048), (4099, 37)


@pytest.mark.parametrize(("nfft", "length"), SMALL + LARGE)
def test_any_nfft(nfft, length):
    clips = [noise(n, seed=n) for n in (1, 2, length // 2 + 1, length, 9 * length + 3)]
    step = length // 3 + 1
    found = fn.spectrogram(og.Batch(clips), nfft=nfft, window_length=length, window_step=step)
    for own, clip in zip(found, clips, strict=True):
        assert_near(own, spectrogram_of(clip, nfft, length, step))


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("reflect", [False, True])
@pytest.mark.parametrize("step", [1, 7, 50])
def test_framing(centred, reflect, step):
    clips = [noise(n)[::-1] for n in (21, 22, 28, 75, 403)]
    options = {"center_windows": centred, "reflect_padding": reflect, "layout": "tf", "power": 1}
    found = fn.spectrogram(og.Batch(clips), nfft=24, window_length=21, window_step=step, **options)
    for own, clip in zip(found, clips, strict=True):
        assert_near(own, spectrogram_of(clip, 24, 21, step, centred, reflect).T ** 0.5)


@pytest.mark.parametrize("nfft", [None, 16, 37])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_power_spectrum(nfft, axis):
    samples = [noise(12, 20, 9), noise(20, 12, 3), noise(17, 17, 1)]
    found = fn.power_spectrum(og.Batch(samples), nfft=nfft, axis=axis)
    for own, sample in zip(found, samples, strict=True):
        assert_near(own, np.abs(np.fft.rfft(sample.astype(float), nfft, axis)) ** 2)
        assert np.array_equal(own, fn.power_spectrum(sample, nfft=nfft, axis=axis))


@pytest.mark.parametrize(
    ("shape", "nfft"), [((2**14,), None), ((3, 9000), 256 * 33), ((9001,), None)]
)
def test_long_lines(shape, nfft):
    x = noise(*shape) + 0.02
    assert_near(
        fn.power_spectrum(x, nfft=nfft, power=1), np.abs(np.fft.rfft(x.astype(float), nfft))
    )


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_mfcc_is_scipys_dct(kind, axis):
    x = noise(11, 11, 11)
    expected = scipy.fft.dct(x.astype(float), kind, axis=axis).take(range(9), axis) / 2
    assert_near(fn.mfcc(x, n_mfcc=9, dct_type=kind, axis=axis), expected)
    if kind > 1:
        expected = scipy.fft.dct(x.astype(float), kind, axis=axis, norm="ortho").take(
            range(9), axis
        )
        assert_near(fn.mfcc(x, n_mfcc=9, dct_type=kind, axis=axis, normalize=True), expected)


def test_each_sample_has_its_own_peak():
    batch = og.Batch([np.float32([1e-6, 1e-10]), np.float32([1e4, 1]), np.zeros(0, np.float32)])
    found = fn.to_decibels(batch, cutoff_db=-80)
    np.testing.assert_allclose([found[0], found[1]], [[0, -40]] * 2, atol=1e-5)
    assert found[2].shape == (0,)


def log_mel(x, reference=None, layout="ft"):
    x = fn.spectrogram(x, nfft=64, window_length=50, window_step=20, layout=layout)
    return fn.to_decibels(
        fn.mel_filter_bank(x, nfilter=12, sample_rate=8000), reference=reference, cutoff_db=-80
    )


def piped(chain, clips, **options):
    @og.pipeline_def(batch_size=len(clips), **options)
    def features():
        return chain(fn.external_source([clips], layout="t", dtype=clips[0].dtype))

    return features()


def test_silence_gives_the_cutoff_and_nan_stays_in_its_frames():
    assert (log_mel(np.zeros(500, np.float32)) == -80).all()
    clip = noise(1000)
    clip[500] = np.nan
    assert np.isnan(log_mel(clip)).any(axis=0).nonzero()[0].tolist() == [24, 25, 26]


STEPS = [
    lambda x: fn.mel_filter_bank(x, nfilter=9, mel_formula="htk"),
    lambda x: fn.to_decibels(x, cutoff_db=-60),
    lambda x: fn.to_decibels(x, reference=0.5),
    lambda x: fn.math.log(abs(x) + 1e-6),
    lambda x: fn.mfcc(x, n_mfcc=7, lifter=22),
    lambda x: x * x - x,
    lambda x: fn.normalize(x, axis_names="t"),
    lambda x: fn.cast(x, dtype="int16"),
    lambda x: fn.slice(x, start=[1], axis_names="f"),
    lambda x: fn.pad(x, axis_names="t", shape=[1], align=[4]),
    lambda x: fn.erase(x, anchor=[1], shape=[2], axis_names="t"),
    fn.transpose,
]


@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(STEPS), min_size=1, max_size=4),
    st.sampled_from(["ft", "tf"]),
    st.booleans(),
)
def test_fused_equals_eager(steps, layout, emphasis):
    def chain(x):
        x = fn.preemphasis_filter(x) if emphasis else x
        x = fn.spectrogram(x, nfft=40, window_length=33, window_step=11, layout=layout)
        for step in steps:
            x = step(x)
        return x

    clips = [noise(n, seed=n) for n in (5, 300, 90)]
    for fused, clip in zip(piped(chain, clips).run()[0], clips, strict=True):
        np.testing.assert_array_equal(fused, chain(og.Batch([clip], "t"))[0])


def test_features_are_one_stage_and_normalise_by_bin():
    clips = [noise(n, seed=n) * n for n in (700, 90, 333)]
    stats = og.summarize(piped(lambda x: log_mel(x, 1), clips), per="f")
    frames = np.hstack([log_mel(clip, 1) for clip in clips]).astype(float)
    assert stats.count.tolist() == [frames.shape[1]] * 12
    np.testing.assert_allclose(stats.std, frames.std(axis=1), rtol=1e-12)
    for layout in ("ft", "tf"):
        pipeline = piped(
            lambda x, layout=layout: fn.normalize(log_mel(x, 1, layout), stats=stats), clips
        )
        assert pipeline.explain().splitlines()[1:] == [
            "pass 1: spectral: spectrogram, mel_filter_bank, to_decibels, normalize"
        ]
        after = og.summarize(pipeline, per="f")
        np.testing.assert_allclose([after.mean, after.std], [[0] * 12, [1] * 12], atol=1e-6)


@pytest.mark.parametrize("reference", [None, 1])
def test_a_long_clip_needs_no_spectrogram_in_memory(reference, monkeypatch):
    monkeypatch.setattr(spectra, "_LARGEST_KEPT", 1 << 20)
    clips = [noise(1_500_000)]
    expected = log_mel(clips[0], reference)
    piped(lambda x: log_mel(x, reference), clips).run()  # Compiling takes memory too.
    tracemalloc.start()
    found = piped(lambda x: log_mel(x, reference), clips, threads=3).run()[0][0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(found, expected)
    assert peak - found.nbytes < 0.1 * (clips[0].nbytes + found.nbytes)


def test_preemphasis_runs_along_time():
    stereo = noise(300, 2)
    expected = stereo - 0.97 * np.vstack([stereo[:1], stereo[:-1]]).astype(float)
    assert_near(fn.preemphasis_filter(stereo), expected)
    assert_near(fn.preemphasis_filter(og.Batch([stereo.T], "Ct"))[0], expected.T)
    assert_near(fn.preemphasis_filter(stereo.T[:1]), expected.T[:1])
    assert fn.preemphasis_filter([2], preemph_coeff=0.5, border="reflect").tolist() == [1]
    assert fn.preemphasis_filter(np.zeros(0)).shape == (0,)


def test_a_filter_without_bins_warns():
    with pytest.warns(UserWarning, match=r"\d+ of 128 filters cover none of the 33 bins"):
        fn.mel_filter_bank(np.ones((33, 2)))


@pytest.mark.parametrize(
    ("name", "shape", "arguments", "message"),
    [
        ("spectrogram", (0,), {}, "clip is empty"),
        ("spectrogram", (511,), {"center_windows": False}, "511 samples, fewer than"),
        ("spectrogram", (600, 2), {}, "downmix=True"),
        ("spectrogram", (9,), {"window_step": 0}, "window_step must be"),
        ("spectrogram", (9,), {"window_fn": [1, 2]}, "window_fn must hold 512"),
        ("spectrogram", (9,), {"nfft": 2**30}, "nfft must be from 1"),
        ("spectrogram", (9,), {"layout": "fc"}, "ft, tf"),
        ("spectrogram", (10**5,), {"nfft": 2**20, "window_step": 1}, "past the limit"),
        ("power_spectrum", (3, 0), {}, "is empty"),
        ("power_spectrum", (), {}, "out of range"),
        ("mel_filter_bank", (9, 9), {"nfilter": 0}, "nfilter must be"),
        ("mel_filter_bank", (9, 9), {"freq_low": 90, "freq_high": 80}, "run upward"),
        ("mel_filter_bank", (9, 9), {"freq_low": 30000}, "run upward"),
        ("mel_filter_bank", (9, 9), {"freq_high": 50000}, "at most the sample rate"),
        ("mel_filter_bank", (9, 9), {"sample_rate": 0}, "sample_rate must be"),
        ("mel_filter_bank", (0, 9), {}, "must have bins"),
        ("mfcc", (2**22 + 1, 0), {"n_mfcc": 1}, "past the limit"),
        ("mfcc", (9,), {}, "axis of bins"),
        ("mfcc", (9, 9), {"n_mfcc": 0}, "n_mfcc must be"),
        ("mfcc", (9, 9), {"axis": 2}, "out of range"),
        ("mfcc", (1, 9), {"dct_type": 1}, "at least 2 bins"),
        ("to_decibels", (9,), {"multiplier": 0}, "must not be 0"),
        ("to_decibels", (9,), {"cutoff_db": np.nan}, "finite"),
        ("preemphasis_filter", (2, 900), {}, "channels first"),
    ],
)
def test_bad_input(name, shape, arguments, message):
    with pytest.raises(og.OgiveError, match=f"{name}: .*{message}"):
        getattr(fn, name)(np.ones(shape, np.float32), **arguments)


def test_large_matrices_are_made_in_parts(monkeypatch):
    x = noise(67, 3) ** 2
    expected = fn.mfcc(x, n_mfcc=21, lifter=5), fn.mel_filter_bank(x, nfilter=21)
    monkeypatch.setattr(_filters, "_WEIGHTS_AT_ONCE", 200)
    _filters._dct_matrix.cache_clear(), _filters.mel_matrix.cache_clear()
    np.testing.assert_array_equal(fn.mfcc(x, n_mfcc=21, lifter=5), expected[0])
    np.testing.assert_array_equal(fn.mel_filter_bank(x, nfilter=21), expected[1])


def test_working_memory_has_a_limit():
    with pytest.raises(og.OgiveError, match=r"resize: it needs .* GiB of working memory"):
        fn.resize(np.zeros((2**28, 1, 1), np.uint8), size=[1, 1])
