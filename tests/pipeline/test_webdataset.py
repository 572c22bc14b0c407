"""`readers.webdataset` on sound, broken and remote shards."""

import gzip
import os
import tarfile
from pathlib import Path

import numpy as np
import pytest
from shard_files import tar_index, write_tar

import ogive as og
from ogive import fn


def pipeline_of(paths, ext=("x", "y"), size=7, on_error="raise", **arguments):
    def graph():
        outputs = fn.readers.webdataset(paths=paths, ext=ext, **arguments)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    return og.pipeline_def(graph, batch_size=size, on_error=on_error)()


def epoch(pipeline):
    return [
        tuple(x.tobytes() for x in row) for batch in pipeline for row in zip(*batch, strict=True)
    ]


def named(folder, names, **arguments):
    """Read a shard whose members hold their own names."""
    path = write_tar(folder / "a.tar", [(x, x.encode()) for x in names.split()])
    return [b"|".join(row).decode() for row in epoch(pipeline_of(path, **arguments))]


def shard(path, count, longest=1500, seed=0, stem="", **options):
    rng = np.random.default_rng(seed)
    rows = [(rng.bytes(rng.integers(longest)), rng.bytes(3)) for _ in range(count)]
    members = [
        (f"{stem}{i}.{e}", x) for i, row in enumerate(rows) for e, x in zip("xy", row, strict=True)
    ]
    return write_tar(path, members, **options), rows


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("stem", ["", "./é.d/" + "long" * 40])
def test_every_sample_comes_once(tmp_path, format, stem, caplog):
    made = [
        shard(tmp_path / f"{n}.tar", n, seed=n, stem=stem, format=format) for n in (9, 0, 1, 12)
    ]
    paths, rows = [path for path, _ in made], [row for _, some in made for row in some]
    assert epoch(pipeline_of(paths)) == rows
    for path in paths:
        Path(path + ".idx").write_text("".join(tar_index(path)), "utf-8")
    assert epoch(pipeline_of(paths, index_paths=[path + ".idx" for path in paths])) == rows
    assert caplog.text.count("not a usable index") == 1  # That of the empty shard.
    parts = [
        pipeline_of(paths, random_shuffle=True, seed=1, num_shards=2, shard_id=i) for i in (0, 1)
    ]
    shuffled = epoch(parts[0]) + epoch(parts[1])
    assert shuffled != rows
    assert sorted(shuffled) == sorted(rows)


def test_grouping(tmp_path):
    assert named(tmp_path, "a.x b.x a.y") == ["a.x|", "b.x|", "|a.y"]
    assert named(tmp_path, "a.y ._a.x README a.x d/a.x d/.b.x") == ["a.x|a.y", "d/a.x|"]
    assert named(tmp_path, "a.y a.x b.l.x", ext=["x;y", "x;l.x"]) == ["a.y|a.x", "|b.l.x"]
    assert named(tmp_path, "a.X b.x", ext="X") == ["a.X", ""]
    assert named(tmp_path, "a.X b.x", ext="X", case_sensitive_extensions=False) == ["a.X", "b.x"]


def test_the_usual_reasons_for_empty_outputs_are_noted(tmp_path, caplog):
    named(tmp_path, "a.x a.y b.x a.x a.y", index_paths=())
    assert not caplog.text
    named(tmp_path, "a.x b.x a.y b.y", ext=["x", "y", ".z"])
    with tarfile.open(path := tmp_path / "a.tar", "w") as tar:
        for name, kind in ("a.x", tarfile.REGTYPE), ("b.x", tarfile.LNKTYPE):
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, "a.x"
            tar.addfile(member)
    assert epoch(pipeline_of(path, "x")) == [(b"",)]
    expected = "extension '.z'", "a.tar:a.y; write", "a.tar:b.x; write"
    assert all(part in x for part, x in zip(expected, caplog.messages, strict=True))


def test_missing_components(tmp_path):
    names, path = "a.x b.x b.y c.y", tmp_path / "a.tar"
    assert named(tmp_path, names, missing_component_behavior="Skip") == ["b.x|b.y"]
    with pytest.raises(OSError, match=r"a\.tar:1536:a\.x: the sample lacks the component 'y'"):
        named(tmp_path, names, missing_component_behavior="error")
    pipeline = pipeline_of(path, missing_component_behavior="error", on_error="skip")
    assert epoch(pipeline) == [(b"b.x", b"b.y")]
    assert [x[-3:] for x in pipeline.skipped] == ["a.x", "c.y"]
    with pytest.raises(ValueError, match="no samples in"):
        pipeline_of(path, "z", missing_component_behavior="skip").run()


def test_dtypes(tmp_path):
    values = np.float32([1.5, -2])
    path = write_tar(tmp_path / "a.tar", [("a.x", values.tobytes()), ("b.x", b"odd")])
    pipeline = pipeline_of(path, ["x", "x"], 1, dtypes=["float32", np.int16])
    first, second = pipeline.run()
    assert first[0].tolist() == values.tolist()
    assert second[0].tolist() == values.view(np.int16).tolist()
    with pytest.raises(OSError, match=r"b\.x: its component 'x' has 3 bytes"):
        pipeline.run()


def test_a_cut_anywhere_is_reported_and_keeps_the_samples_before_it(tmp_path):
    path, rows = shard(tmp_path / "a.tar", 3)
    other, more = shard(tmp_path / "b.tar", 2, seed=1)
    with tarfile.open(path) as tar:
        members, end = tar.getmembers(), tar.offset
    data = Path(path).read_bytes()
    for cut in [*range(0, end, 731), *(x.offset for x in members), end]:
        Path(path).write_bytes(data[:cut])
        pipeline = pipeline_of([path, other], on_error="skip")
        assert epoch(pipeline) == rows[: sum(x.offset_data <= cut for x in members[2::2])] + more
        assert [x.split(":")[0] for x in pipeline.skipped] == [path]
    with pytest.raises(OSError, match=r"a\.tar:\d+:2\.x: it is truncated"):
        epoch(pipeline_of(path))


def test_a_shard_that_changes_is_not_misread(tmp_path):
    path, _ = shard(tmp_path / "a.tar", 30)
    pipeline = pipeline_of(path)
    epoch(pipeline)
    shard(path, 40, seed=1)
    with pytest.raises(OSError, match="has changed"):
        epoch(pipeline), epoch(pipeline)


def test_many_shards_need_few_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    path, rows = shard(tmp_path / "a.tar", 2)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))
    try:
        assert epoch(pipeline_of([path] * 400, size=800)) == rows * 400
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_refusals(tmp_path):
    path, _ = shard(tmp_path / "a.tar", 2)
    (tmp_path / "b.tar").write_bytes(gzip.compress(Path(path).read_bytes()))
    for arguments, said in [
        ({"paths": tmp_path / "b.tar"}, "compressed with gzip"),
        ({"paths": tmp_path / "c.tar"}, "No such file"),
        ({"paths": tmp_path}, "a folder"),
        ({"ext": []}, "ext must"),
        ({"dtypes": "int8"}, "dtypes must have 2"),
        ({"dtypes": ["int8", np.dtype("i4").newbyteorder()]}, "byte order"),
        ({"paths": tmp_path / "{0..9}.tar"}, "not expanded"),
        ({"index_paths": np.array(["a", "b"])}, "one index for each"),
        ({"missing_component_behavior": 1}, "empty, skip, error"),
    ]:
        with pytest.raises(og.OgiveError, match=said):
            pipeline_of(**{"paths": path} | arguments).run()


def test_remote_shards_are_read_in_ranges(tmp_path, s3):
    path, rows = shard(tmp_path / "a.tar", 40, 100_000)
    url, index = s3.upload(path), s3.put("a.idx", "".join(tar_index(path)).encode())
    assert epoch(pipeline_of(url)) == rows
    assert len(s3.proxy.downloads()) < 10
    assert epoch(pipeline_of(url, index_paths=index)) == rows
    s3.proxy.reset()
    assert epoch(pipeline_of(url, index_paths=index, sampler=[30, 4])) == [rows[30], rows[4]]
    assert sum(x.size for x in s3.proxy.downloads()) < 500_000


def test_a_wrong_index_gives_no_wrong_sample(tmp_path):
    path, rows = shard(tmp_path / "a.tar", 5)
    lines = tar_index(path)
    words = lines[2].split()
    for wrong in [
        ["nonsense"],
        tar_index(shard(tmp_path / "b.tar", 5, seed=1)[0]),
        lines[:-1],
        lines[:2] + lines[3:],
        [*lines[:2], " ".join(words[:4]) + "\n", *lines[3:]],
        [*lines[:2], " ".join(words[4:]) + "\n", *lines[3:]],
        [x.replace(" 3 ", " 2 ") for x in lines],
    ]:
        (index := tmp_path / "a.idx").write_text("".join(wrong), "ascii")
        pipeline = pipeline_of(path, index_paths=index, on_error="skip")
        found = epoch(pipeline)
        assert found == [row for row in rows if row in found]
        assert found == rows or pipeline.skipped
