"""Generated clips for the speech front ends, and what the reference libraries make of them."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "front_ends.npz"
KALDI_TOLERANCE, WHISPER_TOLERANCE = 5e-3, 1e-4
KEPT_FRAMES = np.r_[:11, 1500, 2997:3000]
"""The frames of Whisper's 3,000 that are recorded."""


def noise(count, seed=0):
    """Return uniform noise in -1..1, which is the same with every version of NumPy."""
    return np.random.RandomState(seed).uniform(-1, 1, count)


def voice(count):
    """Return the harmonics of a gliding pitch that swell and fade, over faint noise."""
    time = np.arange(count) / 16000
    phase = 2 * np.pi * 140 * time + 12 * np.sin(5 * time)
    harmonics = sum(np.sin(k * phase) / k for k in range(1, 25))
    return 0.2 * harmonics * np.sin(9 * time) ** 2 + 2e-3 * noise(count)


def clips(count):
    """Return float32 clips of `count` samples by their names."""
    made = {
        "voice": voice(count),
        "noise": noise(count),
        "silence": np.zeros(count),
        "constant": np.full(count, 0.3),
        "offset": 0.3 + 1e-4 * noise(count),
        "quiet": 1e-4 * voice(count),
        "fainter than the floor": 1e-9 * noise(count),
        "clipped": (20 * voice(count)).clip(-1, 1),
        "16 bits": np.round(voice(count) * 2**15) / 2**15,
        "click": (np.arange(count) == count // 2) * 1.0,
    }
    return {name: clip.astype(np.float32) for name, clip in made.items()}


def kaldi_examples():
    """Return each recorded call's clip and arguments, by its name."""
    examples = {name: (clip, {}) for name, clip in clips(1300).items()}
    clip = voice(1300).astype(np.float32)
    examples |= {f"{n} samples": (clip[:n], {}) for n in (0, 399, 400, 559, 560)}
    for rate, nfilter in (8000, 23), (22050, 40), (44100, 80):
        examples[f"{rate} Hz"] = clip, {"sample_rate": rate, "nfilter": nfilter}
    return {f"kaldi, {name}": example for name, example in examples.items()}


def whisper_examples():
    examples = {name: (clip, {}) for name, clip in clips(1300).items()}
    examples["128 filters"] = examples["voice"][0], {"nfilter": 128}
    clip = noise(500_000).astype(np.float32)
    clip[480_000:] *= 1e5  # What is cut off must not raise the peak.
    examples |= {f"{n} samples": (clip[:n], {}) for n in (0, 1, 121, 479_990, 500_000)}
    return {f"whisper, {name}": example for name, example in examples.items()}


def by_kaldi(clip, sample_rate=16000, nfilter=80, dither=0.0):
    import kaldi_native_fbank as knf

    options = knf.FbankOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = sample_rate, dither
    options.mel_opts.num_bins = nfilter
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(sample_rate, (clip * 32768).tolist())
    bank.input_finished()
    frames = [bank.get_frame(i) for i in range(bank.num_frames_ready)]
    return np.array(frames, np.float32).reshape(-1, nfilter)


def by_transformers(clip, nfilter=80):
    from transformers import WhisperFeatureExtractor

    extractor = WhisperFeatureExtractor(nfilter)
    return extractor(clip, sampling_rate=16000, return_tensors="np").input_features[0]


def kaldi_formula(clip, rate=16000, nfilter=80):
    """Return Kaldi's filter banks, computed in float64."""
    length, step = rate // 40, rate // 100
    size = 2 ** int(np.ceil(np.log2(length)))
    starts = np.arange(0, len(clip) - length + 1, step)
    frames = clip.astype(float)[starts[:, None] + np.arange(length)] * 32768
    frames -= frames.mean(axis=1, keepdims=True)
    frames[:, 1:] -= 0.97 * frames[:, :-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(length) ** 0.85, size)) ** 2
    edges = np.linspace(np.log(720), np.log(700 + rate / 2), nfilter + 2)
    bins = np.log(700 + np.fft.rfftfreq(size, 1 / rate))
    filters = np.array([np.interp(bins, edges[i : i + 3], [0, 1, 0]) for i in range(nfilter)])
    return np.log(np.maximum(power @ filters.T, np.finfo(np.float32).eps))
