"""MP3, whose frames are counted here.

libsndfile stops at the length in a Xing header, or without one at a guess from the first frame. Its
decoder reports gaps and unusual tags only by printing them.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from ogive.sources.audio.track import Encoded, Track, after_tags, bytes_at
from ogive.sources.faults import damaged, truncated

_KILOBITS = {
    (True, 1): range(32, 449, 32),
    (True, 2): (32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
    (False, 3): (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
"""Bit rates, keyed by whether the version is MPEG-1 and by the layer."""
_SYNC = re.compile(rb"\xff(?=[\xe2-\xff])")
_WINDOW = 1 << 16
_XING = b"Xing", b"Info"
_TAGS = b"TAG", b"APETAGEX", b"LYRICSBEGIN"


class _Frame(NamedTuple):
    size: int
    samples: int
    kind: tuple[int, int, bool]
    """The rate, the layer and whether it is mono, which all frames of a track share."""
    xing: int
    """Where a Xing header would be."""


@lru_cache(1024)
def _frame(header: bytes) -> _Frame | None:
    bits = int.from_bytes(header)
    version, layer, speed, step = bits >> 19 & 3, 4 - (bits >> 17 & 3), bits >> 12 & 15, bits >> 10
    if bits >> 21 != 0x7FF or version == 1 or layer == 4 or speed in (0, 15) or step & 3 == 3:
        return None
    first, mono = version == 3, bits >> 6 & 3 == 3
    rate = (44100, 48000, 32000)[step & 3] >> (2, 0, 1, 0)[version]
    samples, slot = (384, 4) if layer == 1 else (1152 if first or layer == 2 else 576, 1)
    slots = samples * 125 * _KILOBITS[first, layer][speed - 1] // (rate * slot) + (bits >> 9 & 1)
    side = (17 if mono else 32) if first else (9 if mono else 17)
    return _Frame(slots * slot, samples, (rate, layer, mono), 4 + side)


def begins(stream: Encoded, start: int) -> bool:
    """Whether frames begin at `start`, or after padding."""
    head = bytes_at(stream, start, _WINDOW)
    return _frame(head.lstrip(b"\0")[:4]) is not None or _first_run(head) is not None


def is_free_format(head: bytes) -> bool:
    """Whether `head` starts with a frame that is valid, but states no bit rate."""
    if len(head) < 4 or head[2] >> 4:
        return False
    return _frame(bytes([head[0], head[1], head[2] | 0x10, head[3]])) is not None


def _first_run(data: bytes) -> int | None:
    """Return where four frames of one kind follow each other, which rarely happens by chance."""
    for match in _SYNC.finditer(data):
        at, kinds = match.start(), list[object]()
        while len(kinds) < 4 and (frame := _frame(data[at : at + 4])):
            kinds.append(frame.kind)
            at += frame.size
        if len(kinds) == 4 and len(set(kinds)) == 1:
            return match.start()
    return None


def _next_run(stream: Encoded, start: int, end: int) -> int | None:
    for at in range(start, end, _WINDOW):
        if (found := _first_run(bytes_at(stream, at, min(_WINDOW + 8192, end - at)))) is not None:
            return at + found
    return None


def tracks(stream: Encoded, start: int, end: int) -> list[Track]:
    """Return the runs of frames, without the tags around them. Joined files have several."""
    found: list[Track] = []
    while (start := after_tags(stream, start)) < end:
        head = bytes_at(stream, start, 16)
        if frame := _frame(head[:4]):
            found.append(_track(stream, start, end, frame))
            start = found[-1].end
        elif head.startswith(b"TAG") and start + 128 <= end:
            start += 128
        elif head.startswith(b"\xff") and len(head) < 4:
            raise truncated("it ends inside an MP3 frame")
        elif (resumed := _next_run(stream, start, end)) is None:
            break
        elif found and not head.startswith(_TAGS) and not _has_xing(stream, resumed):
            raise damaged(f"there is no MP3 frame at byte {start:,}")
        else:
            start = resumed
    if not found:
        raise truncated("it has no whole MP3 frames")
    return found


def _has_xing(stream: Encoded, at: int) -> bool:
    head = bytes_at(stream, at, 40)
    return (frame := _frame(head[:4])) is not None and head.startswith(_XING, frame.xing)


def _track(stream: Encoded, start: int, end: int, first: _Frame) -> Track:
    at, count, window, offset = start, 0, b"", start
    while at < end:
        if at + 40 > offset + len(window):
            window, offset = bytes_at(stream, at, _WINDOW), at
        frame = _frame(window[at - offset : at - offset + 4])
        if not frame or frame.kind != first.kind:
            break
        if count and window.startswith(_XING, at - offset + frame.xing):
            break
        at, count = at + frame.size, count + 1
    if at > end:
        raise truncated("it ends inside an MP3 frame")
    place = start + first.xing
    xing = bytes_at(stream, place, 16)
    if xing.startswith(_XING):
        count -= 1
        if xing[7] & 1:
            said, has_size = int.from_bytes(xing[8:12]), xing[7] & 2
            # Some encoders count the header's own frame, and the tags before it.
            whole = has_size and int.from_bytes(xing[12:]) in (at - start, at)
            if said > count + bool(whole):
                if _next_run(stream, at, end) is not None:
                    raise damaged(f"there is no MP3 frame at byte {at:,}")
                raise truncated(f"it holds {count:,} of {said:,} MP3 frames")
            counts = count.to_bytes(4) + ((at - start) % 2**32).to_bytes(4)
            return Track(start, at, ((place + 8, counts[: 8 if has_size else 4]),))
        start += first.size
    # Padding, which is never decoded, ensures that libsndfile's guess is not too short.
    size = (_frame(bytes_at(stream, start, 4)) or first).size
    padding = max(0, (count + 2) * (size + 4) - (at - start))
    return Track(start, at, padding=padding, frames=count * first.samples)
