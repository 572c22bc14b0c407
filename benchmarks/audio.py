"""Speech features, beside DALI on the CPU, `torch.stft` and librosa."""

import time
import tracemalloc
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import Any

import librosa
import numpy as np
import scipy.fft
import soundfile
import torch

import ogive as og
from benchmarks.dali import agrees, both
from benchmarks.timing import THREADS, Case

CLIPS, RATE, STEP, FILTERS = 64, 16000, 160, 80


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32) / 8


def _window(nfft: int) -> np.ndarray:
    return librosa.filters.get_window("hann", 400 if nfft < 2048 else nfft).astype(np.float32)


def _features(fn: Any, x: Any, nfft: int, mfcc: bool, reference: float | None) -> Any:
    window = _window(nfft).tolist()
    x = fn.spectrogram(x, nfft=nfft, window_length=len(window), window_step=STEP, window_fn=window)
    x = fn.mel_filter_bank(x, nfilter=FILTERS, sample_rate=RATE)
    x = fn.to_decibels(x, cutoff_db=-100, reference=reference)
    return fn.mfcc(x, n_mfcc=13, normalize=True) if mfcc else x


def _by_torch(clips: np.ndarray, nfft: int, mfcc: bool, reference: float | None) -> Any:
    window = torch.from_numpy(_window(nfft))
    filters = torch.from_numpy(librosa.filters.mel(sr=RATE, n_fft=nfft, n_mels=FILTERS))
    cosines = torch.from_numpy(
        scipy.fft.dct(np.eye(FILTERS, dtype="f4"), axis=0, norm="ortho")[:13]
    )

    def one(clip: torch.Tensor) -> torch.Tensor:
        spectrum = torch.stft(clip, nfft, STEP, len(window), window, return_complex=True)
        mels = filters @ (spectrum.real.square() + spectrum.imag.square())
        mels = mels.div_(reference or mels.max()).clamp_min_(1e-10).log10_().mul_(10)
        return cosines @ mels if mfcc else mels

    return lambda: [one(clip) for clip in torch.from_numpy(clips)]


def _by_librosa(clips: np.ndarray, nfft: int, mfcc: bool, reference: float | None) -> Any:
    window, filters = _window(nfft), librosa.filters.mel(sr=RATE, n_fft=nfft, n_mels=FILTERS)

    def one(clip: np.ndarray) -> np.ndarray:
        options = {"win_length": len(window), "window": window, "pad_mode": "reflect"}
        mels = filters @ np.abs(librosa.stft(clip, n_fft=nfft, hop_length=STEP, **options)) ** 2
        mels = librosa.power_to_db(mels, ref=reference or np.max, top_db=None)
        return librosa.feature.mfcc(S=mels, n_mfcc=13) if mfcc else mels

    return lambda: [one(clip) for clip in clips]


def features() -> Iterator[Case]:
    clips = _noise(CLIPS, 10 * RATE)
    for work, nfft, mfcc, reference in [
        ("log-mel of 64 ten-second clips: nfft 512, window 400, 80 filters", 512, False, 1.0),
        ("the same, relative to each clip's peak", 512, False, None),
        ("nfft 400", 400, False, 1.0),
        ("nfft and window 2048", 2048, False, 1.0),
        ("13 MFCC, nfft 512", 512, True, 1.0),
    ]:
        options = {"nfft": nfft, "mfcc": mfcc, "reference": reference}
        ours, theirs = both(partial(_features, **options), {"x": (clips, "")}, CLIPS)
        peers = {"torch": _by_torch(clips, **options), "librosa": _by_librosa(clips, **options)}

        def check(outputs: Any, peers: Any = peers, theirs: Any = theirs) -> None:
            agrees(theirs, 0.02)(outputs)
            for peer in peers.values():
                np.testing.assert_allclose(outputs[0].numpy(), np.stack(peer()), atol=0.02)

        yield Case(work, ours, peers | {"DALI": theirs}, check)


def _encoded(format: str, clip: np.ndarray, subtype: str = "PCM_16") -> np.ndarray:
    soundfile.write(memory := BytesIO(), clip, RATE, subtype, format=format)
    return np.frombuffer(memory.getvalue(), np.uint8).copy()


def operators() -> Iterator[Case]:
    clips = _noise(CLIPS, 10 * RATE)
    power, mels = (_noise(CLIPS, bins, 1001) ** 2 + 1e-3 for bins in (257, FILTERS))
    framing = {"nfft": 512, "window_length": 400, "window_step": STEP}
    calls: list[tuple[str, Any, tuple[Any, str], float | None]] = [
        ("spectrogram", lambda fn, x: fn.spectrogram(x, **framing), (clips, ""), 1e-3),
        (
            "spectrogram(nfft=441)",
            lambda fn, x: fn.spectrogram(x, **framing | {"nfft": 441}),
            (clips, ""),
            1e-3,
        ),
        (
            "power_spectrum, lines of 256",
            lambda fn, x: fn.power_spectrum(x),
            (clips.reshape(CLIPS, -1, 256), ""),
            1e-3,
        ),
        ("power_spectrum, whole clips", lambda fn, x: fn.power_spectrum(x), (clips, ""), None),
        (
            "power_spectrum(nfft=131072)",
            lambda fn, x: fn.power_spectrum(x, nfft=2**17),
            (clips[:, : 2**17].copy(), ""),
            1,
        ),
        (
            "mel_filter_bank",
            lambda fn, x: fn.mel_filter_bank(x, nfilter=FILTERS, sample_rate=RATE),
            (power, "ft"),
            1e-5,
        ),
        ("to_decibels", lambda fn, x: fn.to_decibels(x), (mels, "ft"), 1e-3),
        ("mfcc", lambda fn, x: fn.mfcc(x), (mels, "ft"), 1e-4),
        ("preemphasis_filter", lambda fn, x: fn.preemphasis_filter(x), (clips, ""), 1e-6),
        (
            "audio_resample to 22050 Hz",
            lambda fn, x: fn.audio_resample(x, in_rate=RATE, out_rate=22050),
            (clips, ""),
            None,
        ),
        (
            "decoders.audio, 16-bit WAV",
            lambda fn, x: fn.decoders.audio(x)[0],
            ([_encoded("WAV", x) for x in clips], ""),
            0,
        ),
        (
            "decoders.audio, 24-bit WAV",
            lambda fn, x: fn.decoders.audio(x)[0],
            ([_encoded("WAV", x, "PCM_24") for x in clips], ""),
            0,
        ),
        (
            "decoders.audio, FLAC",
            lambda fn, x: fn.decoders.audio(x)[0],
            ([_encoded("FLAC", x) for x in clips], ""),
            0,
        ),
    ]
    for work, graph, data, tolerance in calls:
        ours, theirs = both(graph, {"x": data}, CLIPS)
        yield Case(work, ours, {"DALI": theirs}, agrees(theirs, tolerance))


def long_clips() -> str:
    """Return a table of the time and memory of one clip's log-mel, by its length."""
    lines = [
        "| One clip | Reference | Time | For each minute | Extra memory |",
        "|---|---|---|---|---|",
    ]
    for reference in (1.0, None):
        for minutes in (6, 60):
            clip = _noise(1, 1, minutes * 60 * RATE)

            @og.pipeline_def(batch_size=1, threads=THREADS, prefetch=0)
            def graph(clip: Any, reference: Any) -> Any:
                return _features(
                    og.fn, og.fn.external_source(clip, cycle=True), 512, False, reference
                )

            pipeline, times = graph(clip, reference), []
            for _ in range(7):
                start = time.perf_counter()
                pipeline.run()
                times.append(1e3 * (time.perf_counter() - start))
            tracemalloc.start()
            output = graph(clip, reference).run()[0][0]
            extra = (tracemalloc.get_traced_memory()[1] - output.nbytes) / (
                clip.nbytes + output.nbytes
            )
            tracemalloc.stop()
            cells = f"{minutes} minutes", reference or "its peak", f"{np.median(times):.0f} ms"
            lines.append(
                "| {} | {} | {} | ".format(*cells)
                + f"{np.median(times) / minutes:.2f} ms | {extra:.1%} |"
            )
    return "\n".join(lines)
