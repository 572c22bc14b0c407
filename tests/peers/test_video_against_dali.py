"""The video operators that DALI runs on a CPU give the same bits here, in random calls."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from nvidia import dali
from video_files import write_video

from ogive.compat import dali as ours

PAD_MODES = ["none", "constant", "edge", "repeat", "symmetric", "reflect_101"]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    root = tmp_path_factory.mktemp("videos")
    kinds = {"a.mp4": "libvpx-vp9", "b.webm": "libvpx", "c.avi": "mjpeg"}
    return [
        str(write_video(root / name, 17 + 4 * i, codec, size=(32, 48 + 16 * i), seed=i))
        for i, (name, codec) in enumerate(kinds.items())
    ]


def compare(graph, batches, fed=()):
    results = []
    for library in ours, dali:
        pipeline = library.Pipeline(3, 2, None, prefetch_queue_depth=1)
        with pipeline:
            outputs = graph(library.fn)
            pipeline.set_outputs(*(outputs if isinstance(outputs, list) else [outputs]))
        pipeline.build()
        for path in fed:
            pipeline.feed_input("v", [np.fromfile(path, np.uint8)])
        runs = [
            (x.layout(), np.array(x[i]))
            for _ in range(batches)
            for x in pipeline.run()
            for i in range(len(x))
        ]
        results.append((list(pipeline.reader_meta().values()), runs))
    assert results[0][0] == results[1][0]
    for (layout, mine), (wanted, theirs) in zip(results[0][1], results[1][1], strict=True):
        assert (layout, mine.dtype, mine.shape) == (wanted, theirs.dtype, theirs.shape)
        (assert_allclose if mine.dtype.kind == "f" else assert_array_equal)(mine, theirs)


@pytest.mark.parametrize("seed", range(40))
def test_reader(tmp_path, paths, seed):
    rng = np.random.default_rng(seed)
    given = {
        "sequence_length": int(rng.integers(1, 5)),
        "stride": int(rng.integers(1, 3)),
        "step": int(rng.integers(-1, 7)),
        "pad_mode": str(rng.choice(PAD_MODES)),
        "fill_value": [9, 99, 199],
        "uniform_sample": seed % 7 == 0,
        "enable_frame_num": [False, True, "sequence"][seed % 3],
        "enable_timestamps": seed % 4 > 0,
    }
    if seed % 2:
        unit, scale = ("frames", 1) if seed % 4 == 1 else ("timestamps", 0.1)
        # DALI cuts a time down to the container's ticks, which in an AVI are whole frames.
        paths = paths if unit == "frames" else paths[:2]
        ends = [(rng.uniform(0, 3) * scale, rng.uniform(12, 15) * scale) for _ in paths]
        lines = [f"{paths[i]} {5 - i} {start} {end}\n" for i, (start, end) in enumerate(ends)]
        (tmp_path / "list.txt").write_text("".join(lines))
        given |= {"file_list": str(tmp_path / "list.txt"), "file_list_format": unit}
        rounding = rng.choice(["start_down_end_up", "start_up_end_down", "all_up", "all_down"])
        given["file_list_rounding"] = str(rounding)
    else:
        given |= {"filenames": paths, "labels": [4, 2, 7] if seed % 4 else None}
    compare(lambda fn: fn.experimental.readers.video(name="Reader", **given), 12)


def test_the_reader_leaves_out_what_is_no_video(tmp_path, paths):
    (tmp_path / "x.mp4").write_bytes(b"not a video")
    given = {"filenames": [str(tmp_path / "x.mp4"), paths[0]], "sequence_length": 4}
    compare(lambda fn: fn.experimental.readers.video(name="Reader", **given), 3)


@pytest.mark.parametrize("mode", PAD_MODES)
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"stride": 4},
        {"start_frame": 9, "end_frame": 23, "stride": 2},
        {"start_frame": 13, "sequence_length": 30, "stride": 3},
        {"frames": [16, 2, 2, 9]},
    ],
)
def test_decoder(paths, mode, given):
    def graph(fn):
        files, _ = fn.readers.file(files=paths, name="Reader")
        return fn.decoders.video(files, pad_mode=mode, fill_value=77, **given)

    compare(graph, 1)


@pytest.mark.parametrize("policy", ["partial", "pad"])
def test_input(paths, policy):
    given = {"name": "v", "sequence_length": 4, "last_sequence_policy": policy}
    compare(lambda fn: fn.experimental.inputs.video(**given), 4, paths[:2])
