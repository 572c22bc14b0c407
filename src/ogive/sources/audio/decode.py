"""From the bytes of an audio file to its samples. The content decides the format, not the name."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ogive.core.dtypes import Array
from ogive.sources.audio import aac, au_sphere, flac, mp3, ogg, pcm, wav_aiff
from ogive.sources.audio.track import (
    CONVERT,
    Encoded,
    Track,
    after_tags,
    bytes_at,
    for_soundfile,
    unknown_encoding,
)
from ogive.sources.faults import FormatError, damaged, not_a, truncated, unexplained, unsupported

MOST_CHANNELS = 1024
BLOCK = 1 << 16
"""How many values are worked on at once."""
AT_ONCE = 16 << 20
"""The `memory` of `blocks` where all of a recording is kept, and so no limit has been set."""
_PLAUSIBLE = 128
"""If a header claims more values per byte than this, the file is decoded to count them."""
_UNKNOWN = 2**63 - 1
_FORMATS = "WAV, FLAC, Ogg, MP3, AAC, AIFF, AU or SPHERE audio"
_OTHER_FORMATS = {
    rb"\x1aE\xdf\xa3": "WebM or Matroska",
    rb"#!AMR": "AMR",
    rb"0&\xb2u": "WMA",
    rb"caff": "CAF",
    rb"riff\.\x91": "Wave64",
    rb"BW64": "BW64",
}
"""Signatures of unsupported formats, which browsers and phones often name .wav or .mp3."""
_SEEKABLE = "PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"
"""The encodings whose values after a seek are exact. libsndfile counts FLAC as PCM."""
_UNIMPLEMENTED = "File contains data in an unimplemented format"


class Sound(NamedTuple):
    """An audio file's rate, channels and length, and where its samples are stored."""

    rate: int
    channels: int
    frames: int
    tracks: tuple[tuple[Track, int], ...] = ()
    """Each track with its number of frames."""
    plain: int | None = None
    """Where the samples begin, if they are plain numbers and so need no tracks."""
    demuxer: str | None = None
    """FFmpeg's name for its container, if FFmpeg decodes it and not libsndfile."""
    first: int = 0
    """How many frames of the tracks lie before it, if it is a part of a file."""
    encoding: str = pcm.INT16
    """How its `plain` samples are stored. For tracks, a type that holds their samples, or ""."""


class _ForFfmpeg(NamedTuple):
    track: Track
    demuxer: str


def describe(stream: Encoded) -> Sound:
    """Read a file's headers, and check that it is complete."""
    head, end = bytes_at(stream, 0, wav_aiff.USUAL_HEADER), stream.seek(0, os.SEEK_END)
    found = wav_aiff.usual(head, end) or _contents(stream, end)
    if isinstance(found, pcm.Plain):
        rate, channels, frames, start, encoding = found
        if channels > MOST_CHANNELS:
            raise damaged(f"its header gives the impossible {channels:,} channels")
        return Sound(rate, channels, frames, (), start, None, 0, encoding)
    if isinstance(found, _ForFfmpeg):
        rate, channels, frames = aac.describe(stream, *found)
        return Sound(
            rate, channels, frames, ((found.track, frames),), demuxer=found.demuxer, encoding=""
        )
    stated = flac.stream_info(stream, found[0])  # If it is plausible, no decoder need be opened.
    if stated and all(stated) and _is_plausible(stated.frames * stated.channels, found[0]):
        rate, channels, _, frames = stated
        return Sound(rate, channels, frames, ((found[0], frames),), encoding=stated.encoding)
    forms, tracks = set(), []
    for track in found:
        with _opened(stream, track) as file:
            forms.add((file.samplerate, file.channels))
            tracks.append((track, _length(file, track)))
    if len(forms) > 1:
        raise FormatError("its sample rate or channels change midway; split it into its parts")
    rate, channels = forms.pop()
    return Sound(rate, channels, sum(frames for _, frames in tracks), tuple(tracks), encoding="")


def part_of(sound: Sound, first: int, frames: int) -> Sound:
    """Return `frames` of a whole file's frames, from `first` on."""
    if sound.plain is None:
        return sound._replace(first=first, frames=frames)
    skipped = first * sound.channels * pcm.width_of(sound.encoding)
    return sound._replace(plain=sound.plain + skipped, frames=frames)


def blocks(stream: Encoded, sound: Sound, dtype: np.dtype[Any], memory: int) -> Iterator[Array]:
    """Yield all frames, as floats of full scale 1 or as integers that fill their dtype's range.

    A decoder that gives floats gives them as `dtype`. A block is valid until the next is asked for.
    A whole file may be one block, if decoding it at once takes no more than `memory` bytes.
    """
    step = min(BLOCK // sound.channels, max(sound.first + sound.frames, 1))
    if sound.plain is not None:
        frame_bytes = sound.channels * pcm.width_of(sound.encoding)
        for done in range(0, sound.frames, step):
            start, count = sound.plain + done * frame_bytes, min(step, sound.frames - done)
            values = pcm.values_at(stream, start, count * sound.channels, sound.encoding)
            yield values.reshape(count, sound.channels)
        return
    if (whole := at_once(stream, sound, memory)) is not None:
        yield whole
        return
    room = np.empty((step, sound.channels), dtype)
    first, end = sound.first, sound.first + sound.frames
    for track, frames in sound.tracks:
        # An empty track is opened all the same, so that a fault in its header is found.
        if max(first, 0) < min(end, frames) or not frames:
            wanted = range(max(first, 0), min(end, frames))
            yield from _of_track(stream, sound, track, frames, wanted, room)
        first, end = first - frames, end - frames


def at_once(stream: Encoded, sound: Sound, memory: int) -> Array | None:
    """Return a FLAC sound as integers, if its file can be decoded at once within `memory` bytes."""
    if len(sound.tracks) != 1:
        return None
    ((track, frames),) = sound.tracks
    # For less than half of a file, it is faster to let libsndfile seek.
    whole = flac.decoded(stream, track, memory) if 2 * sound.frames > frames else None
    if whole is None or whole.shape != (frames, sound.channels):
        return None
    return whole[sound.first : sound.first + sound.frames]


def _of_track(
    stream: Encoded, sound: Sound, track: Track, frames: int, wanted: range, room: Array
) -> Iterator[Array]:
    """Yield the `wanted` ones of a track's `frames`, in `room`."""
    if sound.demuxer:
        done = 0
        for block in aac.blocks(stream, track, sound.demuxer, frames, room):
            if len(part := block[max(wanted.start - done, 0) : wanted.stop - done]):
                yield part
            if wanted.stop <= (done := done + len(block)) < frames:
                break
        return
    with _opened(stream, track) as file:
        if (file.samplerate, file.channels) != (sound.rate, sound.channels):
            raise damaged("its headers disagree")
        seeks = wanted.start and file.format != "OGG" and file.subtype.startswith(_SEEKABLE)
        for done in range(file.seek(wanted.start) if seeks else 0, wanted.stop, len(room)):
            block = room[: wanted.stop - done]
            if (count := _read(file, block, track.shift)) < len(block):
                raise _too_few(done + count, frames)
            if len(part := block[max(wanted.start - done, 0) :]):
                yield part


def _read(file: Any, out: Array, shift: int) -> int:
    """Decode the next frames into `out`, and return how many there were."""
    if not shift:
        return len(file.read(out=out))
    cells = file.read(len(out), "int32", always_2d=True)
    np.multiply(cells << shift, 2.0**-31, out=out[: len(cells)])
    return len(cells)


def _contents(stream: Encoded, end: int) -> pcm.Plain | _ForFfmpeg | list[Track]:
    start = after_tags(stream, 0)
    if start and start >= end:
        raise truncated("nothing follows its ID3 tag")
    head = bytes_at(stream, start, 32)
    if head[:4] in (b"RIFF", b"RIFX", b"RF64", b"FORM") and head[8:12] in b"WAVE AIFF AIFC".split():
        return wav_aiff.contents(stream, start, end)
    if head.startswith(b"fLaC"):  # Its frames have checksums, and its header counts them.
        return [Track(start, end)]
    if head.startswith(b"OggS"):
        return ogg.tracks(stream, start, end)
    if head.startswith((b".snd", b"dns.")):
        return au_sphere.au_tracks(stream, start, end)
    if head.startswith(b"NIST_1A"):
        return au_sphere.sphere_tracks(stream, start, end)
    if demuxer := aac.demuxer_for(head):
        return _ForFfmpeg(Track(start, end), demuxer)
    if mp3.begins(stream, start):
        return mp3.tracks(stream, start, end)
    if mp3.is_free_format(head):
        raise unsupported(
            "an MP3 with a free-format bit rate", "convert it with `mpg123 -w OUT.wav IN`"
        )
    for pattern, name in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.DOTALL):
            raise unsupported(f"{name} audio, whatever the file's name", CONVERT)
    raise not_a(_FORMATS, head)


def _is_plausible(values: int, track: Track) -> bool:
    return values <= _PLAUSIBLE * (track.end - track.start)


def _length(file: Any, track: Track) -> int:
    """Return a track's number of frames, counting them if the header's claim is implausible."""
    claimed = int(file.frames if track.frames is None else track.frames)
    if _is_plausible(claimed * file.channels, track):
        return claimed
    room, count = np.empty((BLOCK // file.channels, file.channels), np.float32), 0
    while count < claimed and (more := len(file.read(out=room[: claimed - count]))):
        count += more
    if count < claimed != _UNKNOWN:
        raise _too_few(count, claimed)
    return count


def _too_few(count: int, claimed: int) -> FormatError:
    return truncated(f"it holds {count:,} of the {claimed:,} frames that its header claims")


@contextmanager
def _opened(stream: Encoded, track: Track) -> Iterator[Any]:
    reader, failure = _soundfile()
    file = None
    try:
        with for_soundfile(stream, track) as source, reader(source) as file:
            yield file
    except failure as error:
        said = error.error_string.removeprefix("Error : ").rstrip(".")
        if said == _UNIMPLEMENTED:
            raise unknown_encoding("libsndfile lacks its codec or bit depth") from None
        if file is None:
            raise unexplained(said, "its header") from None
        raise FormatError(
            f"it is truncated or damaged (not all of its samples can be decoded: {said}); "
            "copy or download it again"
        ) from None


@cache
def _soundfile() -> tuple[Any, Any]:
    try:
        import soundfile
    except OSError as error:  # The package is there, without its library.
        raise ImportError(name="soundfile with libsndfile") from error

    class Forward(soundfile.SoundFile):  # type: ignore[misc]
        """Never seeks. soundfile would seek after each read, which corrupts MP3 output."""

        def seekable(self) -> bool:
            return False

    return Forward, soundfile.LibsndfileError
