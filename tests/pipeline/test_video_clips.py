"""The video readers, decoder and input. The oracle is PyAV decoding a file from end to end."""

import gc
import zipfile

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from video_files import ACCURATE, played, write_video

import ogive as og
from ogive import fn
from ogive.compat import dali
from ogive.core.errors import ArgumentError, ArgumentTypeError, BadFileError, DataError
from ogive.sources.video import channels, cursors

EXPERIMENTAL = fn.experimental.readers.video
UNEVEN = np.cumsum(np.random.default_rng(0).integers(1, 5, 26))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("videos") / "a b.mp4", 20, "libx264")


def pipeline_of(reader=fn.readers.video, size=3, threads=2, on_error="raise", **arguments):
    def graph():
        outputs = reader(**arguments)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    return og.pipeline_def(graph, batch_size=size, threads=threads, on_error=on_error)()


def epoch(pipeline):
    return [row for batch in pipeline for row in zip(*batch, strict=True)]


def numbers(**arguments):
    rows = epoch(pipeline_of(enable_frame_num="sequence", **arguments))
    return [row[-1].tolist() for row in rows]


@pytest.mark.parametrize(
    ("name", "codec", "options", "times"),
    [
        ("a.mp4", "libx264", {"bf": "3"}, None),
        ("uneven.mkv", "libx264", {}, UNEVEN),
        ("trimmed.mp4", "libx264", {}, range(-8, 18)),
        ("open.mp4", "libx264", {"x264-params": "open-gop=1:b-adapt=0"}, None),
        ("a.avi", "libx264", {}, None),
        ("hevc.mp4", "libx265", {"x265-params": "keyint=6:log-level=none"}, None),
        ("open.m4v", "mpeg4", {"bf": "2"}, None),
        ("a.webm", "libvpx", {}, UNEVEN),
        ("mpeg2.mkv", "mpeg2video", {"bf": "2"}, None),
        ("mjpeg.avi", "mjpeg", {}, None),
        ("mjpeg.mkv", "mjpeg", {}, None),
    ],
)
@pytest.mark.parametrize("shuffle", [False, True])
def test_clips_have_the_frames_of_a_full_decode(tmp_path, name, codec, options, times, shuffle):
    path = write_video(tmp_path / name, 26, codec, options, (64, 80), times)
    frames = played(path)
    seconds = np.array([t for t in (range(26) if times is None else times) if t >= 0]) / 10
    given = {"enable_frame_num": "sequence", "enable_timestamps": True, "random_shuffle": shuffle}
    pipeline = pipeline_of(filenames=path, sequence_length=3, stride=2, step=1, **given)
    for _ in range(2):
        rows = epoch(pipeline)
        assert sorted(row[1][0] for row in rows) == list(range(len(frames) - 4))
        for clip, chosen, stamps in rows:
            assert_array_equal(chosen, chosen[0] + np.array([0, 2, 4]))
            assert_array_equal(clip, frames[chosen])
            assert_allclose(stamps, seconds[chosen] - seconds[0], atol=1e-6)


@pytest.mark.parametrize("size", [(16, 16), (18, 18), (34, 110), (8, 14), (9, 33)])
@pytest.mark.parametrize("tag", [1, 2, 5, 6, 9])
@pytest.mark.parametrize("color_range", [1, 2])
def test_colours_are_those_of_libswscale(size, tag, color_range):
    frame, rng = av.VideoFrame(*size[::-1], "yuv420p"), np.random.default_rng(tag)
    frame.colorspace, frame.color_range = tag, color_range
    for plane in frame.planes:  # libswscale overflows for the brightest and bluest values.
        plane.update(rng.integers(0, 236, plane.buffer_size, np.uint8))
    channels.FrameWriter().write(frame, False, out := np.empty((*size, 3), np.uint8))
    wanted = frame.to_ndarray(format="rgb24", interpolation=ACCURATE).astype(int)
    # For BT.709 in the full range, libswscale rounds one weight the other way.
    assert_allclose(out, wanted, atol=int((tag, color_range) == (1, 2)))


@pytest.mark.parametrize(
    ("location", "on_left"), [("left", [True]), ("center", [False]), ("topleft", [])]
)
def test_chroma_lies_where_the_file_says(tmp_path, location, on_left):
    path = write_video(tmp_path / "a.mp4", 2, "libx264", {"chroma_sample_location": location})
    with av.open(str(path)) as container:
        assert channels._chroma_positions(next(container.decode(video=0))) == on_left
    assert_array_equal(fn.decoders.video(path.read_bytes()), played(path))


def test_padding(path):
    given = {"sequence_length": 4, "stride": 2, "step": 6, "pad_sequences": True}
    rows = epoch(
        pipeline_of(filenames=path, enable_frame_num="sequence", enable_timestamps=True, **given)
    )
    assert [row[1].tolist() for row in rows[2:]] == [[12, 14, 16, 18], [18, -1, -1, -1]]
    assert_allclose(rows[3][2], [1.8, -1, -1, -1])
    assert_array_equal(rows[3][0], np.pad(played(path)[18:19], [(0, 3), (0, 0), (0, 0), (0, 0)]))


def test_pixel_forms(path):
    def first(**arguments):
        return epoch(pipeline_of(filenames=path, sequence_length=20, **arguments))[0][0]

    assert_array_equal(first(dtype="float32"), played(path).astype(np.float32), strict=True)
    assert_array_equal(first(dtype="float32", normalized=True), played(path) / np.float32(255))
    assert_array_equal(first(image_type="ycbcr"), np.moveaxis(played(path, "yuv444p"), 1, 3))


@pytest.mark.parametrize(
    ("columns", "arguments", "frames"),
    [
        ("", {}, range(20)),
        ("0.3 0.7", {}, range(3, 7)),
        ("0.25 0.65", {}, range(3, 6)),
        ("0.25 0.65", {"file_list_include_preceding_frame": True}, range(2, 7)),
        ("1.5", {}, range(15, 20)),
        ("-0.5 -0.2", {}, range(15, 18)),
        ("1.7 99", {}, range(17, 20)),
        ("2.5 -14", {"file_list_frame_num": True}, range(3, 6)),
        ("0.25 0.65", {"reader": EXPERIMENTAL, "file_list_rounding": "all_up"}, range(3, 7)),
    ],
)
def test_file_list(tmp_path, path, columns, arguments, frames):
    (listing := tmp_path / "list.txt").write_text(f"{path} 7 {columns}\n\n{path} 8 1 1\n")
    assert numbers(file_list=listing, sequence_length=1, **arguments) == [[i] for i in frames]


def test_a_state_resumes_the_same_clips_and_no_others(tmp_path, path):
    def shuffled(start, end):
        (listing := tmp_path / "list.txt").write_text(f"{path} 0 {start} {end}")
        clips = {"sequence_length": 2, "step": 1, "enable_frame_num": True, "random_shuffle": True}
        return pipeline_of(file_list=listing, file_list_frame_num=True, **clips)

    first, resumed = shuffled(0, 10), shuffled(0, 10)
    first.run()
    resumed.load_state_dict(state := first.state_dict())
    for _ in range(2):
        for found, wanted in zip(resumed.run(), first.run(), strict=True):
            assert_array_equal(found.numpy(), wanted.numpy())
    with pytest.raises(ArgumentError, match="starts and ends"):
        shuffled(5, 15).load_state_dict(state)


@pytest.mark.parametrize("name", ["file_root", "file_list", "enable_frame_num"])
def test_an_array_in_place_of_one_value(path, name):
    with pytest.raises(ArgumentTypeError, match=name):
        pipeline_of(filenames=[path], sequence_length=2, **{name: np.ones(2)})


def test_uniform_sample(path):
    given = {"reader": EXPERIMENTAL, "filenames": [path], "uniform_sample": True}
    assert numbers(sequence_length=3, **given) == [[0, 10, 19]]


def test_classes_in_a_folder_an_archive_and_at_a_url(tmp_path):
    paths = [write_video(tmp_path / "set" / f"{c}/v.webm", 4, seed=ord(c)) for c in "ab"]
    with zipfile.ZipFile(tmp_path / "set.zip", "w") as archive:
        for each in paths:
            archive.write(each, each.relative_to(tmp_path / "set"))
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.put(str(tmp_path / "set"), f"/{tmp_path.name}", recursive=True)
    for root in tmp_path / "set", tmp_path / "set.zip", f"memory://{tmp_path.name}":
        clips, labels = zip(*epoch(pipeline_of(file_root=root, sequence_length=4)), strict=True)
        assert_array_equal(clips, [played(each) for each in paths])
        assert_array_equal(labels, [[0], [1]])
    memory.rm(f"/{tmp_path.name}", recursive=True)


@pytest.mark.parametrize("step", [1, 4])
def test_clips_in_order_decode_each_frame_once(tmp_path, monkeypatch, step):
    path = write_video(tmp_path / "a.mp4", 60, "libx264", {"g": "250", "sc_threshold": "0"})
    seen, frames_of = [], cursors.frames_of
    monkeypatch.setattr(
        cursors, "frames_of", lambda *given: (seen.append(x.pts) or x for x in frames_of(*given))
    )
    given = {"filenames": path, "sequence_length": 4, "step": step}
    epoch(og.pipeline_def(lambda: (fn.readers.video(**given),), batch_size=3, prefetch=0)())
    assert len(seen) == len(set(seen)) == 60


def test_few_files_stay_open(tmp_path, path):
    def count():
        return sum(isinstance(x, cursors.Cursor) for x in gc.get_objects())

    for i in range(20):
        (tmp_path / f"{i}.mp4").write_bytes(path.read_bytes())
    before, pipeline = count(), pipeline_of(file_root=tmp_path, sequence_length=11)
    assert len(epoch(pipeline)) == 20
    assert count() - before <= 8


def test_a_truncated_file_is_named_and_can_be_skipped(tmp_path, path):
    (cut := tmp_path / "cut.mp4").write_bytes(path.read_bytes()[:-200])
    given = {"filenames": [cut, path], "sequence_length": 10}
    with pytest.raises(BadFileError, match=r"cut\.mp4.*truncated"):
        epoch(pipeline_of(**given))
    assert numbers(on_error="skip", **given) == [list(range(10)), list(range(10, 20))]


def test_damage_spoils_only_the_clips_that_need_it(tmp_path):
    path = write_video(tmp_path / "a.avi", 12, "mjpeg")
    with av.open(str(path)) as container:
        packet = bytes(list(container.demux())[5])
    path.write_bytes(path.read_bytes().replace(packet, b"\1" * len(packet)))
    with pytest.raises(BadFileError, match=r"a\.avi, clip at frame 4"):
        epoch(pipeline_of(filenames=path, sequence_length=4))
    assert [x[0] for x in numbers(filenames=path, sequence_length=4, on_error="skip")] == [0, 8]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"sequence_length": 0}, "sequence_length"),
        ({"sequence_length": 21}, "no video is long enough"),
        ({"sequence_length": 2**30, "pad_sequences": True}, "past the limit"),
        ({"stride": 0}, "stride"),
        ({"labels": [1, 2]}, "labels must be 1"),
        ({"file_root": "."}, "not both"),
        ({"normalized": True}, "float32"),
        ({"reader": EXPERIMENTAL, "fill_value": [1, 2]}, "fill_value"),
    ],
)
def test_bad_arguments(path, arguments, words):
    with pytest.raises(ArgumentError, match=words):
        epoch(pipeline_of(**{"filenames": path, "sequence_length": 2} | arguments))


@pytest.mark.parametrize("mode", ["constant", "edge", "symmetric", "reflect"])
def test_the_decoder_pads_as_numpy_does(path, mode):
    longer = np.pad(played(path), [(0, 60), (0, 0), (0, 0), (0, 0)], mode)
    for given, chosen in [
        ({}, slice(20)),
        ({"start_frame": 7, "stride": 3, "sequence_length": 22}, slice(7, 73, 3)),
        ({"start_frame": 15, "end_frame": 25}, slice(15, 25)),
        ({"frames": [19, 3, 44, 3]}, [19, 3, 44, 3]),
        ({"sequence_length": 0}, slice(0)),
    ]:
        clip = fn.decoders.video(path.read_bytes(), pad_mode=mode, **given)
        assert_array_equal(clip, longer[chosen])


def test_the_decoder_takes_frames_for_each_sample(path):
    files, frames = og.Batch([np.fromfile(path, np.uint8)] * 2), played(path)
    starts = og.Batch(np.array([2, 17]))
    clips = fn.decoders.video(files, start_frame=starts, sequence_length=5, pad_mode="none")
    assert clips.layout == "FHWC"
    assert_array_equal(np.concatenate(list(clips)), frames[[2, 3, 4, 5, 6, 17, 18, 19]])
    listed = og.Batch([np.array([20]), np.array([9, 0])])
    clips = fn.decoders.video(files, frames=listed, fill_value=[1, 2, 3])
    assert (clips[0] == [1, 2, 3]).all()
    assert_array_equal(clips[1], frames[[9, 0]])


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"start_frame": 20}, BadFileError, "no frame 20"),
        ({"frames": [20], "pad_mode": "none"}, BadFileError, "no frame 20"),
        ({"frames": [-1]}, ArgumentError, "frames must be whole"),
        ({"start_frame": 3, "end_frame": 3}, ArgumentError, "past start_frame"),
        ({"frames": [1], "stride": 2}, ArgumentError, "not both"),
        ({"sequence_length": 2**31 - 1}, ArgumentError, "past the limit"),
    ],
)
def test_the_decoder_refuses(path, arguments, error, words):
    with pytest.raises(error, match=words):
        fn.decoders.video(path.read_bytes(), **arguments)


@pytest.mark.parametrize(("policy", "padding"), [("partial", 0), ("pad", 4)])
def test_fed_videos(path, policy, padding):
    given = {"name": "v", "sequence_length": 6, "last_sequence_policy": policy}
    pipeline = pipeline_of(fn.experimental.inputs.video, **given)
    for _ in range(2):
        pipeline.feed_input("v", [path.read_bytes()])
    batches = [pipeline.run()[0] for _ in range(4)]
    assert list(map(len, batches)) == [3, 1, 3, 1]
    whole = np.pad(played(path), [(0, padding), (0, 0), (0, 0), (0, 0)])
    assert_array_equal(np.concatenate([x for batch in batches for x in batch]), [*whole, *whole])
    with pytest.raises(ArgumentError, match="feed_input"):
        pipeline.run()
    with pytest.raises(DataError, match="one video"):
        pipeline.feed_input("v", [path.read_bytes()] * 2)


def test_a_dali_program_that_asks_for_a_gpu(path):
    @dali.pipeline_def(batch_size=2, num_threads=2, device_id=0)
    def graph():
        given = {"filenames": [str(path)], "labels": [], "sequence_length": 5, "initial_fill": 16}
        types = {"image_type": dali.types.RGB, "dtype": dali.types.FLOAT}
        return tuple(dali.fn.readers.video(device="gpu", enable_frame_num=True, **given, **types))

    clips, labels, firsts = (x.as_cpu().as_array() for x in graph().run())
    assert_array_equal(clips, played(path)[:10].reshape(2, 5, 32, 48, 3))
    assert (labels.tolist(), firsts.tolist()) == ([[0], [0]], [[0], [5]])


def test_a_dali_reader_that_resizes(path):
    @dali.pipeline_def(batch_size=2, num_threads=2, device_id=None)
    def graph():
        given = {"filenames": [str(path)], "labels": [4], "sequence_length": 5}
        return tuple(dali.fn.readers.video_resize(resize_x=20, resize_y=10, **given))

    clips, labels = (x.as_array() for x in graph().run())
    wanted = fn.resize(og.Batch(played(path)[None, :10], "FHWC"), size=[10, 20])[0]
    assert_array_equal(clips, wanted.reshape(2, 5, 10, 20, 3))
    assert labels.tolist() == [[4], [4]]
