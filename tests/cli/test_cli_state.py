"""`--state` and `ogive merge` give what one call on everything gives, or refuse."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import soundfile
import zarr
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from safetensors.numpy import save_file

import ogive as og
from ogive.measure.growing import run, state
from ogive.sources.filesystem import LocalFileSystem

ROUNDED = "mean", "var", "std", "weight", "skew", "kurtosis", "cov", "corr"


def values(name, shape=(6, 3), dtype="f4"):
    return (np.random.default_rng(list(name.encode())).random(shape) * 200).astype(dtype)


def write(*paths, dtype=None):
    """Write files whose values follow from their paths."""
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        data = values(str(path), dtype=dtype or "f4")
        match path.suffix:
            case ".png":
                pixels = values(str(path), (4, 5) if dtype else (4, 5, 3), dtype or "u1")
                Image.fromarray(pixels // 70 if "mask" in str(path) else pixels).save(path)
            case ".npy":
                np.save(path, data)
            case ".npz":
                np.savez(path, x=data, y=data + 1)
            case ".csv":
                rows = (f"{a},{b},{'xyz'[int(c) % 3]}\n" for a, b, c in data)
                path.write_text("a,b,city\n" + "".join(rows))
            case ".wav":
                soundfile.write(path, data / 200, 8000)
            case ".zarr":
                zarr.create_array(path, data=data, chunks=(3, 3))
            case ".safetensors":
                save_file({f"{path.stem}.weight": data}, path)
            case ".nhdr":
                data.tofile(path.with_suffix(".raw"))
                path.write_text(
                    "NRRD0004\ntype: float\ndimension: 3\nsizes: 3 3 2\nendian: little\n"
                    f"encoding: raw\ndata file: {path.stem}.raw\n"
                )


def assert_same(found, wanted):
    assert (found.status, wanted.status) == (0, 0), found.err + wanted.err
    found, wanted = json.loads(found.out), json.loads(wanted.out)
    assert found.keys() == wanted.keys()
    for key, value in wanted.items():
        if key in ROUNDED and value is not None:
            np.testing.assert_allclose(np.array(found[key], float), np.array(value, float), 1e-11)
        elif key == "histogram" and wanted.get("weight"):
            assert found[key]["edges"] == value["edges"]
            np.testing.assert_allclose(found[key]["counts"], value["counts"], 1e-11)
        else:
            assert found[key] == value, key


@pytest.fixture
def grow(ogive):
    """Run with the state `s`, compare with one call on everything, and return the notes."""

    def call(*arguments):
        found = ogive("stats", *arguments, "--state", "s", "--json")
        assert_same(found, ogive("stats", *arguments, "--json"))
        return found.err

    return call


@pytest.fixture
def refused(ogive):
    """Return the error of a run with the state `s`, which it must leave as it is."""

    def call(*arguments):
        before = Path("s").read_bytes()
        status, out, err = ogive("stats", *arguments, "--state", "s")
        assert (status > 0, out, Path("s").read_bytes()) == (True, "", before)
        assert "unexpected" not in err
        return err

    return call


@pytest.fixture
def opened(monkeypatch):
    """The names of the data files that are opened."""
    names, real = set(), LocalFileSystem.open
    monkeypatch.setattr(
        LocalFileSystem, "open", lambda fs, path: names.add(Path(path).name) or real(fs, path)
    )
    return names


@pytest.mark.parametrize(
    ("suffix", "flags"),
    [
        (".png", "-q 0.1,0.5 --unit --cov"),
        (".png", "--equal-samples --moments 4"),
        (".npy", "--per 1 -q 0.5 --exclude 2.npy"),
        (".npy", "-q 0.5 --rtol 0.01"),
        (".npz", "--select x -q 0.99 --max-count 1000"),
        (".npz", "--select 1.npz:y --select [24].npz:x"),
        (".csv", "--by city --weights b"),
        (".csv", "--select a --select [124].csv -q 0.5"),
        (".wav", "--abs"),
        (".zarr", ""),
        (".safetensors", "-q 0.5"),
        (".nhdr", ""),
    ],
)
def test_growing_equals_one_call(grow, ogive, opened, monkeypatch, suffix, flags):
    monkeypatch.setattr(run, "BATCH_SAMPLES", 1)
    flags = flags.split()
    write(f"data/1{suffix}", f"data/2{suffix}")
    grow("data", *flags)
    for new in "3", "4":
        write(f"data/{new}{suffix}")
        opened.clear()
        assert ogive("stats", "data", "--state", "s", *flags).status == 0
        assert not {f"{old}{suffix}" for old in range(1, int(new))} & opened
        grow("data", *flags)
    found, wanted = (ogive("stats", "data", *flags, *x).out for x in (["--state", "s"], []))
    # A number that lies on a tie may be rounded either way, so only the words are compared.
    assert re.findall("[A-Za-z]+", found) == re.findall("[A-Za-z]+", wanted)
    assert found.splitlines()[0] == wanted.splitlines()[0]


def test_a_run_that_adds_nothing_writes_nothing(grow):
    write("data/1.npy")
    grow("data")
    before = os.stat("s")
    grow("data")
    assert os.stat("s").st_ino == before.st_ino


@pytest.mark.parametrize(
    ("name", "touched"),
    [("1.npy", "1.npy"), ("1.npz", "1.npz"), ("1.zarr", "1.zarr/c/1/0"), ("1.nhdr", "1.raw")],
)
def test_a_changed_input_is_refused(grow, refused, name, touched):
    write(f"data/{name}")
    grow("data")
    os.utime(f"data/{touched}", (1, 1))
    assert "has changed since it was counted" in refused("data")


def test_each_shard_of_a_checkpoint_is_an_input(grow, refused):
    write("model/a.safetensors", "model/b.safetensors")
    homes = {f"{name}.weight": f"{name}.safetensors" for name in "ab"}
    Path("model/model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    grow("model")
    grow("model")
    os.utime("model/b.safetensors", (1, 1))
    assert "b.safetensors has changed since" in refused("model")


def test_inputs_count_once_whatever_path_leads_to_their_folder(grow, ogive):
    write("data/1.npy", "data/2.npy")
    os.symlink("data", "link")
    grow("data")
    again = ogive("stats", "link", "data/../data/1.npy", "data/*", "--state", "s", "--json")
    assert_same(again, ogive("stats", "data", "--json"))
    os.symlink("1.npy", "data/latest.npy")
    assert "latest.npy is a link to a file that has been counted" in grow("data")


def test_vanished_inputs_still_count_and_moved_ones_are_refused(grow, ogive, refused):
    write("data/1.npy", "data/2.npy", "later/3.npy")
    wanted = ogive("stats", "data", "later", "--json")
    grow("data")
    os.rename("data", "moved")
    assert "was counted and has been moved" in refused("moved")
    found = ogive("stats", "later", "--state", "s", "--json")
    assert_same(found, wanted)
    assert "include 2 inputs of earlier runs" in found.err


@pytest.mark.parametrize("suffix", [".png", ".npy"])
def test_broken_files_are_tried_again(grow, refused, suffix):
    write(f"data/1{suffix}")
    grow("data")
    for name in "23":
        Path(f"data/{name}{suffix}").write_bytes(b"half")
    assert "--skip-bad" in refused("data")
    assert grow("data", "--skip-bad").count("skipped") == 2
    assert len(og.Meter.load("s").compute().skipped) == 2
    write(f"data/2{suffix}")
    grow("data", "--skip-bad")
    os.remove(f"data/3{suffix}")
    grow("data")


def test_no_state_is_made_of_broken_files_alone(ogive):
    Path("1.png").write_bytes(b"half")
    assert "skipped as broken" in ogive("stats", "1.png", "--skip-bad", "--state", "s").err
    assert not os.path.exists("s")


def test_masks(grow, refused, ogive, opened):
    write("data/a_1.png", "data/a_2.png")
    write("masks/a_1.png", "masks/a_2.png", dtype="u1")
    flags = "data", "--by", "masks", "-q", "0.5"
    grow(*flags)
    write("data/a_3.png")
    write("masks/a_4.png", dtype="u1")
    assert "a_3.png has no partner" in refused(*flags)
    write("masks/a_3.png", dtype="u1")
    opened.clear()
    assert ogive("stats", *flags, "--state", "s").status == 0
    assert opened == {"a_3.png"}
    grow(*flags)
    shutil.copytree("masks", "others")
    assert "others/a_1.png in --by is not" in refused("data", "--by", "others")
    os.utime("masks/a_2.png", (1, 1))
    assert "masks/a_2.png in --by has changed since" in refused(*flags)


def test_masks_in_containers(grow):
    for name in "123":
        write(f"data/{name}.npz", f"masks/{name}.npz")
        if name != "1":
            grow("data", "--weights", "masks")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--per none", "with --per C, but this run has --per none"),
        ("--unit", "with no --unit, but this run has --unit"),
        ("--color gray", "with --color rgb, but this run has --color gray"),
        ("--nodata 0", "with --nodata auto, but this run has --nodata 0"),
        ("--select 1*", "with no --select, but this run has --select '1*'"),
        ("--sample-rate 8000", "this run has --sample-rate 8000"),
        ("--where data", "with no --where"),
        ("--rtol 0.01", "with no --rtol"),
        ("--each", "--state does not work with --each"),
        ("--html r.html", "--state does not work with --html"),
        ("-o s", "-o and --state both name s"),
    ],
)
def test_options_must_agree(grow, refused, flags, message):
    write("data/1.png")
    grow("data", "--per", "C")
    assert message in refused("data", *flags.split())


def test_other_levels_need_a_state_that_can_answer(grow, refused):
    write("data/1.npy")
    grow("data")
    write("data/2.npy")
    assert "cannot give the quantiles [0.5]" in refused("data", "-q", "0.5")
    os.remove("s")
    assert "keep every value in s; --rtol or --max-count" in grow("data", "-q", "0.5")
    grow("data", "-q", "0.25,0.9")


def test_guesses_do_not_drift(ogive, grow, refused):
    write("data/1.npy", "data/2.npy", "data/1.png")
    grow("data")
    write("data/2.png", "data/3.png", "other/1.png")
    found = ogive("stats", "data", "--state", "s", "--json")
    assert_same(found, ogive("stats", "data", "--kind", "array", "--json"))
    assert "the state holds array files, but these paths give image" in refused("other")


def test_columns_and_formats_do_not_drift(grow, refused):
    write("data/1.csv")
    grow("data")
    Path("data/2.csv").write_text("city,b,a\n,1,2\n")
    grow("data")
    Path("data/3.csv").write_text("a,b,city\n1,none yet,x\n")
    assert "1.csv has columns that 3.csv lacks (b)" in refused("data")
    pd.read_csv("data/1.csv").to_parquet("data/1.parquet")
    assert "1.parquet now comes first" in refused("data")


def test_wider_files_make_a_run_measure_again(grow, refused, monkeypatch):
    monkeypatch.setattr(run, "BATCH_SAMPLES", 1)
    write("a/1.png", "a/2.png", dtype="u1")
    grow("a", "--unit", "-q", "0.5")
    write("b/3.png", dtype="u2")
    assert "these paths do not hold" in refused("b", "--unit")
    assert "need uint16, so all the data is measured again" in grow("a", "b", "--unit", "-q", "0.5")


def test_an_array_that_a_new_file_links_to_counts_once(grow):
    os.mkdir("data")
    with h5py.File("data/b.h5", "w") as file:
        file["x"] = values("x")
    grow("data")
    for name in "ca":
        with h5py.File(f"data/{name}.h5", "w") as file:
            file["x"], file["y"] = h5py.ExternalLink("b.h5", "x"), values(name)
        grow("data")


def test_damaged_and_foreign_states_are_left_alone(grow, refused):
    write("data/1.npy")
    grow("data")
    whole = Path("s").read_bytes()
    for content, message in (whole[:-9], "damaged"), (b"", "empty"), (b"notes", "no state"):
        Path("s").write_bytes(content)
        assert message in refused("data")
    og.Meter().save("s")
    assert "came from Meter.save" in refused("data")


def test_a_killed_run_goes_on_where_it_was(grow, ogive, opened):
    write(*(f"data/{number}.npy" for number in range(6)))
    program = """if True:
        import os, signal
        from ogive.cli.app import run as main
        from ogive.measure.growing import run
        run.BATCH_SAMPLES, run.SECONDS_BETWEEN_SAVES, run._WORK_PER_SAVE = 2, 0, 0
        add = run.add_files
        def add_files(reducer, data, *rest):
            add(reducer, data, *rest)
            if "4.npy" in data.names:
                os.kill(os.getpid(), signal.SIGKILL)
        run.add_files = add_files
        main(["stats", "data", "--state", "s"])
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    assert ogive("stats", "data", "--state", "s").status == 0
    assert opened == {"4.npy", "5.npy"}
    grow("data")


def test_a_run_waits_for_another_and_keeps_its_data(ogive, monkeypatch):
    write("a/1.npy", "b/2.npy")
    ogive("stats", "a", "--state", "other")
    waiting = threading.Event()
    monkeypatch.setattr(state, "note", lambda _: waiting.set())
    second = threading.Thread(target=ogive, args=("stats", "b", "--state", "s"))
    with state.locked("s"):
        second.start()
        assert waiting.wait(60)
        os.replace("other", "s")
    second.join()
    assert og.Meter.load("s").compute().count == 36


def test_a_growing_prefix_on_s3(grow, refused, ogive, s3):
    write("data/1.png", "data/2.png", "3.png")
    url = s3.upload("data")
    grow(url, "-q", "0.5")
    s3.upload("3.png", "data/3.png")
    s3.proxy.reset()
    assert ogive("stats", url, "--state", "s").status == 0
    assert [request.path.rpartition("/")[2] for request in s3.proxy.downloads()] == ["3.png"]
    grow(url, "-q", "0.5")
    s3.upload("3.png", "data/1.png")
    assert f"{url}/1.png has changed" in refused(url)


def pack(path, *names, dtype=None):
    write(*names, dtype=dtype)
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name in names:
            archive.add(name, Path(name).name)


@pytest.mark.parametrize("paths", ["data", "data/*{}"])
@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
def test_growing_shards(grow, refused, ogive, opened, monkeypatch, suffix, paths):
    monkeypatch.setattr(run, "BATCH_SAMPLES", 1)
    paths = paths.format(suffix)
    pack(f"data/0{suffix}", "b.npy", "a.npy")
    grow(paths, "-q", "0.5")
    pack(f"data/1{suffix}", "c.npy")
    Path(f"data/2{suffix}").write_bytes(b"half of a shard")
    grow(paths, "--skip-bad")
    pack(f"data/2{suffix}", "d.npy")
    opened.clear()
    assert ogive("stats", paths, "--state", "s").status == 0
    assert opened == {f"2{suffix}"}
    grow(paths, "-q", "0.5")
    write("data/loose.npy")
    assert "loose.npy now comes first" in refused("data")
    os.remove("data/loose.npy")
    pack(f"data/0{suffix}", "other.npy")
    assert f"0{suffix} has changed since it was counted" in refused(paths)


def test_shards_of_masks(grow):
    for name in "12":
        pack(f"data/{name}.tar", f"{name}a.png", f"{name}b.png")
        pack(f"masks/{name}.tar", f"mask/{name}a.png", f"mask/{name}b.png", dtype="u1")
        grow("data", "--where", "masks")


def test_images_in_the_rows_of_tables(grow, refused, ogive, opened):
    os.mkdir("data")
    flags = "data", "--kind", "image", "--skip-bad", "--by", "label"
    for name in "123":
        write(f"{name}a.png", f"{name}b.png")
        cells = [Path(f"{name}{x}.png").read_bytes() for x in "ab"] + [b"half"]
        images = [{"bytes": cell, "path": None} for cell in cells]
        table = pd.DataFrame({"image": images, "label": [0, int(name), 0], "other": 1})
        table.to_parquet(f"data/{name}.parquet")
        opened.clear()
        assert ogive("stats", *flags, "--state", "s").status == 0
        assert opened == {f"{name}.parquet"}
        grow(*flags)
    assert "with --by label, but this run has --by other" in refused(*flags[:-1], "other")


def test_a_list_of_files(grow):
    for count in 1, 3:
        write(*(f"{number}.wav" for number in range(count - 1, 2 * count - 1)))
        listed = sorted(Path().glob("*.wav"))
        Path("wav.scp").write_text("".join(f"utt{x.stem} {x}\n" for x in listed))
        grow("--files-from", "wav.scp")


def test_dicom_series(grow, refused, ogive, opened):
    def save(path, study, series, z):
        scan = Dataset()
        scan.file_meta = FileMetaDataset()
        scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        scan.SOPClassUID, scan.StudyInstanceUID = uid.CTImageStorage, f"1.{study}"
        scan.SeriesInstanceUID, scan.ImagePositionPatient = f"2.{series}", [0, 0, z]
        scan.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        scan.set_pixel_data(values(path, dtype="u2"), "MONOCHROME2", 16)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        scan.save_as(path, enforce_file_format=True)

    for name, study in ("a", 1), ("b", 2), ("c", 2):
        for z in range(2):
            save(f"data/{name}/{name}{z}.dcm", study, ord(name), z)
        opened.clear()
        assert ogive("stats", "data", "--state", "s", "--equal-samples").status == 0
        assert name == "c" or opened == {f"{name}0.dcm", f"{name}1.dcm"}
        grow("data", "--equal-samples")
    shutil.copytree("data/a", "data/copy")
    grow("data", "--equal-samples")
    save("data/b/b2.dcm", 2, ord("b"), 2)
    assert "b has gained files since it was counted" in refused("data", "--equal-samples")


def test_no_secret_is_saved(ogive, s3):
    write("1.npy")
    s3.upload("1.npy")
    for token in "hunter2", "hunter3":
        url = s3.web("1.npy").replace("://", f"://me:{token}@") + f"?token={token}"
        assert json.loads(ogive("stats", url, "--state", "s", "--json").out)["count"] == 18
        assert b"hunter" not in Path("s").read_bytes()


def test_no_secret_of_a_mask_is_saved(ogive, s3):
    write("1.png")
    pd.DataFrame({"image": [{"bytes": Path("1.png").read_bytes(), "path": "a"}]}).to_parquet(
        "t.parquet"
    )
    np.save("mask.npy", np.ones((4, 5, 1), bool))
    s3.upload("mask.npy")
    for token in "hunter2", "hunter3":
        flags = "--kind", "image", "--where", s3.web("mask.npy") + f"?token={token}"
        assert ogive("stats", "t.parquet", *flags, "--state", "s").status == 0
        assert b"hunter" not in Path("s").read_bytes()


def test_another_spelling_of_a_url_is_not_counted_again(ogive, refused, s3):
    write("a b.npy")
    url, web = s3.upload("a b.npy"), s3.web("a b.npy")
    for first, second in (url, url.replace("s3:", "s3a:")), (web, web.replace("%20", " ")):
        ogive("stats", first, "--state", "s")
        assert "spell the URL in the same way" in refused(second)
        ogive("stats", second, "--state", "t")
        assert "share 1 input" in ogive("merge", "s", "t").err
        os.remove("s")
        os.remove("t")


def test_no_output_replaces_a_state_that_holds_more(ogive):
    write("1.npy")
    ogive("stats", "1.npy", "-q", "0.5", "--state", "s")
    ogive("stats", "1.npy", "--state", "moments")
    ogive("stats", "1.npy", "-q", "0.5", "--abs", "--state", "magnitudes")
    before = Path("s").read_bytes()
    for flag in "-o", "--html":
        assert "would overwrite a saved state" in ogive("stats", "1.npy", flag, "s").err
    for other in "moments", "magnitudes":
        assert "may hold data that the other states lack" in ogive("merge", other, "-o", "s").err
    assert Path("s").read_bytes() == before


@pytest.mark.parametrize("flags", ["--rtol 0.01", "--max-count 40", "--max-count 40 --each"])
def test_bounds_without_a_state(ogive, flags):
    write("data/1.npy", "data/2.npy")
    found, exact = (
        json.loads(ogive("stats", "data", "-q", "0.9", "--json", *own).out)
        for own in (flags.split(), flags.split()[2:])
    )
    found, exact = (x["each"]["2.npy"] if "each" in x else x for x in (found, exact))
    assert found["rtol"] == (0.01 if "rtol" in flags else 0)
    np.testing.assert_allclose(found["quantiles"], exact["quantiles"], found["rtol"])


def test_merge(ogive, grow):
    write("a/1.png", "b/2.png", "c/3.png")
    for name in "abc":
        ogive("stats", name, "-q", "0.5", "--state", f"{name}.state")
    wanted = ogive("stats", "a", "b", "-q", "0.5")
    assert ogive("merge", "a.state", "b.state", "-o", "s").out == wanted.out
    found = ogive("merge", "a.state", "b.state", "c.state", "-o", "s", "--json")
    assert_same(found, ogive("stats", "a", "b", "c", "-q", "0.5", "--json"))
    write("a/4.png")
    grow("a", "b", "c", "-q", "0.5")
    ogive("stats", "b", "--unit", "-q", "0.5", "--state", "unit.state")
    ogive("stats", "b", "--state", "plain.state")
    Path("notes.txt").write_text("mine")
    for arguments, message in [
        ("a.state s", "a.state and s share 1 input"),
        ("a.state a.state", "are one file"),
        ("a.state unit.state", "with no --unit, but unit.state has --unit"),
        ("a.state plain.state", "with -q 0.5, but plain.state has no -q"),
        ("a.state b.state -o s", "may hold data that the other states lack"),
        ("a.state -o notes.txt", "no state that ogive saved"),
        ("a.state none", "none does not exist"),
    ]:
        status, out, err = ogive("merge", *arguments.split())
        assert (status > 0, out) == (True, "")
        assert message in err
    assert Path("notes.txt").read_text() == "mine"


def test_merge_takes_saved_meters(ogive):
    for name, batch in ("a", [1.0, 2.0]), ("b", [6.0]):
        meter = og.Meter()
        meter.update(batch)
        meter.save(name)
    assert json.loads(ogive("merge", "a", "b", "--json").out)["mean"] == 3
    assert "shared inputs cannot be noticed" in ogive("merge", "a", "b").err


def test_a_state_of_format_1_goes_on(ogive):
    shutil.copy(Path(__file__).parents[1] / "data" / "state-format-1.ogive", "s")
    write("data/1.png")
    found = ogive("stats", "data", "--unit", "--state", "s")
    assert found.out.startswith("2 images")
