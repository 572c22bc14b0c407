"""The sums from which WeNet, Kaldi and ESPnet normalise filter banks (global CMVN)."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from ogive.core import atomic, pool
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.errors import ArgumentError, BadFileError, DataError
from ogive.core.messages import argument
from ogive.core.progress import Progress
from ogive.fn._front_ends import HIGHEST_RATE, LOWEST_RATE, filter_banks, kaldi_frames
from ogive.graph.lazy import Lazy
from ogive.graph.run import Run, running
from ogive.kernels.emit.feature_sums import FRACTION_BITS, exact_sums
from ogive.sources.audio.reader import AudioSample
from ogive.sources.catalog import Catalog
from ogive.sources.faults import counted, note

FORMATS = "wenet", "kaldi", "espnet"

_BATCH = 1 << 19
"""A thread transforms about this many samples at once, of one recording or of several."""
_MOST_PIECES = 256


class Sums(NamedTuple):
    """The number of frames, and each bin's sum and sum of squares, rounded once to float64."""

    frames: int
    sums: Array
    squares: Array


class _Piece(NamedTuple):
    """Samples of a recording that hold at least one frame."""

    path: str
    signal: Array


def measure(catalog: Catalog, bins: int, threads: int | None = None) -> Sums:
    """Add up `fn.kaldi_fbank` of every recording. The order and the threads change no bit."""
    recordings = cast("Sequence[AudioSample]", catalog.samples)
    rate = _checked_rate(recordings)

    def work(mine: Iterator[tuple[int, AudioSample]]) -> tuple[int, Array]:
        count, totals = 0, np.zeros((2, bins), object)
        for batch in _batches(x for _, one in mine for x in _pieces(one, progress.advance)):
            features = _features(batch, rate, bins)
            count, totals = count + len(features), totals + exact_sums(features)
        return count, totals

    with Progress(sum(one.nbytes for one in recordings), None) as progress:
        shares = pool.share(
            recordings, work, min(threads or pool.default_threads(), len(recordings))
        )
    totals = sum(own for _, own in shares) / (1 << FRACTION_BITS)
    return Sums(sum(count for count, _ in shares), *np.array(totals, np.float64))


def _checked_rate(recordings: Sequence[AudioSample]) -> int:
    """Return the rate of recordings that are alike, and refuse those that give no features."""
    first = recordings[0]
    if first.shape[1] > 1:
        raise DataError(
            f"{first.name} has {first.shape[1]} channels, but filter banks need one; "
            + argument("mono", True)
            + " averages the channels of each"
        )
    if not LOWEST_RATE <= first.rate <= HIGHEST_RATE:
        raise DataError(
            f"filter banks need {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz, not {first.rate:,}; "
            + argument("sample_rate", 16000)
            + " resamples all to the usual rate"
        )
    length = len(kaldi_frames(first.rate).window)
    short = [one.name for one in recordings if one.shape[0] < length]
    if len(short) == len(recordings):
        raise DataError("every recording is shorter than one frame, which takes 25 ms")
    if short:
        note(f"left out {counted(len(short), 'recording')} of under 25 ms, such as {short[0]}")
    return first.rate


def _pieces(recording: AudioSample, advance: Callable[[int], None]) -> Iterator[_Piece]:
    """Decode a recording into pieces that overlap, so that each frame lies in exactly one."""
    frames, rest = kaldi_frames(recording.rate), np.zeros(0, np.float32)
    for part in recording.parts(4 * _BATCH):
        for slab in part.read():
            signal = np.concatenate([rest, slab.values[:, 0]])
            count = max((len(signal) - len(frames.window)) // frames.step + 1, 0)
            rest = signal[count * frames.step :]
            if count:
                yield _Piece(recording.path, signal)
    advance(recording.nbytes)


def _batches(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    batch, size = [], 0
    for piece in pieces:
        batch.append(piece)
        size += len(piece.signal)
        if size >= _BATCH or len(batch) == _MOST_PIECES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _features(pieces: list[_Piece], rate: int, bins: int) -> Array:
    """Return the frames of all pieces as one matrix."""
    with running(Run(np.arange(len(pieces)), threads=1)):
        signals = Lazy.of(Batch([piece.signal for piece in pieces]))
        features = filter_banks(signals, rate, bins).batch()
    joined = np.concatenate(list(features))
    if not np.isfinite(joined.max()):
        path = next(
            x.path for x, own in zip(pieces, features, strict=True) if not own.max() < np.inf
        )
        raise BadFileError(path, "it holds NaN, an infinity or samples far outside -1..1")
    return joined


def check_output(path: str, format: str) -> None:
    if path == "-" or (format == "espnet" and os.path.exists(path) and not os.path.isfile(path)):
        raise ArgumentError(f"-o takes a regular file, not {path!r}")
    atomic.check_writable(path)


def write(path: str, format: str, found: Sums) -> None:
    """Write one of the `FORMATS`, with every digit that float64 needs."""
    sums, squares = found.sums.tolist(), found.squares.tolist()
    if format == "wenet":
        content = {"mean_stat": sums, "var_stat": squares, "frame_num": found.frames}
        atomic.write_text(path, json.dumps(content) + "\n")
    elif format == "kaldi":
        first, second = (" ".join(map(repr, x)) for x in ([*sums, found.frames], [*squares, 0]))
        atomic.write_text(path, f" [\n  {first}\n  {second} ]\n")
    else:
        with atomic.new_file(path) as file:
            np.savez(file, count=np.int64(found.frames), sum=found.sums, sum_square=found.squares)
