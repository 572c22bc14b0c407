"""Finding the codec headers in H.264, HEVC and MPEG-4 packets.

A key frame needs no earlier picture, but it may need earlier headers: parameter sets, and the name
of the encoder, which FFmpeg uses to work around bugs in old versions.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_START_CODE = re.compile(rb"\0\0\x01(?=.)", re.DOTALL)
_MPEG4_PICTURE = re.compile(rb"\0\0\x01[\xb3\xb6]")
_H264_IDR, _H264_SEI, _H264_SETS = 5, 6, (7, 8)
_HEVC_KEYS, _HEVC_SETS = range(16, 24), (32, 33, 34)


class Contents(NamedTuple):
    headers: tuple[bytes, ...]
    """Each as it is stored, so that it can be put in front of another packet."""
    can_start: bool
    """Whether decoding can start with the packet, given the headers before it."""


class Parser:
    """Looks into the packets of one stream."""

    def __init__(self, stream: Any) -> None:
        self._codec = stream.codec.canonical_name
        config = stream.codec_context.extradata or b""
        place = 21 if self._codec == "hevc" else 4
        # The configuration starts with its version, 1, which early HEVC writers gave as 0.
        has_lengths = len(config) > place and (config[0] == 1 or (config[0] == 0 and config[1] > 0))
        self._width = (config[place] & 3) + 1 if has_lengths else 0
        """The bytes of the length before each unit, or 0 if units follow start codes."""

    def contents(self, packet: Any) -> Contents:
        data = memoryview(packet)
        if self._codec == "mpeg4":
            picture = _MPEG4_PICTURE.search(data)
            before = bytes(data[: picture.start()]) if picture else b""
            return Contents((before,) if before else (), packet.is_keyframe)
        if self._codec not in ("h264", "hevc"):
            return Contents((), packet.is_keyframe)
        headers, can_start = [], False
        for first, unit in self._units(data):
            if self._codec == "hevc":
                can_start |= first >> 1 in _HEVC_KEYS
                needed_later = first >> 1 in _HEVC_SETS
            else:  # Key frames other than IDR may need several frames before the picture is right.
                kind = first & 31
                can_start |= kind == _H264_IDR
                needed_later = kind in _H264_SETS or (
                    kind == _H264_SEI and b"x264 - " in bytes(unit)
                )
            if needed_later:
                headers.append(bytes(unit))
        return Contents(tuple(headers), can_start)

    def _units(self, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        """Yield the byte that gives each unit's type, and the unit with its length or code."""
        if not self._width:
            starts = [code.start() for code in _START_CODE.finditer(data)]
            for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
                yield data[start + 3], data[start:end]
            return
        at = 0
        while (body := at + self._width) < len(data):
            end = body + int.from_bytes(data[at:body])
            yield data[body], data[at:end]
            at = end
