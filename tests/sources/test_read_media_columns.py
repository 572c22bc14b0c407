"""Images and audio in a column of Parquet or Arrow files read as the same files do in a folder."""

import io
import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from file_checks import encoded, noise, same, written

import ogive as og
from ogive.cli.app import run
from ogive.sources.tables import batch_cache, media, parquet

PIXELS = [noise((4 + i % 3, 5, 3), seed=i) for i in range(30)]
IMAGES = [encoded(x, ("PNG", "TIFF", "BMP")[i % 3]) for i, x in enumerate(PIXELS)]
MASKS = [noise(x.shape[:2], bool, i) for i, x in enumerate(PIXELS)]
LABELS = [("cat", "dog", None)[i % 3] for i in range(30)]


def wav(rate, seed):
    soundfile.write(data := io.BytesIO(), noise((500, 2), "i2", seed), rate, format="WAV")
    return data.getvalue()


def as_hub(cells):
    return [{"bytes": x, "path": f"{i}.png"} for i, x in enumerate(cells)]


def saved(path, **columns):
    table = pa.table(columns)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=12)
    else:
        with pa.ipc.new_stream(str(path), table.schema) as file:
            file.write_table(table, 12)
    return path


@pytest.fixture(params=["t.parquet", "t.arrow"])
def path(request, tmp_path, monkeypatch):
    monkeypatch.setattr(media, "_BATCH_ROWS", 5)
    return tmp_path / request.param


@pytest.mark.parametrize("form", [as_hub, list, lambda x: pa.array(x, pa.large_binary())])
def test_images_read_as_in_a_folder(tmp_path, path, form):
    for i, data in enumerate(IMAGES):
        written(tmp_path / "folder" / f"{i:02}.png", data)
    saved(path, label=LABELS, image=form(IMAGES))
    options = {"kind": "image", "color": "gray", "unit": True}
    rows, folder = og.open(path, **options), og.open(tmp_path / "folder", **options)
    assert rows.names[17] == f"{path.name}:17"
    for i in 29, 3, 17, 16:
        same(pickle.loads(pickle.dumps(rows))[i], folder[i])
    for extra in {}, {"equal_samples": True}:
        ours, theirs = (og.summarize(x, per="C", quantiles=[0.3], **extra) for x in (rows, folder))
        np.testing.assert_allclose([ours.std, *ours.quantiles], [theirs.std, *theirs.quantiles])


def test_audio_takes_the_options_of_files(tmp_path, path):
    clips = [wav(8000 * (1 + i % 2), i) for i in range(14)]
    saved(path, audio=as_hub(clips), image=IMAGES[:14])
    with pytest.raises(og.OgiveError, match=r":0 is at 8000 Hz but .*:1 is at 16000 Hz"):
        og.open(path, kind="audio")
    options = {"kind": "audio", "sample_rate": 8000, "mono": True}
    expected = og.open(written(tmp_path / "a.wav", clips[13]), **options)[0]
    same(og.open(path, **options)[13], expected)
    same(og.open(path, kind="image")[13], PIXELS[13])


@pytest.mark.parametrize("form", ["zip", "gztar"])
def test_a_table_in_an_archive(tmp_path, path, form):
    saved(path, image=as_hub(IMAGES), audio=[wav(8000, 0)] * 30)
    archive = shutil.make_archive(tmp_path / "all", form, tmp_path, path.name)
    for kind in "image", "audio":
        stats, expected = (og.summarize(og.open(x, kind=kind)) for x in (archive, path))
        assert stats == expected


def test_a_row_group_is_read_once(tmp_path, monkeypatch):
    reads, read = [], parquet.Parquet.batches_of
    monkeypatch.setattr(media, "_BATCH_ROWS", 1)
    monkeypatch.setattr(batch_cache, "_MOST_BYTES", 0)
    monkeypatch.setattr(parquet.Parquet, "batches_of", lambda *x: reads.append(x[2]) or read(*x))
    rows = og.open(saved(tmp_path / "t.parquet", image=IMAGES), kind="image")
    for each in False, True:
        og.summarize(rows, quantiles=[0.5], threads=1, each=each)
    assert reads == [0, 1, 2] * 2
    apart = og.summarize(rows, threads=4, each=True)
    assert [x.max for x in apart.values()] == [x.max() for x in PIXELS]


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        (None, "column 'image' is null"),
        (
            {"bytes": None, "path": "cat.png"},
            "only the path 'cat.png', which ogive does not follow",
        ),
        ({"bytes": IMAGES[0][:50], "path": None}, "truncated"),
    ],
)
def test_one_bad_row(path, cell, reason):
    saved(path, image=[*as_hub(IMAGES[:13]), cell, *as_hub(IMAGES[14:])])
    with pytest.raises(og.OgiveError, match=f"{path.name}:13: .*{reason}"):
        og.summarize(og.open(path, kind="image"))
    stats = og.summarize(og.open(path, kind="image", on_error="skip"))
    assert stats.skipped == (f"{path}:13",)
    assert stats.count == sum(x.size for x in PIXELS) - PIXELS[13].size


def test_a_damaged_row_group_loses_only_its_rows(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"image": IMAGES}), path, 12, write_page_checksum=True)
    data = path.read_bytes()
    written(path, data[:200] + bytes(9) + data[209:])
    stats = og.summarize(og.open(path, kind="image", on_error="skip"))
    assert stats.count == sum(x.size for x in PIXELS[12:])
    assert len(stats.skipped) == 12


def test_choosing_columns_and_rows(path):
    saved(path, left=IMAGES, right=IMAGES[::-1], digest=[b"1234"] * 30)
    with pytest.raises(og.OgiveError, match=r"images \(left, right\); choose with select"):
        og.open(path, kind="image")
    same(og.open(path, kind="image", exclude="left")[0], PIXELS[-1])
    both = og.open(path, kind="image", select=["left", "right", "*:7"])
    assert both.names == (f"{path.name}:left:7", f"{path.name}:right:7")
    with pytest.raises(og.OgiveError, match="matches nothing"):
        og.open(path, kind="image", select=["left", "middle"])


def test_other_columns_give_labels_weights_and_masks(path):
    masks = [encoded(x, "PNG") for x in MASKS]
    saved(path, image=as_hub(IMAGES), mask=masks, label=LABELS, w=range(30))
    rows = og.open(path, kind="image", select="image")
    stats = og.summarize(rows, by="label", weights="w", where="mask")
    assert stats.groups == ("cat", "dog")
    for group, mean in enumerate(stats.mean):
        kept = {i: PIXELS[i][MASKS[i]] for i in range(group, 30, 3)}
        sums = np.sum([(i * int(x.sum()), i * x.size) for i, x in kept.items()], 0)
        assert mean == pytest.approx(sums[0] / sums[1])
    assert og.summarize(rows, where="w").count == sum(x.size for x in PIXELS[1:])
    assert og.summarize(rows, by="label", each=True)[rows.names[1]].groups == ("dog",)
    with pytest.raises(og.OgiveError, match="'kind' is not a column"):
        og.summarize(rows, by="kind")


def test_without_kind_it_is_a_table(path, caplog):
    same(og.open(saved(path, image=as_hub(IMAGES[:2]), label=[3, 4]))[0], [[3], [4]])
    assert "kind='image' or kind='audio' decodes" in caplog.text
    with pytest.raises(og.OgiveError, match=r"no column of numbers.*kind='image'"):
        og.open(saved(path, image=IMAGES))
    with pytest.raises(FileNotFoundError, match="no column of encoded images"):
        og.open(saved(path, label=[1]), kind="image")


def test_the_command_line(tmp_path, capsys):
    saved(tmp_path / "a.parquet", image=as_hub(IMAGES), label=LABELS)
    saved(tmp_path / "b.parquet", image=as_hub([IMAGES[0], None]), label=["eel", "eel"])
    page = tmp_path / "page.html"
    flags = "--kind", "image", "--by", "label", "--skip-bad", "--json", "--html", str(page)
    assert run(["stats", str(tmp_path), *flags]) == 0
    assert json.loads(capsys.readouterr().out)["groups"] == ["cat", "dog", "eel"]
    assert "b.parquet:1" in page.read_text()


def test_tables_of_images_beside_image_files_get_a_note(tmp_path, path, caplog):
    written(tmp_path / "cover.png", IMAGES[0])
    saved(tmp_path / "labels.parquet", label=LABELS)
    saved(tmp_path / "speech.parquet", audio=[wav(8000, 0)])
    written(tmp_path / "broken.parquet", b"PAR1")
    assert og.open(tmp_path, kind="image").names == ("cover.png",)
    assert not caplog.messages
    names = [saved(path.with_stem(f"t-{i}"), image=as_hub(IMAGES)).name for i in range(2)]
    assert og.open(tmp_path, kind="image").names == ("cover.png",)
    assert f"left out 2 tables ({', '.join(names)})" in caplog.text
