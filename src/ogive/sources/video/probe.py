"""Counting a video's frames, which headers omit or misstate, and splitting it at key frames."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import dropwhile, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from av.video.reformatter import VideoReformatter

from ogive.core.dtypes import Array
from ogive.sources.faults import FormatError, truncated, unsupported
from ogive.sources.images.limits import check_size
from ogive.sources.options import Options
from ogive.sources.ranges import WHOLE, Range, is_remote
from ogive.sources.video.decode import Stretch, decoded, opened, packets_of, video_streams
from ogive.sources.video.headers import Parser
from ogive.sources.video.pixels import Look

# Each stretch opens the file anew, which reads its whole index.
_LEAST_FRAMES, _LEAST_PIXELS, _MOST_STRETCHES = 48, 1 << 23, 256
_FRAME_TO_A_PACKET = frozenset({"av1", "ffv1", "h264", "hevc", "mpeg4", "vp8", "vp9"})
_SLACK = 1 << 16
"""About how far FFmpeg reads on either side of the packets that it wants."""
_USUAL_RATE = 25
"""The frames a second that are assumed if a file states neither times nor a rate."""
_LONGEST_REPEAT = 19
"""An MPEG-4 packet of up to this many bytes may only repeat the previous frame."""


class Probe(NamedTuple):
    look: Look
    shape: tuple[int, ...]
    """FHWC, upright and in the colours that were asked for."""
    stretches: tuple[Stretch, ...]


class _Packet(NamedTuple):
    pts: int | None
    seek: int
    shown: bool
    """False if an edit list trims it away."""
    can_start: bool
    """Whether decoding can start with it."""
    one_frame: bool
    """Whether it is known to hold one frame."""
    headers: tuple[bytes, ...]
    """The codec headers, for the first packet only. Later packets may need them."""
    position: int | None
    size: int


class Survey(NamedTuple):
    """What one pass over a video's packets shows."""

    first_frame: Any
    packets: list[_Packet]
    seekable: bool
    """Whether each packet is one frame with a time of its own, so that it can be found again."""
    times: Array
    """When each frame is shown, in units of `tick`. Unless it is seekable, they may be guesses."""
    tick: Fraction

    def stretches(self, least: int) -> list[Stretch]:
        """Cut the video at key frames, into stretches of `least` packets or more."""
        if not self.seekable:
            return [Stretch(0, len(self.times))]
        return list(_cut(self.packets, self.times, least))


def probe(path: str, demuxer: str, options: Options) -> Probe:
    """Describe a video, and cut it into stretches that each repay opening the file."""
    found = survey(path, demuxer, options)
    look = Look.of(found.first_frame, options, path)
    shape = look.pixels(found.first_frame, VideoReformatter(), options).shape
    least = max(_LEAST_FRAMES, _LEAST_PIXELS // (shape[0] * shape[1]))
    stretches = found.stretches(max(least, len(found.packets) // _MOST_STRETCHES))
    if is_remote(options.fs, path):
        stretches = [x._replace(ranges=_ranges(found.packets, x)) for x in stretches]
    return Probe(look, (len(found.times), *shape), tuple(stretches))


def survey(path: str, demuxer: str, options: Options) -> Survey:
    """Read every packet and decode the first frame.

    All frames are decoded only if the packets do not show how many there are.
    """
    with opened(options.fs, path, demuxer, [WHOLE]) as stream:
        if len(video_streams(stream.container)) > 1:
            options.note_once(path, "has several video streams; only the first of any is read")
        # An MP4's data box may state no length, so check its index, which PyAV 17 exposes.
        index: Any = getattr(stream, "index_entries", ())
        if demuxer == "mov" and len(index) and index[-1].pos >= stream.container.size:
            raise truncated("its index lists frames past its end")
        listed: list[_Packet] = []
        packets = _listing(stream, listed)
        if (frame := next(decoded(stream, packets), None)) is None:
            raise FormatError("it holds no frames")
        for _ in packets:
            pass
        check_size(frame.height, frame.width)
        tick, rate = stream.time_base, stream.guessed_rate or _USUAL_RATE
        # AVI does not store when frames are shown, so FFmpeg's times are guesses.
        timed = demuxer != "avi" or not stream.codec_context.has_b_frames
        paired = frame.interlaced_frame and not stream.codec.intra_only
    times = [packet.pts for packet in listed if packet.pts is not None]
    timed = timed and len(set(times)) == len(listed)
    early = timed and any(x.shown and t < times[0] for x, t in zip(listed, times, strict=True))
    if paired or early or not listed[0].can_start or not all(packet.one_frame for packet in listed):
        with opened(options.fs, path, demuxer, [WHOLE]) as stream:
            shown = [each.pts for each in decoded(stream, packets_of(stream))]
        seekable = False
    else:
        shown, seekable = [packet.pts for packet in listed if packet.shown], timed
    if timed and None not in shown:
        return Survey(frame, listed, seekable, np.sort(np.array(shown, np.int64)), tick)
    return Survey(frame, listed, False, np.arange(len(shown)), 1 / Fraction(rate))


def _listing(stream: Any, listed: list[_Packet]) -> Iterator[Any]:
    """Yield the packets, and describe each in `listed`."""
    codec, parser = stream.codec.canonical_name, Parser(stream)
    regular = codec in _FRAME_TO_A_PACKET or stream.codec.intra_only
    changed = False
    for packet in packets_of(stream):
        if not listed and _has_side_data(packet, "encryption_info"):
            raise unsupported("an encrypted video", "decrypt it first")
        headers, can_start = parser.contents(packet)
        # A stretch is given only the first packet's headers, so none can start after they change.
        changed |= bool(listed) and not all(each in listed[0].headers for each in headers)
        changed |= _has_side_data(packet, "palette") or _has_side_data(packet, "new_extradata")
        can_start = can_start and packet.is_keyframe and not (changed and listed)
        one_frame, pts, dts = regular, packet.pts, packet.dts
        if codec == "mpeg4":
            one_frame = packet.size > _LONGEST_REPEAT
        elif codec == "vp8":
            one_frame = bool(memoryview(packet)[0] & 0x10)  # The rest are never shown.
        seek = (pts or 0) if dts is None or pts is None else min(pts, dts)
        listed.append(
            _Packet(
                pts,
                seek,
                not packet.is_discard,
                can_start,
                one_frame,
                () if listed else headers,
                packet.pos,
                packet.size,
            )
        )
        yield packet


def _ranges(listed: list[_Packet], stretch: Stretch) -> tuple[Range, ...]:
    """Return the bytes that hold a stretch, with any sound that lies between its packets."""
    own = dropwhile(lambda packet: stretch.start not in (None, packet.pts), listed)
    placed = [(x.position, x.size) for x in islice(own, stretch.packets) if x.position is not None]
    if not placed:
        return ()
    return ((max(0, min(placed)[0] - _SLACK), sum(max(placed)) + _SLACK),)


def _has_side_data(packet: Any, kind: str) -> bool:
    return hasattr(packet, "has_sidedata") and bool(packet.has_sidedata(kind))  # Not in PyAV 15.


def _cut(listed: list[_Packet], shown: Array, least: int) -> Iterator[Stretch]:
    """Yield stretches of `least` packets or more. `shown` has the frames' times, in order."""
    pts = np.array(times := [packet.pts for packet in listed])
    latest, earliest = np.maximum.accumulate(pts), np.minimum.accumulate(pts[::-1])[::-1]
    keys = [0]
    for i in range(least, len(listed) - least // 2):
        is_key = listed[i].can_start and listed[i].shown and pts[i] == latest[i]
        if is_key and i - keys[-1] >= least:
            keys.append(i)
    first, headers = 0, b"".join(listed[0].headers)
    for key, after in pairwise([*keys, 0]):
        stop = times[after] if after else None
        end = len(shown) if stop is None else int(np.searchsorted(shown, stop))
        packets = None if stop is None else int(np.searchsorted(earliest, stop)) - key
        start = times[key] if key else None
        yield Stretch(first, end - first, packets, start, stop, listed[key].seek, headers)
        first = end
