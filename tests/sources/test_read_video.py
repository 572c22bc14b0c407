"""Video. The oracle is PyAV decoding a file from end to end, or the pixels that were written."""

import pickle
import re
import struct
import sys
import tracemalloc

import av
import numpy as np
import pytest
from file_checks import LFS_POINTER, assembled, noise, same, sample_of, written

import ogive as og
from ogive.core.errors import BadFileError
from ogive.sources.video import clip, probe

SCENE = noise((12, 26, 3)).repeat(8, 0).repeat(8, 1)
PAN = np.stack([SCENE[:64, 2 * i : 2 * i + 80] for i in range(24)])
GOP = {"g": "6"}
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    monkeypatch.setenv("SVT_LOG", "1")
    monkeypatch.setattr(probe, "_LEAST_FRAMES", 4)
    monkeypatch.setattr(probe, "_LEAST_PIXELS", 1)


@pytest.fixture
def video(tmp_path):
    def video(name, codec, options=GOP, muxer=None, *, frames=PAN, given="rgb24", **more):
        frames = [
            av.VideoFrame.from_ndarray(x, format=given) if isinstance(x, np.ndarray) else x
            for x in frames
        ]
        with av.open(f"file:{tmp_path / name}", "w", options=muxer) as container:
            stream = container.add_stream(codec, 25, options=options)
            stream.width, stream.height = frames[0].width, frames[0].height
            stream.pix_fmt = more.pop("stored", "yuv420p")
            if turn := more.pop("turn", None):
                stream.set_display_rotation(*turn)
            first = -more.pop("trimmed", 0)
            for key, value in more.items():
                setattr(stream.codec_context, key, value)
            for pts, frame in enumerate(frames, first):
                frame.pts = pts
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return tmp_path / name

    return video


def played(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def remuxed(name, sources, keep=lambda index: True):
    """Join the packets of `sources`, without decoding them."""
    path, index = sources[0].with_name(name), 0
    with av.open(str(path), "w") as out:
        for source in sources:
            with av.open(str(source)) as container:
                if not out.streams:
                    out.add_stream_from_template(container.streams[0])
                for packet in filter(lambda packet: packet.size, container.demux()):
                    packet.pts = packet.dts = index * packet.duration
                    packet.stream = out.streams[0]
                    if keep(index):
                        out.mux(packet)
                    index += 1
    return path


def refused(path, reason):
    with pytest.raises(BadFileError, match=reason) as caught:
        og.summarize(path)
    assert path.name in str(caught.value)


@pytest.mark.parametrize(
    ("name", "codec", "options", "muxer", "cut"),
    [
        ("a.mp4", "libx264", GOP, None, True),
        ("fragments.mp4", "libx264", GOP, FRAGMENTS, True),
        ("refresh.mp4", "libx264", {"x264-params": "intra-refresh=1:keyint=6"}, None, False),
        ("fields.mov", "libx264", {"x264-params": "interlaced=1:keyint=6"}, None, False),
        ("a.mkv", "libx264", GOP, None, True),
        ("live.mkv", "libx264", GOP, {"live": "1"}, True),
        ("a.avi", "libx264", GOP, None, False),
        ("open.mp4", "libx265", {"x265-params": "keyint=6:log-level=none"}, None, True),
        ("av1.mp4", "libsvtav1", {"g": "2", "preset": "12"}, None, True),
        ("vp9.webm", "libvpx-vp9", GOP, None, True),
        ("vp8.webm", "libvpx", GOP, None, True),
        ("mpeg4.avi", "mpeg4", GOP, None, True),
        ("open.m4v", "mpeg4", GOP | {"bf": "2"}, None, True),
        ("mpeg2.mkv", "mpeg2video", GOP, None, False),
    ],
)
def test_whole_and_in_stretches(video, name, codec, options, muxer, cut):
    path = video(name, codec, options, muxer)
    sample, expected = pickle.loads(pickle.dumps(sample_of(path))), played(path)
    assert sample.shape == expected.shape == PAN.shape
    assert (len(list(sample.parts(1))) > 1) == cut
    same(og.open(path)[0], expected)
    same(assembled(sample, 4 * PAN[0].nbytes), expected)


def test_the_build_of_an_old_x264_reaches_every_stretch(video):
    """FFmpeg predicts lossless frames otherwise if the first packet names an old build."""
    y, x = np.mgrid[:64, :80]
    smooth = (128 + 90 * np.sin(x / 7) * np.cos(y / 23) + noise(x.shape) % 4).astype("u1")
    options = {"qp": "0", "x264-params": "cabac=0:keyint=6:8x8dct=1"}
    frames = [np.stack([smooth] * 3)] * 18
    path = video("a.mp4", "libx264", options, frames=frames, given="yuv444p", stored="yuv444p")
    today = played(path)
    written(path, re.sub(rb"x264 - core \d{3}", b"x264 - core 142", path.read_bytes()))
    assert not np.array_equal(played(path)[6:], today[6:])
    assert len(list(sample_of(path).parts(1))) == 3
    same(og.open(path)[0], played(path))


def test_parameter_sets_that_change_midway(video):
    plain = {"x264-params": "keyint=6:bframes=0:scenecut=0"}
    first = video("a.avi", "libx264", plain, frames=PAN[:6])
    second = video("b.avi", "libx264", {"x264-params": plain["x264-params"] + ":cabac=0"})
    # Only the first key frame of the second video keeps its sets. The others get filler data.
    head, *rest = re.split(rb"(?=\0\0\x01[\x67\x68])", second.read_bytes())
    filled = (b"\0\0\1\x0c" + unit[4:] for unit in rest[2:])
    written(second, b"".join([head, *rest[:2], *filled]))
    path = remuxed("both.avi", [first, second])
    same(og.open(path)[0], played(path))


def test_a_palette_that_changes(video):
    frames = [(PAN[i, ..., 0].copy(), noise((256, 4), seed=i // 9)) for i in range(24)]
    frames = [av.VideoFrame.from_ndarray(frame, "pal8") for frame in frames]
    path = video("a.avi", "rawvideo", frames=frames, stored="pal8")
    same(og.open(path)[0], played(path))


def test_hevc_that_starts_between_key_frames(video):
    source = video("a.mkv", "libx265", {"x265-params": "keyint=6:bframes=0:log-level=none"})
    same(og.open(remuxed("late.mkv", [source], lambda index: index >= 2))[0], played(source)[6:])


def test_what_cannot_be_read_is_not_called_damage(video, tmp_path):
    for name, codec, what in ("a.ts", "libx264", "MPEG-TS"), ("a.flv", "flv", "FLV"):
        refused(video(name, codec).rename(tmp_path / "a.mp4"), f"valid, but .*{what}")
    keys = {"encryption_scheme": "cenc-aes-ctr", "encryption_key": "0" * 32}
    refused(video("b.mp4", "libx264", GOP, keys | {"encryption_kid": "1" * 32}), "valid.*encrypted")
    path = video("a.avi", "mpeg4")
    refused(written(path, path.read_bytes().replace(b"FMP4", b"QQQQ")), "valid, but .*codec")


def test_statistics(video, tmp_path):
    paths = [video("a.mp4", "libx264"), video("b.mkv", "libx264", frames=PAN[:5, :32, :34])]
    videos = og.open(tmp_path, unit=True)
    assert videos.layout == "FHWC"
    pixels = np.concatenate([played(path).reshape(-1, 3) for path in paths]) / 255
    stats = og.summarize(videos, per="C", quantiles=[0.01, 0.5])
    np.testing.assert_allclose(stats.quantiles, np.quantile(pixels, [0.01, 0.5], 0), rtol=1e-12)
    np.testing.assert_allclose(stats.std, pixels.std(0), rtol=1e-10)
    for memory in "1GiB", "1MiB":
        frames = og.summarize(paths[0], per="F", memory=memory)
        np.testing.assert_allclose(frames.mean, played(paths[0]).mean((1, 2, 3)), rtol=1e-12)
    black = og.summarize(og.open(paths[0], nodata=0))
    assert black.masked == (played(paths[0]) == 0).sum() > 0


def test_frames_are_counted_whatever_the_header_says(video):
    trimmed = video("trimmed.mp4", "libx264", trimmed=8)
    same(og.open(trimmed)[0], played(trimmed))
    assert sample_of(trimmed).shape[0] == 16
    source = video("a.mkv", "libx264", GOP | {"bf": "0", "sc_threshold": "0"})
    late = remuxed("late.mkv", [source], lambda index: index >= 2)
    same(og.open(late)[0], played(source)[6:])
    path = video("a.avi", "mpeg4")
    data = bytearray(path.read_bytes())
    for name, offset in (b"avih", 24), (b"strh", 40):
        struct.pack_into("<I", data, data.index(name) + offset, 1000)
    assert len(og.open(written(path, data))[0]) == 24


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"),
    [(1, 0.2126, 0.0722), (2, 0.299, 0.114), (3, 0.299, 0.114), (9, 0.2627, 0.0593)],
)
def test_the_matrix_and_the_range(video, matrix, red, blue, full):
    frame = av.VideoFrame.from_ndarray(np.tile(np.uint8([120, 90, 170]), (16, 16, 1)).T, "yuv444p")
    tags = {"colorspace": matrix, "color_range": 1 + full}
    frame.colorspace, frame.color_range = tags.values()
    path = video("a.mp4", "libx264", {"qp": "0"}, frames=[frame], stored="yuv444p", **tags)
    y, u, v = (120, -38, 42) if full else np.divide([104, -38, 42], [219, 224, 224]) * 255
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    expected = r, (y - red * r - blue * b) / (1 - red - blue), b
    np.testing.assert_allclose(og.open(path)[0][0, 8, 8], expected, atol=0.51)


def test_an_old_pyav_is_not_trusted_with_other_matrices(video, monkeypatch):
    monkeypatch.setattr("ogive.sources.video.pixels._RECENT", False)
    frame = av.VideoFrame.from_ndarray(np.zeros((3, 16, 16), "u1"), "yuv444p")
    frame.colorspace = 1
    path = video("a.mp4", "libx264", frames=[frame], stored="yuv444p", colorspace=1)
    with pytest.raises(ImportError, match=r"a\.mp4 needs PyAV 17"):
        og.summarize(path)


def test_colours(video):
    rgba = noise((2, 6, 10, 4))
    path = video("a.mkv", "ffv1", frames=rgba, given="rgba", stored="bgra")
    same(og.open(path)[0], rgba[..., :3])
    same(og.open(path, color="unchanged")[0], rgba)
    luma = rgba[..., :3] @ [0.299, 0.587, 0.114]
    np.testing.assert_allclose(og.open(path, color="gray")[0][..., 0], luma, atol=0.51)


@pytest.mark.parametrize(("bits", "stored"), [(10, "gbrp10le"), (12, "gray12le"), (16, "gray16le")])
def test_depth_is_kept(video, bits, stored):
    values = noise((3, 6, 10, 3 if "gbr" in stored else 1), "u2") >> 16 - bits
    path = video("deep.mkv", "ffv1", frames=values.squeeze(), given=stored, stored=stored)
    same(og.open(path, color="unchanged")[0], values)
    same(assembled(sample_of(path), 1000), np.broadcast_to(values, (3, 6, 10, 3)))
    assert og.summarize(og.open(path, unit=True)).max == values.max() / (2**bits - 1)
    with pytest.raises(og.OgiveError, match=f"deep.mkv is {bits}-bit but a.mp4 is 8-bit.*unit"):
        og.summarize([path, video("a.mp4", "libx264")])


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_rotation(video, quarters, mirrored):
    frames, turn = PAN[:2, :16, :24], (90 * quarters, mirrored)
    path = video("a.mov", "png", frames=frames, stored="rgb24", turn=turn)
    upright = np.rot90(frames, quarters, (1, 2))
    same(og.open(path)[0], upright[:, :, ::-1] if mirrored else upright)


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mp4", "libx264", None),
        ("index-first.mp4", "libx264", {"movflags": "faststart"}),
        ("fragments.mp4", "libx264", FRAGMENTS),
        ("a.mkv", "libx264", None),
        ("live.webm", "libvpx", {"live": "1"}),
        ("a.avi", "mpeg4", None),
    ],
)
def test_a_file_that_ends_early_is_refused(video, name, codec, muxer):
    path = video(name, codec, GOP, muxer)
    data = path.read_bytes()
    with av.open(str(path)) as container:
        middle = [packet.pos + packet.size // 2 for packet in container.demux() if packet.size][14]
    refused(written(path, data[:middle]), "truncated")
    refused(written(path, data[:middle].ljust(len(data), b"\0")), "truncated|damaged")
    if muxer is None:
        assert len(og.open(written(path, data + b"\0appended by a phone"))[0]) == 24


def test_a_cut_between_frames_is_refused(video):
    path = video("a.mp4", "libx264", GOP, {"movflags": "faststart"})
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][12]
    data = bytearray(path.read_bytes()[:start])
    refused(written(path, data), "truncated")
    struct.pack_into(">I", data, data.index(b"mdat") - 4, 0)  # "To the end of the file".
    refused(written(path, data), "truncated")


def test_a_damaged_video_is_skipped_whole(video, tmp_path):
    good, bad = video("a.mp4", "libx264"), video("b.mp4", "libx264")
    with av.open(str(bad)) as container:
        packet = [packet for packet in container.demux() if packet.is_keyframe][-1]
    data = bytearray(bad.read_bytes())
    data[packet.pos + packet.size // 2 : packet.pos + packet.size] = bytes(-(-packet.size // 2))
    refused(written(bad, data), "damaged")
    stats = og.summarize(og.open(tmp_path, on_error="skip"))
    assert (stats.skipped, stats.count) == ((str(bad),), played(good).size)


def test_what_is_not_a_video(video, tmp_path):
    video("real.mp4", "libx264")
    path = tmp_path / "a.mp4"
    refused(written(path), "empty")
    refused(written(path, LFS_POINTER), "Git LFS")
    refused(written(path, b"ffconcat version 1.0\nfile real.mp4\n"), "not an MP4")
    refused(
        written(path, b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nreal.mp4\n"), "not an MP4"
    )
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", 16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 2048), "f4"), "fltp", "mono")
        frame.sample_rate = 16000
        container.mux(stream.encode(frame) + stream.encode())
    refused(path, "no video")


def test_a_name_is_no_address_and_no_format(video, tmp_path, monkeypatch):
    video("a.mkv", "libx264").rename(tmp_path / "concat:%d é.mp4")
    monkeypatch.chdir(tmp_path)
    assert og.open("concat:%d é.mp4")[0].shape == PAN.shape


def test_a_change_of_size_is_refused(video):
    parts = [video("a.webm", "libvpx"), video("b.webm", "libvpx", frames=PAN[:, :32, :48])]
    refused(remuxed("both.webm", parts), "change from 80 x 64 to 48 x 32")


def test_only_indexing_holds_a_whole_video(video, monkeypatch):
    frames = np.tile(PAN, (10, 1, 1, 1))
    path = video("a.avi", "mpeg4", {"g": "240"}, frames=frames)
    monkeypatch.setattr(clip, "MAX_BYTES", 1 << 20)
    with pytest.raises(BadFileError, match="240 frames"):
        og.open(path)[0]
    assert og.summarize(path, per="C", memory="1MiB").count[0] == frames.size // 3
    tracemalloc.start()
    og.summarize(path, per="C", memory="1MiB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20 < frames.nbytes


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, clip.__name__)
    monkeypatch.setitem(sys.modules, "av.video.reformatter", None)
    with pytest.raises(ImportError, match=r"\[video\]"):
        og.open(written(tmp_path / "a.mp4"), on_error="skip")
