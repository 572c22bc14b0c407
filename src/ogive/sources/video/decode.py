"""Opening a video with PyAV, and decoding a stretch of it without losing a frame unnoticed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import av

from ogive.sources.faults import FormatError, counted, damaged, unexplained, unsupported
from ogive.sources.filesystem import FileSystem, Stream
from ogive.sources.ranges import USUAL_LIMIT, Range, defer_errors, expect
from ogive.sources.video.headers import Parser

_RECODE = "convert it with a program that plays it, as in `ffmpeg -i IN -c:v ffv1 OUT.mkv`"


class Stretch(NamedTuple):
    """Consecutive frames that can be decoded without those before them."""

    first: int
    frames: int
    packets: int | None = None
    """How many packets, from its key frame on, hold them all. None is all that are left."""
    start: int | None = None
    stop: int | None = None
    """The presentation times of its key frame and of the next stretch's.

    None is an end of the video.
    """
    seek: int = 0
    """A time from which reading is sure to reach its key frame."""
    headers: bytes = b""
    """Codec headers from the video's first packet, which a decoder that starts here needs."""
    ranges: tuple[Range, ...] = ()
    """Where its packets lie, if the file is remote."""


@contextmanager
def opened(
    fs: FileSystem, path: str, demuxer: str, ranges: Iterable[Range] = (), limit: int = USUAL_LIMIT
) -> Iterator[Any]:
    """Yield the first video stream, ready to decode on the calling thread.

    `ranges` and `limit` tell a remote file how to read ahead.
    """
    # By default FFmpeg treats some names as URLs, and some contents as playlists of other files.
    local, only = fs.local_path(path), {"protocol_whitelist": "file"}
    if demuxer == "mov":  # Its header is enough, and probing would decode several frames.
        only["codec_whitelist"] = "none"
    try:
        with (
            _streamed(fs, path, ranges, limit)
            if local is None
            else nullcontext(f"file:{os.path.abspath(local)}") as file,
            av.open(
                file, "r", format=demuxer, container_options=only, metadata_errors="replace"
            ) as container,
        ):
            if not (streams := video_streams(container)):
                raise FormatError("it holds no video")
            codec = streams[0].codec_context
            if codec is None:
                raise unsupported("its codec, for which PyAV has no decoder", _RECODE)
            codec.thread_count = 1
            # H.264 flags the frames that it conceals errors in, and "explode" would also stop it at
            # harmless oddities. Unless it is strict, it guesses the reordering depth and drops
            # frames while the guess is wrong.
            h264 = codec.name == "h264"
            codec.options = {"strict": "strict"} if h264 else {"err_detect": "explode"}
            yield streams[0]
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise FormatError("it is damaged, or too large to decode") from error
        if isinstance(error, av.error.PatchWelcomeError):
            raise unsupported("a feature of its codec that PyAV lacks", _RECODE) from error
        if isinstance(error, av.error.InvalidDataError):
            raise damaged("some of its data breaks its container's or codec's rules") from error
        raise unexplained(str(error.strerror)) from error


def _streamed(fs: FileSystem, path: str, ranges: Iterable[Range], limit: int) -> Stream:
    defer_errors(stream := fs.open(path))
    expect(stream, ranges, limit)
    return stream


def video_streams(container: Any) -> list[Any]:
    """Return the video streams that are not cover art."""
    still = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if not stream.disposition & still]


def packets_of(stream: Any) -> Iterator[Any]:
    """Return the packets from the present position on."""
    packets = _whole_packets(stream)
    if stream.codec.canonical_name != "hevc":
        return packets
    # A cut may leave frames before the first key frame, which this decoder would take for damage.
    parser = Parser(stream)
    return dropwhile(lambda packet: not parser.contents(packet).can_start, packets)


def _whole_packets(stream: Any) -> Iterator[Any]:
    # PyAV leaks a little memory if this generator is dropped half way without being closed.
    with closing(stream.container.demux(stream)) as packets:
        for packet in packets:
            if packet.is_corrupt:
                raise FormatError("it is truncated or damaged (a frame is incomplete)")
            if packet.size:  # To a decoder, an empty packet is the end.
                yield packet


def decoded(stream: Any, packets: Iterable[Any]) -> Iterator[Any]:
    decode = stream.codec_context.decode
    for packet in chain(packets, [None]):
        for frame in decode(packet):
            if frame.is_corrupt:
                raise damaged("a frame cannot be decoded in full")
            yield frame


def frames_of(stream: Any, stretch: Stretch) -> Iterator[Any]:
    """Yield exactly the frames of `stretch`, or fail."""
    start, stop = stretch.start, stretch.stop
    if start is None:
        packets: Iterable[Any] = islice(packets_of(stream), stretch.packets)
    else:
        stream.container.seek(stretch.seek, stream=stream)
        ahead = dropwhile(lambda packet: packet.pts != start, packets_of(stream))
        # Frames stored after the key frame but shown before it belong to the previous stretch.
        packets = (packet for packet in islice(ahead, stretch.packets) if packet.pts >= start)
        if stretch.headers:
            packets = chain(
                (_with_headers(stretch.headers, key) for key in islice(packets, 1)), packets
            )
    count = 0
    for frame in decoded(stream, packets):
        if stop is None or frame.pts < stop:
            count += 1
            if count <= stretch.frames:
                yield frame
    if count != stretch.frames:
        raise damaged(
            f"{counted(stretch.frames, 'frame')} from frame {stretch.first:,} on are stored, "
            f"and {count:,} can be decoded"
        )


def _with_headers(headers: bytes, packet: Any) -> Any:
    joined = av.Packet(headers + bytes(packet))
    joined.pts, joined.dts, joined.is_keyframe = packet.pts, packet.dts, True
    return joined
