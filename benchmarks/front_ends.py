"""Kaldi's filter banks and Whisper's log-mel, beside their own libraries and `torch.stft`."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from typing import Any

import kaldi_native_fbank as knf
import numpy as np
import torch
from transformers import WhisperFeatureExtractor
from transformers.audio_utils import mel_filter_bank

import ogive as og
from benchmarks.timing import THREADS, Call, Case

CLIPS, RATE, WHISPER_SAMPLES = 32, 16000, 480_000


def _clips(seconds: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((CLIPS, seconds * RATE), np.float32) / 8


def _by_ogive(front_end: Callable[[Any], Any], clips: np.ndarray) -> Call:
    @og.pipeline_def(batch_size=CLIPS, threads=THREADS, prefetch=0)
    def graph() -> Any:
        return front_end(og.fn.external_source(cycle([clips]), no_copy=True))

    return graph().run


def _on_threads(one: Callable[[Any], Any], clips: Any) -> Call:
    """Share the clips among threads, for a library that uses only one."""
    pool = ThreadPoolExecutor(THREADS)
    return lambda: list(pool.map(one, clips))


def _by_kaldi(clips: np.ndarray) -> Call:
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80

    def one(samples: list[float]) -> Any:
        bank = knf.OnlineFbank(options)
        bank.accept_waveform(RATE, samples)
        bank.input_finished()
        return np.array([bank.get_frame(i) for i in range(bank.num_frames_ready)])

    return _on_threads(one, (clips * 32768).tolist())  # It reads lists fastest.


def _kaldi_by_torch(clips: np.ndarray) -> Call:
    window = torch.hann_window(400, periodic=False) ** 0.85 * 32768
    weights = mel_filter_bank(257, 80, 20, 8000, RATE, None, "kaldi", True)
    filters = torch.from_numpy(weights).float()

    def one(clip: torch.Tensor) -> torch.Tensor:
        frames = clip.unfold(0, 400, 160)
        frames = frames - frames.mean(1, keepdim=True)
        padded = torch.zeros(len(frames), 512)  # The window is 0 at the first sample.
        torch.sub(frames[:, 1:], frames[:, :-1], alpha=0.97, out=padded[:, 1:400]).mul_(window[1:])
        spectrum = torch.fft.rfft(padded)
        power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
        return (power @ filters).clamp_min_(torch.finfo().eps).log_()

    return lambda: [one(clip) for clip in torch.from_numpy(clips)]


def _whisper_by_torch(clips: np.ndarray, extractor: Any) -> Call:
    """Return Whisper's formula, a clip at a time, which is faster than a batch at a time."""
    window = torch.hann_window(400)
    filters = torch.from_numpy(extractor.mel_filters).float().T.contiguous()

    def one(clip: torch.Tensor) -> torch.Tensor:
        clip = torch.nn.functional.pad(clip, (0, WHISPER_SAMPLES - len(clip)))
        spectrum = torch.stft(clip, 400, 160, window=window, return_complex=True)[:, :-1]
        power = spectrum.real.square().addcmul_(spectrum.imag, spectrum.imag)
        levels = (filters @ power).clamp_min_(1e-10).log10_()
        return levels.clamp_min_(levels.max() - 8).add_(4).div_(4)

    return lambda: [one(clip) for clip in torch.from_numpy(clips)]


def _check(peers: list[Call], tolerance: float, outputs: Any) -> None:
    for peer in peers:
        np.testing.assert_allclose(outputs[0].numpy(), np.stack(peer()), rtol=0, atol=tolerance)


def _kaldi() -> Case:
    clips = _clips(10)
    peers = {"kaldi-native-fbank": _by_kaldi(clips), "torch": _kaldi_by_torch(clips)}
    ours = _by_ogive(og.fn.kaldi_fbank, clips)

    def check(outputs: Any) -> None:
        _check([peers["kaldi-native-fbank"]], 5e-3, outputs)
        _check([peers["torch"]], 2e-2, outputs)  # torch rounds each frame's mean differently.

    return Case(f"kaldi_fbank of {CLIPS} clips of 10 s", ours, peers, check, repeat=8)


def _whisper(seconds: int, nfilter: int) -> Case:
    clips, extractor = _clips(seconds), WhisperFeatureExtractor(nfilter)
    padded = np.pad(clips, [(0, 0), (0, WHISPER_SAMPLES - clips.shape[1])])
    peers = {
        "Transformers with NumPy": _on_threads(
            lambda clip: extractor._np_extract_fbank_features(clip[None], "cpu")[0], padded
        ),
        "Transformers with torch": lambda: list(
            map(extractor._torch_extract_fbank_features, padded)
        ),
        "torch": _whisper_by_torch(clips, extractor),
    }
    ours = _by_ogive(partial(og.fn.whisper_log_mel, nfilter=nfilter), clips)
    work = f"whisper_log_mel of {CLIPS} clips of {seconds} s, {nfilter} filters"
    return Case(work, ours, peers, partial(_check, list(peers.values()), 1e-4))


def cases() -> Iterator[Case]:
    yield _kaldi()
    yield _whisper(10, 80)
    yield _whisper(30, 80)
    yield _whisper(30, 128)
