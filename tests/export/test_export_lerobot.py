import io
import json
import os
import sys
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from robot_datasets import column, expected, shard, write_dataset, write_example

from ogive.export.lerobot import columns, numbers

ROOT = "[bold]arm"
STATS = Path(ROOT, "meta/stats.json")
EXPORT = "export", "lerobot", ROOT
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 16, 32, 3), np.uint8) // np.uint8([1, 2, 4])


def assert_stored(name, wanted):
    stored = json.loads(STATS.read_text())[name]
    assert list(stored) == list(wanted)
    for key, values in wanted.items():
        assert np.shape(stored[key]) == values.shape
        assert_allclose(stored[key], values, rtol=2e-7 if key[0] == "q" else 1e-11)


def edit_info(**changes):
    path = Path(ROOT, "meta/info.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def put_column(number, name, values):
    table = pq.ParquetFile(shard(ROOT, number)).read()
    table = table.drop_columns([name] if name in table.column_names else [])
    table = table if values is None else table.append_column(name, values)
    pq.write_table(table, shard(ROOT, number))


def refused(ogive, *flags):
    before = {x: x.read_bytes() for x in STATS.parent.glob("*.json*")}
    status, out, err = ogive(*EXPORT, *flags)
    assert (status, out) == (1, "")
    assert "unexpected" not in err
    assert {x: x.read_bytes() for x in STATS.parent.glob("*.json*")} == before
    return err


@pytest.mark.parametrize("held", [1 << 30, 3000, 0])
def test_every_numeric_feature_is_exact_however_little_is_held(ogive, monkeypatch, held):
    monkeypatch.setattr(numbers, "HELD_BYTES", held)
    monkeypatch.setattr(columns, "BATCH_BYTES", 500)
    random = np.random.default_rng(0)
    arrays = {
        "observation": random.normal(1e4, 1, (300, 6)).astype(np.float32),
        "observation.points": random.normal(0, 1, (300, 4, 3)),
        "reward": random.normal(0, 1, (300, 1)).astype(np.float32),
        "next.done": random.random(300) < 0.2,
        "index": np.arange(300),
    }
    text = {"task": {"dtype": "string", "shape": [1]}}
    write_dataset(ROOT, arrays, [10] * 9 + [0, 1, 209], text)
    assert ogive(*EXPORT)[::2] == (0, "")
    assert list(json.loads(STATS.read_text())) == list(arrays)
    assert "true" not in STATS.read_text()
    for name, values in arrays.items():
        assert_stored(name, expected(values))


def test_quantiles_are_of_all_frames_and_old_is_shown_beside_new(ogive):
    write_example(ROOT)
    status, out, _ = ogive(*EXPORT)
    assert status == 0
    assert json.loads(STATS.read_text())["action"]["q99"] == [50, 1]
    assert "q99 1 of 2 elbow 14 50" in " ".join(out.split())
    assert f"wrote {STATS}; the old file is {STATS}.bak" in out


def test_other_keys_are_kept_and_no_backup_is_lost(ogive):
    write_example(ROOT)
    content = json.loads(STATS.read_text())
    content["action"] |= {"q05": [1, 2], "mean": "?", "std": [1], "min": [np.nan, 0]}
    content |= {"observation.images.top": {"mean": [[[0.5]]] * 3}, "größe": None}
    STATS.write_bytes(first := json.dumps(content, ensure_ascii=False).encode() + b"\r\n")
    out = ogive(*EXPORT).out
    assert all(text in out for text in ("not numbers", "shape (1,)", "nan"))
    now = json.loads(STATS.read_bytes())
    assert now["action"]["q05"] == [1, 2]
    assert now | {"action": 0, "index": 0} == content | {"action": 0, "index": 0}
    assert "is up to date" in ogive(*EXPORT).out
    for _ in range(2):
        STATS.write_text("{}")
        assert ogive(*EXPORT).status == 0
    backups = {x.name: x.read_bytes() for x in STATS.parent.glob("stats.json.*")}
    assert backups == {"stats.json.bak": first, "stats.json.bak2": b"{}"}


def test_check_only_compares(ogive):
    write_example(ROOT)
    before = STATS.read_bytes()
    status, out, err = ogive(*EXPORT, "--check")
    assert (status, "q99" in out, "in 1 feature" in err) == (1, True, True)
    assert (STATS.read_bytes(), list(STATS.parent.glob("*.bak"))) == (before, [])
    ogive(*EXPORT)
    content = json.loads(STATS.read_text())
    for factor, status in (1 + 1e-7, 0), (1 + 1e-5, 1):
        content["index"]["mean"] = [499.5 * factor]
        STATS.write_text(json.dumps(content))
        assert ogive(*EXPORT, "--check").status == status


@pytest.mark.parametrize("writes", [0, 1])
def test_an_interrupt_leaves_the_old_file_whole(ogive, monkeypatch, writes):
    def fsync(_, allowed=iter(range(writes))):  # noqa: B008
        if next(allowed, None) is None:
            raise KeyboardInterrupt

    write_example(ROOT)
    before = STATS.read_bytes()
    monkeypatch.setattr(os, "fsync", fsync)
    assert ogive(*EXPORT).status == 130
    assert STATS.read_bytes() == before
    assert not list(STATS.parent.glob(".*"))


def test_variable_lists_and_other_dtypes_are_read_as_declared(ogive):
    values = np.random.default_rng(0).normal(0, 1, (20, 2))
    write_dataset(ROOT, {"action": values.astype(np.float32)}, [10, 10])
    put_column(1, "action", pa.array(values[10:].tolist()))
    assert ogive(*EXPORT).status == 0
    assert_stored("action", expected(values.astype(np.float32)))


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("action", None, "has no column action"),
        ("action", column(np.zeros((100, 3), "f")), "shape [3], but meta/info.json says [2]"),
        ("action", column(np.zeros(100, "f")), "shape [1], but"),
        ("action", [[1.0, 2]] * 98 + [[1.0], [1.0, 2, 3]], "says 2, in row 98"),
        ("action", [[1.0, 2]] * 99 + [None], "action has a null in row 99"),
        ("action", [[1.0, 2]] * 99 + [[1.0, None]], "action has a null in row 99"),
        ("action", [[1.0, 2]] * 99 + [[1.0, np.nan]], "action has nan in row 99"),
        ("action", [[-np.inf, 2]] * 100, "action has -inf in row 0"),
        ("action", [["1", "2"]] * 100, "holds string values"),
        ("index", [0.5] * 100, "but meta/info.json says int64"),
    ],
)
def test_a_column_that_disagrees_is_named(ogive, monkeypatch, name, values, cause):
    monkeypatch.setattr(columns, "BATCH_BYTES", 500)
    write_example(ROOT)
    put_column(1, name, values and pa.array(values))
    err = refused(ogive)
    assert f"cannot read {shard(ROOT, 1)}: " in err
    assert cause in err


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "file-001.parquet is missing"),
        (lambda x: os.truncate(x, 200), "file-001.parquet: it is truncated"),
        (lambda x: os.truncate(x, 0), "file-001.parquet: it is empty"),
        (lambda x: x.write_text("version https://git-lfs.github.com"), "git lfs pull"),
        (lambda x: x.write_bytes(b"PAR1" + bytes(90) + x.read_bytes()[94:]), "it is damaged"),
        (lambda x: pq.write_table(pq.ParquetFile(x).read()[:7], x), "has 7 where its episodes"),
        (lambda x: x.with_stem("copy").write_bytes(x.read_bytes()), "no episode uses"),
        (lambda _: STATS.write_text('{"action": {'), "move it away"),
        (lambda _: edit_info(codebase_version="v2.1"), "convert_dataset_v21_to_v30"),
        (lambda _: edit_info(codebase_version="v4.0"), "'v4.0', not 'v3.0'"),
        (lambda _: edit_info(storage_format="lance"), "'lance'"),
        (lambda _: edit_info(total_frames=0), "counts no frames"),
        (lambda _: edit_info(total_frames="9"), "total_frames cannot be '9'"),
        (lambda _: edit_info(features={"a": {"dtype": "int64"}}), "shape of a cannot be None"),
        (lambda _: Path(ROOT, "meta/info.json").unlink(), "is not a LeRobot dataset"),
    ],
)
def test_a_damaged_dataset_is_refused(ogive, damage, cause):
    write_example(ROOT)
    damage(shard(ROOT, 1))
    assert cause in refused(ogive)


@pytest.mark.parametrize(
    ("changes", "noted"),
    [
        ({"storage_format": "lerobot"}, False),
        ({"storage_format": None, "video_path": None}, False),
        ({"codebase_version": "3.0"}, False),
        ({"codebase_version": "v3.0.0"}, False),
        ({"codebase_version": "v3.1"}, True),
    ],
)
def test_what_lerobot_loads_is_accepted(ogive, changes, noted):
    action = np.arange(8.0).reshape(4, 2)
    write_dataset(ROOT, {"action": action}, [2, 2])
    edit_info(**changes)
    status, _, err = ogive(*EXPORT)
    assert (status, bool(err), "is read as 'v3.0'" in err) == (0, noted, noted)
    assert_stored("action", expected(action))


def test_repeated_frames_and_relative_actions_are_remarked_on(ogive):
    write_dataset(ROOT, {"action": np.ones((4, 2)), "index": np.array([0, 1, 0, 1])}, [2, 2])
    STATS.write_text('{"action": {"count": [200]}}')
    err = ogive(*EXPORT).err
    assert "frames may be repeated" in err
    assert "relative actions" in err


def test_a_missing_pyarrow_names_its_extra(ogive, monkeypatch):
    monkeypatch.delitem(sys.modules, "ogive.export.lerobot")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert ".[tables]" in ogive(*EXPORT).err


def write_video(number, frames):
    """Write a lossless video of the camera "top"."""
    path = Path(ROOT, f"videos/top/chunk-000/file-{number:03}.mp4")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264rgb", 30, {"crf": "0"})
        stream.height, stream.width, stream.pix_fmt = *frames.shape[1:3], "rgb24"
        for frame in [*(av.VideoFrame.from_ndarray(x, "rgb24") for x in frames), None]:
            video.mux(stream.encode(frame))
    return path


def embedded(frames):
    files = [io.BytesIO() for _ in frames]
    for frame, file in zip(frames, files, strict=True):
        Image.fromarray(frame).save(file, "png")
    return pa.array([{"bytes": file.getvalue(), "path": "frame.png"} for file in files])


@pytest.fixture
def videos():
    cameras = {
        "top": {"dtype": "video", "shape": [16, 32, 3]},
        "wrist": {"dtype": "image", "shape": [3, 16, 32]},
        "range": {"dtype": "video", "shape": [16, 32, 1], "info": {"is_depth_map": True}},
    }
    write_dataset(ROOT, {"index": np.arange(5)}, [3, 2], cameras)
    put_column(0, "wrist", embedded(~PIXELS[:3]))
    put_column(1, "wrist", embedded(~PIXELS[3:]))
    return write_video(0, PIXELS[:3]), write_video(1, PIXELS[3:])


@pytest.mark.usefixtures("videos")
def test_cameras_are_measured_on_request(ogive):
    status, _, err = ogive(*EXPORT, "--videos")
    assert (status, err) == (0, "note: left the depth of range unmeasured\n")
    for name, pixels in ("top", PIXELS), ("wrist", ~PIXELS):
        wanted = {key: x.reshape(-1, 1, 1) for key, x in expected(pixels / 255).items()}
        assert_stored(name, wanted | {"count": np.array([5])})


def test_no_video_is_opened_otherwise(ogive, videos):
    videos[0].write_text("not a video")
    videos[1].unlink()
    status, _, err = ogive(*EXPORT)
    assert (status, "left top, wrist unmeasured; --videos" in err) == (0, True)
    assert list(json.loads(STATS.read_text())) == ["index"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (Path.unlink, "file-001.mp4; download it"),
        (lambda x: os.truncate(x, 900), "file-001.mp4: it is truncated"),
        (lambda _: write_video(1, PIXELS[:1]), "file-001.mp4 has 1 where its episodes have 2"),
        (lambda _: write_video(1, PIXELS[:2, :8]), "shape [8, 32, 3], but"),
        (lambda _: put_column(1, "wrist", pa.array([None, None])), "no embedded image in row 0"),
        (lambda _: put_column(1, "wrist", pa.array([b"x", b"x"])), "wrist in row 0 of"),
        (lambda _: put_column(1, "wrist", embedded(np.ones((2, 16, 32), "u2"))), "not 8-bit"),
    ],
)
def test_a_camera_that_disagrees_is_named(ogive, videos, damage, cause):
    damage(videos[1])
    assert cause in refused(ogive, "--videos")
