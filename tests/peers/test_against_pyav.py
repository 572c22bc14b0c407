"""A video reads as PyAV decodes it from start to end. Run it with `make test-peers`.

ogive cuts a video into stretches at key frames, and decodes each with a decoder of its own. Here
the stretches are made as short as they can be.
"""

import re
from fractions import Fraction

import av
import numpy as np
import pytest

import ogive as og
from ogive.sources.video import probe

SCENE = np.random.default_rng(0).integers(0, 256, (16, 30, 3), "u1").repeat(8, 0).repeat(8, 1)
X264 = [
    "bframes=0",
    "bframes=3:b-adapt=0:b-pyramid=normal",
    "bframes=3:b-adapt=0:open-gop=1",
    "intra-refresh=1",
    "interlaced=1",
    "slices=3:cabac=0",
    "repeat-headers=1",
    "keyint=1",
]
X265 = [
    "open-gop=0:bframes=0",
    "open-gop=1:bframes=4:b-adapt=0",
    "open-gop=0:radl=2:bframes=3:b-adapt=0:min-keyint=6",
    "repeat-headers=1:temporal-layers=2",
]
CODECS = [
    *(("libx264", {"x264-params": f"keyint=6:scenecut=0:{x}"}, "yuv420p") for x in X264),
    *(("libx265", {"x265-params": f"keyint=6:log-level=none:{x}"}, "yuv420p") for x in X265),
    ("libsvtav1", {"preset": "12"}, "yuv420p"),
    ("libvpx-vp9", {"auto-alt-ref": "1", "lag-in-frames": "8"}, "yuv420p"),
    ("libvpx", {"auto-alt-ref": "1", "lag-in-frames": "8"}, "yuv420p"),
    ("mpeg4", {}, "yuv420p"),
    ("mpeg4", {"bf": "2", "flags": "+qpel+mv4"}, "yuv420p"),
    ("mpeg2video", {"bf": "2"}, "yuv420p"),
    ("mpeg1video", {"bf": "2"}, "yuv420p"),
    ("msmpeg4", {}, "yuv420p"),
    ("wmv2", {}, "yuv420p"),
    ("h263", {}, "yuv420p"),
    ("ffv1", {"level": "1"}, "yuv420p"),
    ("ffv1", {"level": "3"}, "yuv420p"),
    ("mjpeg", {}, "yuvj420p"),
    ("ffvhuff", {"context": "1"}, "yuv422p"),
    ("utvideo", {}, "gbrp"),
    ("png", {}, "rgb24"),
    ("qtrle", {}, "rgb24"),
    ("rawvideo", {}, "yuv420p"),
]
REORDERED = [x for x in CODECS if re.search("bframes=[34]|'bf'", str(x)) and "mpeg1" not in x[0]]
PICTURE = {
    "libx264": re.compile(rb"\0\0\x01[\x01\x21\x41\x61\x65]"),
    "libx265": re.compile(rb"\0\0\x01[\0-\x2b]"),
    "mpeg4": re.compile(rb"\0\0\x01\xb6"),
}
PIXELS = [
    *(("ffv1", x) for x in ("yuv410p", "yuv411p", "yuv422p", "yuv440p", "yuv444p", "yuva420p")),
    *(("ffv1", x) for x in ("gray", "ya8", "bgr0", "bgra")),
    *(("libx264", x) for x in ("yuvj420p", "yuv444p", "gray")),
    *(("rawvideo", x) for x in ("uyvy422", "yuyv422", "nv12", "bgr24", "rgb555le", "pal8")),
    *(("png", x) for x in ("monob", "pal8")),
]


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    monkeypatch.setenv("SVT_LOG", "1")
    monkeypatch.setattr(probe, "_LEAST_FRAMES", 2)
    monkeypatch.setattr(probe, "_LEAST_PIXELS", 1)


def written(path, codec, options, stored, times=range(26), size=(128, 96), muxer=None):
    with av.open(str(path), "w", options=muxer) as container:
        try:
            stream = container.add_stream(codec, 25, {"g": "6", **options})
            stream.width, stream.height = size
            stream.pix_fmt = stored
            container.start_encoding()
        except (ValueError, av.error.PatchWelcomeError):
            pytest.skip("the container does not take this codec")
        for index, pts in enumerate(times):
            pixels = np.ascontiguousarray(SCENE[: size[1], 2 * index :][:, : size[0]])
            if stored == "pal8":
                palette = np.random.default_rng(index // 9).integers(0, 256, (256, 4), "u1")
                frame = av.VideoFrame.from_ndarray((pixels[..., 0].copy(), palette), "pal8")
            else:
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = pts
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def check(path, converted="rgb24"):
    with av.open(str(path)) as container:
        theirs = np.stack([x.to_ndarray(format=converted) for x in container.decode(video=0)])
    np.testing.assert_array_equal(og.open(path)[0], theirs, strict=True)
    np.testing.assert_allclose(og.summarize(path, per="F").mean, theirs.mean((1, 2, 3)), 1e-12)


@pytest.mark.parametrize("container", ["mp4", "mov", "mkv", "avi"])
@pytest.mark.parametrize(("codec", "options", "stored"), CODECS, ids=str)
def test_every_codec_and_order_of_frames(tmp_path, container, codec, options, stored):
    if (codec, container) == ("rawvideo", "mov"):
        stored = "rgb24"
    check(written(tmp_path / f"a.{container}", codec, options, stored))


@pytest.mark.parametrize("size", [(128, 96), (70, 34)])
@pytest.mark.parametrize(("codec", "stored"), PIXELS)
def test_every_pixel_format_of_8_bits(tmp_path, codec, stored, size):
    check(written(tmp_path / "a.avi", codec, {}, stored, size=size))


@pytest.mark.parametrize(
    ("codec", "stored"),
    [("libx264", "yuv420p10le"), ("prores_ks", "yuv422p10le"), ("ffv1", "yuv444p12le")],
)
def test_deeper_pixel_formats(tmp_path, codec, stored):
    check(written(tmp_path / "a.mkv", codec, {}, stored), f"gbrp{stored[-4:]}")


@pytest.mark.parametrize(
    "times",
    [range(-3, 23), range(-8, 18), range(-12, 14), range(9, 35), [i * i for i in range(26)]],
    ids=["edit list", "past a key frame", "to a key frame", "delayed", "variable rate"],
)
@pytest.mark.parametrize("muxer", [None, {"movflags": "frag_keyframe+empty_moov"}], ids=str)
@pytest.mark.parametrize(("codec", "options", "stored"), REORDERED, ids=str)
def test_times_and_edit_lists(tmp_path, codec, options, stored, times, muxer):
    check(written(tmp_path / "a.mp4", codec, options, stored, times, muxer=muxer))


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("skipped", [3, 4, 5, 6, 8])
@pytest.mark.parametrize(("codec", "options", "stored"), REORDERED, ids=str)
def test_a_video_cut_without_decoding(tmp_path, codec, options, stored, skipped, container):
    whole = written(tmp_path / "whole.mkv", codec, options, stored)
    with (
        av.open(str(whole)) as source,
        av.open(str(path := tmp_path / f"a.{container}"), "w") as out,
    ):
        stream = out.add_stream_from_template(source.streams[0])
        for packet in [x for x in source.demux() if x.size][skipped:-2]:
            packet.stream = stream
            out.mux(packet)
    check(path)


@pytest.mark.parametrize("container", ["mp4", "mkv", "avi"])
@pytest.mark.parametrize(
    ("codec", "first", "second"),
    [
        ("libx264", {"x264-params": "bframes=0"}, {"x264-params": "bframes=0:cabac=0"}),
        (
            "libx265",
            {"x265-params": "log-level=none:bframes=0"},
            {"x265-params": "log-level=none:bframes=0:ctu=16"},
        ),
        ("mpeg4", {}, {"flags": "+qpel", "mpeg_quant": "1"}),
    ],
)
@pytest.mark.parametrize("parts", [1, 2])
def test_headers_that_only_one_packet_has(tmp_path, container, codec, first, second, parts):
    """Each part has its own parameter sets in its first packet. The container has other ones."""
    if (codec, container) == ("libx265", "avi"):
        pytest.skip("the container does not take this codec")
    bare = "hevc" if codec == "libx265" else "avi"
    other = written(tmp_path / f"other.{bare}", codec, second, "yuv420p")
    with av.open(str(path := tmp_path / f"a.{container}"), "w") as out, av.open(str(other)) as like:
        stream, index = out.add_stream_from_template(like.streams[0]), 0
        for options in [first, second][:parts]:
            part = written(tmp_path / f"part.{bare}", codec, options, "yuv420p")
            with av.open(str(part)) as source:
                for number, packet in enumerate(x for x in source.demux() if x.size):
                    data = bytes(packet)
                    made = av.Packet(
                        data[PICTURE[codec].search(data).start() :] if number else data
                    )
                    made.stream, made.time_base = stream, Fraction(1, 25)
                    made.pts, made.dts, made.is_keyframe = index, index, packet.is_keyframe
                    made.duration, index = 1, index + 1
                    out.mux(made)
    check(path)
