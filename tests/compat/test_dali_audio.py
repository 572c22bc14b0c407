"""The audio operators against NumPy, SciPy and librosa, as DALI programs."""

from io import BytesIO
from itertools import repeat

import librosa
import numpy as np
import pytest
import scipy.fft
import soundfile

from ogive.compat.dali import Pipeline, fn, ops, pipeline_def


class Beside(Pipeline):
    """Gives an operator's output, and that of a Python function of the same noise."""

    def __init__(self, operator, function, shape, device):
        super().__init__(2, 2, 0, exec_async=False, exec_pipelined=False)
        self.operator, self.shape, self.device = operator, shape, device
        self.source, self.python = ops.ExternalSource(), ops.PythonFunction(function=function)
        self.rng = np.random.default_rng(0)

    def define_graph(self):
        self.data = self.source()
        return self.operator(self.data.gpu() if self.device == "gpu" else self.data), self.python(
            self.data
        )

    def iter_setup(self):
        self.feed_input(self.data, list(self.rng.random((2, *self.shape), np.float32)))


def spectrogram(x):
    window = np.sin(np.pi * (np.arange(48) + 0.5) / 48) ** 2
    options = {"hop_length": 16, "win_length": 48, "window": window, "pad_mode": "reflect"}
    return np.abs(librosa.stft(x.ravel(), n_fft=64, **options)) ** 2


def mel(htk, norm):
    options = {"sr": 16000, "n_fft": 128, "n_mels": 8, "fmin": 100, "fmax": 7000}
    return lambda x: librosa.filters.mel(**options, htk=htk, norm=norm) @ x


BAND = {"nfilter": 8, "sample_rate": 16000, "freq_low": 100, "freq_high": 7000}
LIFTER = 1 + 2 * np.sin(np.pi * np.arange(1, 6) / 4)


@pytest.mark.filterwarnings("ignore:ogive runs")
@pytest.mark.parametrize("device", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("name", "arguments", "function", "shape"),
    [
        (
            "Spectrogram",
            {"nfft": 64, "window_length": 48, "window_step": 16},
            spectrogram,
            (1, 300),
        ),
        (
            "PowerSpectrum",
            {"nfft": 32, "axis": 0},
            lambda x: np.abs(np.fft.rfft(x, 32, 0)) ** 2,
            (20, 3),
        ),
        ("MelFilterBank", BAND, mel(False, "slaney"), (65, 11)),
        (
            "MelFilterBank",
            BAND | {"mel_formula": "htk", "normalize": False},
            mel(True, None),
            (2, 65, 9),
        ),
        (
            "ToDecibels",
            {"multiplier": 20, "cutoff_db": -9},
            lambda x: np.maximum(20 * np.log10(x / x.max()), -9),
            (7, 9),
        ),
        ("ToDecibels", {"multiplier": np.log(10), "reference": 1}, np.log, (40,)),
        (
            "MFCC",
            {"n_mfcc": 5, "axis": 1, "lifter": 4, "normalize": True},
            lambda x: scipy.fft.dct(x, norm="ortho")[:, :5] * LIFTER,
            (9, 17),
        ),
    ],
)
def test_against_python(name, arguments, function, shape, device):
    pipeline = Beside(getattr(ops, name)(device=device, **arguments), function, shape, device)
    pipeline.build()
    for _ in range(2):
        ours, theirs = (output.as_cpu().as_array() for output in pipeline.run())
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize(
    "arguments", [{"axis": -1}, {"axis": 2}, {"dct_type": 0}, {"dct_type": 1, "normalize": True}]
)
def test_wrong_arguments_of_mfcc(arguments):
    pipeline = Beside(ops.MFCC(**arguments), abs, (9, 9), "cpu")
    pipeline.build()
    with pytest.raises(RuntimeError, match="mfcc"):
        pipeline.run()


def test_the_mel_rate_is_dalis_default_whatever_was_decoded():
    soundfile.write(file := BytesIO(), np.sin(np.arange(2000)), 16000, format="WAV")

    @pipeline_def(batch_size=1, num_threads=1, device_id=None)
    def mels():
        audio, _ = fn.decoders.audio(fn.external_source(repeat([np.array(file.getbuffer())])))
        power = fn.spectrogram(audio)
        return power, fn.mel_filter_bank(power, nfilter=8)

    power, found = (output.at(0) for output in mels().run())
    expected = librosa.filters.mel(sr=44100, n_fft=512, n_mels=8) @ power
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-9)
