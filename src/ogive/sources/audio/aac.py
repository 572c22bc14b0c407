"""AAC and ALAC, in MP4 files or as bare ADTS frames, decoded by FFmpeg through PyAV.

FFmpeg drops the encoder's delay where an MP4 states it. ADTS cannot state it, so there it stays.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from ogive.core.dtypes import Array
from ogive.core.errors import missing_extra
from ogive.sources.audio.track import CONVERT, Encoded, Excerpt, Track, bytes_at
from ogive.sources.faults import FormatError, damaged, truncated, unexplained, unsupported
from ogive.sources.video.containers import check_boxes

MP4, ADTS = "mov", "aac"
"""FFmpeg's names for the two containers."""
_CODECS = "aac", "alac"
_TAGS = b"ID3", b"TAG", b"APETAGEX"


def demuxer_for(head: bytes) -> str | None:
    """Return the container of a file that starts with `head`, if this module reads it."""
    if head.startswith(b"ftyp", 4):
        return MP4
    return ADTS if head[:2] in (b"\xff\xf0", b"\xff\xf1", b"\xff\xf8", b"\xff\xf9") else None


def describe(stream: Encoded, track: Track, demuxer: str) -> tuple[int, int, int]:
    """Return the rate, the channels and the number of frames. Only decoding tells them for sure."""
    if demuxer == MP4:
        check_boxes(Excerpt(stream, track), track.end - track.start)
    forms, frames = set(), 0
    for frame in _decoded(stream, track, demuxer):
        forms.add((frame.sample_rate, frame.layout.nb_channels))
        frames += frame.samples
    if not forms:
        raise FormatError("it holds no samples")
    if len(forms) > 1:
        raise FormatError("its sample rate or channels change midway; split it into its parts")
    rate, channels = forms.pop()
    return rate, channels, frames


def blocks(
    stream: Encoded, track: Track, demuxer: str, frames: int, room: Array
) -> Iterator[Array]:
    """Yield exactly `frames` frames as floats of full scale 1, in blocks that lie in `room`."""
    held = 0
    for frame in _decoded(stream, track, demuxer):
        frames -= (left := frame.samples)
        if frames < 0 or frame.layout.nb_channels != room.shape[1]:
            break
        # Both decoders give a plane for each channel. ALAC's integers fill their type's range.
        kind = np.dtype({"fltp": "f4", "s16p": "i2", "s32p": "i4"}[frame.format.name])
        scale = 1.0 if kind.kind == "f" else 2.0 ** (1 - 8 * kind.itemsize)
        planes = [np.frombuffer(plane, kind, left) for plane in frame.planes]
        while left:
            count = min(left, len(room) - held)
            for channel, plane in enumerate(planes):
                np.multiply(plane[-left:][:count], scale, out=room[held : held + count, channel])
            held, left = held + count, left - count
            if held == len(room):
                yield room
                held = 0
    if frames:
        raise damaged("it does not decode to the same length each time")
    if held:
        yield room[:held]


def _decoded(stream: Encoded, track: Track, demuxer: str) -> Iterator[Any]:
    with _opened(stream, track, demuxer) as audio:
        decode, end = audio.codec_context.decode, 0
        for packet in chain(filter(_has_data, audio.container.demux(audio)), [None]):
            if demuxer == ADTS:  # FFmpeg passes over whatever is not a frame.
                start = track.end - track.start if packet is None else packet.pos
                if start != end:
                    _check_is_tag(stream, track.start + end, packet is None)
                end = start if packet is None else start + packet.size
            yield from decode(packet)


def _has_data(packet: Any) -> bool:
    if packet.is_corrupt:
        raise truncated("its last frame is incomplete")
    return bool(packet.size)


def _check_is_tag(stream: Encoded, at: int, last: bool) -> None:
    if not bytes_at(stream, at, 8).startswith(_TAGS):
        fault = f"no whole frame starts at byte {at:,}"
        raise truncated(fault) if last else damaged(fault)


@contextmanager
def _opened(stream: Encoded, track: Track, demuxer: str) -> Iterator[Any]:
    """Yield the first audio stream, ready to decode on the calling thread."""
    try:
        import av
    except ImportError as error:
        raise missing_extra("decoding AAC or ALAC needs av", "aac") from error
    # The header is enough to choose a stream, and probing would decode several frames.
    options = {"protocol_whitelist": "none", "codec_whitelist": "none"}
    if demuxer == ADTS:  # Its packets are whole frames already, and a parser would hide gaps.
        options["fflags"] = "+noparse"
    try:
        with av.open(
            Excerpt(stream, track), "r", demuxer, None, options, metadata_errors="replace"
        ) as container:
            if not container.streams.audio:
                raise FormatError("it holds no audio")
            audio = container.streams.audio[0]
            if (codec := audio.codec_context) is None or codec.name not in _CODECS:
                raise unsupported("MP4 audio other than AAC and ALAC", CONVERT)
            codec.thread_count, codec.options = 1, {"err_detect": "explode"}
            yield audio
    except av.error.InvalidDataError as error:
        raise FormatError(
            "it is truncated or damaged (not all of its samples can be decoded); "
            "copy or download it again"
        ) from error
    except av.FFmpegError as error:
        raise unexplained(str(error.strerror)) from error
