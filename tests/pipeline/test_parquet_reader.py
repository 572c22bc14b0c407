"""`readers.parquet` gives what pyarrow's `to_pylist` does, and decodes each row group once."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import ogive as og
from ogive import fn
from ogive.core.errors import BadFileError
from ogive.sources.tables import parquet_rows
from ogive.torch import Loader


@og.pipeline_def(batch_size=16)
def rows(files, columns="x", **arguments):
    return fn.readers.parquet(files, columns, **arguments)


def column(pipeline, output=0):
    return [sample.tolist() for batch in pipeline for sample in batch[output]]


def written(path, group=2, **columns):
    pq.write_table(pa.table(columns), path, row_group_size=group)
    return path


def counting(folder, files=4, each=500, group=25):
    """Write each row's number as `x`, and 1,000 bytes that hold it as `blob`."""
    for i in range(files):
        x = np.arange(i * each, (i + 1) * each)
        written(folder / f"{i}.parquet", group, x=x, blob=[n.tobytes() * 125 for n in x])
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The number of rows of each block of `x` that is decoded."""
    counts, cells_of = [], parquet_rows.cells_of

    def counted(batch, leaf):
        counts.extend([len(batch)] * (leaf.name == "x"))
        return cells_of(batch, leaf)

    monkeypatch.setattr(parquet_rows, "cells_of", counted)
    return counts


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2, 2**64 - 1], pa.uint64()),
        ([0.5, 1, -2], pa.float16()),
        ([True, False, True], pa.bool_()),
        ([[1, 2], [], [3]], pa.list_(pa.int16())),
        ([[], [], [True]], pa.large_list(pa.bool_())),
        ([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float32(), 2)),
        ([[[1, 2], [3, 4]], [], [[5, 6, 7]]], pa.list_(pa.list_(pa.float64()))),
        ([b"ab", b"", b"\xff"], pa.binary()),
        ([b"", b"", b"c"], pa.large_binary()),
        ([b"ab", b"cd", b"ef"], pa.binary(2)),
    ],
)
def test_kinds_of_column(tmp_path, values, kind):
    path = written(tmp_path / "a", before=[{"a": 1, "b": [2]}] * 3, x=pa.array(values, kind))
    expected = [list(x) if isinstance(x, bytes) else x for x in values]
    assert column(rows(path, sampler=[2, 0, 1, 0])) == [expected[i] for i in (2, 0, 1, 0)]


def test_tensors(tmp_path):
    values, tensors = np.arange(72).reshape(3, 2, 3, 4), pa.FixedShapeTensorArray.from_numpy_ndarray
    path = written(tmp_path / "a", x=tensors(values), y=tensors(values.transpose(0, 2, 3, 1)))
    assert column(rows(path)) == values.tolist()
    with pytest.raises(TypeError, match="permuted axes"):
        rows(path, "y")


@pytest.mark.parametrize(
    "kind",
    [pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())],
)
def test_text_reaches_a_loader_as_strings(tmp_path, kind):
    path = written(tmp_path / "a.parquet", x=pa.array(texts := ["été", "", "猫"], kind))
    assert list(Loader(rows(path))) == [(texts,)]


def test_hugging_face_images_and_structs(tmp_path):
    Image.new("RGB", (1, 1), (1, 2, 3)).save(file := io.BytesIO(), "PNG")
    path = written(
        tmp_path / "a.parquet",
        image=[{"path": "a.png", "bytes": x} for x in (file.getvalue(), b"junk", None)],
        objects=[{"id": [7], "bbox": [[1, 2, 3, 4]]}] * 3,
        parts=[[{"a": 1, "b": 2}, {"a": 3, "b": 4}]] * 3,
    )
    columns = ["parts.b", "image", "objects.bbox", "image.path"]
    parts, files, boxes, names = fn.readers.parquet(path, columns)
    outputs = parts, fn.decoders.image(files), boxes, names
    pipeline = og.Pipeline(outputs, batch_size=3, on_error="skip")
    ((*tensors, names),) = Loader(pipeline)
    assert [x.tolist() for x in tensors] == [[[2, 4]], [[[[1, 2, 3]]]], [[[1, 2, 3, 4]]]]
    assert names == ["a.png"]
    assert pipeline.skipped == (f"{path}:1", f"{path}:2")


@pytest.mark.parametrize(
    ("values", "fault"),
    [
        ([1, 2, 3, None, 5], "a null"),
        ([[1], [], [3], None, [5]], "a null"),
        ([[1], [], [3], [4, None], [5]], "a null"),
        ([[[1]], [], [[3], [3]], [[4], [4, 4]], [[5, 5]]], "lists of unequal lengths"),
    ],
)
def test_a_broken_row_is_named_and_can_be_skipped(tmp_path, values, fault):
    path = written(tmp_path / "a.parquet", 5, x=values)
    with pytest.raises(BadFileError, match=rf"a\.parquet:3: its column 'x' holds {fault}"):
        rows(path).run()
    assert column(rows(path, on_error="skip")) == values[:3] + values[4:]


def test_a_damaged_row_group_loses_only_its_rows(tmp_path):
    path = written(tmp_path / "a.parquet", x=range(6))
    start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    content = path.read_bytes()
    path.write_bytes(content[:start] + b"\xff" * 8 + content[start + 8 :])
    with pytest.raises(BadFileError, match=r"a\.parquet:2: it is damaged"):
        rows(path).run()
    assert column(rows(path, on_error="skip")) == [0, 1, 4, 5]


def test_files_folders_and_globs(tmp_path):
    written(counting(tmp_path, 2, 3) / "2.parquet", x=pa.array([], pa.int64()))
    (tmp_path / "other.csv").write_text("x\n9\n")
    for files in (tmp_path, f"{tmp_path}/*.parquet", sorted(tmp_path.glob("*.parquet"))):
        assert column(rows(files)) == list(range(6))


def test_what_fits_the_buffer_is_shuffled_whole_and_decoded_once(tmp_path, decoded):
    pipeline = rows(counting(tmp_path, 2, 100), random_shuffle=True)
    listed = og.Pipeline(fn.readers.dataset(range(200), random_shuffle=True), batch_size=9)
    assert [column(pipeline), column(pipeline)] == [column(listed), column(listed)]
    assert sum(decoded) == 200


@pytest.mark.parametrize("group", [25, 500])
@pytest.mark.parametrize("shuffle", [False, True])
def test_larger_data_is_decoded_once_in_an_epoch(tmp_path, decoded, group, shuffle):
    arguments = {"random_shuffle": shuffle, "buffer_bytes": 500_000, "prefetch": 0}
    pipeline = rows(counting(tmp_path, group=group), ["x", "blob"], **arguments)
    first = [(int(x), bytes(blob)) for batch in pipeline for x, blob in zip(*batch, strict=True)]
    assert sorted(first) == [(x, np.int64(x).tobytes() * 125) for x in range(2000)]
    assert sum(decoded) == 2000
    assert max(decoded) <= 50
    order = [x for x, _ in first]
    assert (np.mean(np.diff(order) == 1) < 0.05) == shuffle
    assert (column(pipeline) != order) == shuffle


def test_memory_stays_near_the_buffer(tmp_path):
    arguments = {"random_shuffle": True, "buffer_bytes": 400_000}
    pipeline, before = rows(counting(tmp_path), "blob", **arguments), pa.total_allocated_bytes()
    assert 100_000 < max(pa.total_allocated_bytes() - before for _ in pipeline) < 800_000


@pytest.mark.parametrize("stick", [False, True])
def test_shards_decode_their_own_part_and_resume(tmp_path, decoded, stick):
    def shard(number, **more):
        arguments = {"random_shuffle": True, "stick_to_shard": stick, "buffer_bytes": 200_000}
        return rows(tmp_path, ["x", "blob"], shard_id=number, num_shards=3, **arguments | more)

    counting(tmp_path)
    orders = [column(shard(i)) for i in range(3)]
    assert sorted(x for order in orders for x in order) == list(range(2000))
    assert sum(decoded) < 2400
    pipeline, resumed = shard(1), shard(1, batch_size=7, threads=1)
    pipeline.run()
    resumed.load_state_dict(pipeline.state_dict())
    assert column(resumed) == orders[1][16:]
    with pytest.raises(ValueError, match="buffer_bytes"):
        shard(1, buffer_bytes=300_000).load_state_dict(pipeline.state_dict())


def test_other_readers_follow_its_shuffle(tmp_path):
    numbers = fn.readers.dataset(range(500), random_shuffle=True)
    x = fn.readers.parquet(counting(tmp_path, 1), "x", random_shuffle=True, buffer_bytes=2000)
    assert column(og.Pipeline(numbers - x, batch_size=100)) == [0] * 500


def test_a_sampler_beyond_the_buffer_gets_a_note(tmp_path, caplog):
    assert column(rows(counting(tmp_path, 1), sampler=[499, 0], buffer_bytes=2000)) == [499, 0]
    assert "raise buffer_bytes" in caplog.text


def test_a_remote_file_is_read_by_columns(tmp_path, s3):
    noise = np.random.default_rng(0).bytes
    path = written(
        tmp_path / "a.parquet", 10, x=range(30), blob=[noise(200_000) for _ in range(30)]
    )
    url = s3.upload(path)
    assert sorted(column(rows(url, random_shuffle=True))) == list(range(30))
    assert sum(x.size for x in s3.proxy.downloads()) < 3_000_000
    assert column(rows(url.rpartition("/")[0] + "/*.parquet")) == list(range(30))


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        ("a", "y", "'y' does not name one column of values in .*; it has x, s, words"),
        ("a", "s", "'s' has the fields a"),
        ("a", "x.y", "'x.y' does not name"),
        ("a", "words", "holds lists of string"),
        ("a", [], "a name or a list of names"),
        ("a b", "x", "is float64 with 0 axes in .*b, but int64"),
        ("empty", "x", "no rows"),
        ("text", "x", "not a Parquet file"),
        ("missing", "x", "missing"),
        (".", "x", "No .*files"),
    ],
)
def test_wrong_calls(tmp_path, files, columns, message):
    written(tmp_path / "a", x=[1], s=[{"a": 1}], words=[["a"]])
    written(tmp_path / "b", x=[1.5])
    written(tmp_path / "empty", x=pa.array([], pa.int64()))
    (tmp_path / "text").write_text("some text")
    with pytest.raises(og.OgiveError, match=r"readers\.parquet: .*" + message):
        rows([tmp_path / name for name in files.split()], columns)
