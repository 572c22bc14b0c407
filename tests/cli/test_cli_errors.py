"""Bad calls and bad data: the exit status, and a message that names flags."""

import os
import shlex

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import ogive as og


@pytest.fixture(autouse=True)
def _files(pictures, tmp_path):
    np.savez("mixed.npz", a=np.zeros((2, 3)), b=np.zeros((2, 3), np.int8))
    np.savez("shapes.npz", a=np.zeros((2, 3)), b=np.zeros((2, 4)))
    save_file({"steps": np.zeros(2, np.int64)}, "steps.safetensors")
    Image.fromarray(np.zeros((2, 2), np.uint16)).save("unit=True per kind.png")
    (tmp_path / "broken.jpg").write_bytes(b"")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("stats", 2, "give a PATH"),
        ("stats pictures --colour rgb", 2, "--colour"),
        ("stats pictures -q 90", 2, "-q must lie in [0, 1], but one is 90; for that percentile"),
        ("stats pictures -q 0.5,half", 2, "-q takes levels"),
        ("stats pictures --per X", 2, "--per takes"),
        ("stats pictures --per 3", 2, "--per 3 is out of range"),
        ("stats shapes.npz --per C", 2, "--per C needs images"),
        ("stats pictures --method best", 2, "--method must be one of linear"),
        ("stats pictures --ddof -1", 2, "--ddof must"),
        ("stats pictures --kind sound", 2, "--kind must"),
        ("stats pictures --color red", 2, "--color must"),
        ("stats pictures --nodata red", 2, "--nodata takes"),
        ("stats pictures --memory lots", 2, "--memory is bytes"),
        ("stats pictures --memory 1kB", 2, "--memory must"),
        ("stats pictures --threads 0 --each", 2, "--threads must"),
        ("stats pictures --select cat", 2, "--select 'cat' matches nothing"),
        ("stats pictures --exclude '*'", 2, "--exclude '*' leaves nothing"),
        ("stats broken.jpg -o gone/stats.json", 2, "its folder does not exist"),
        ("stats broken.jpg -o pictures", 2, "it is a folder"),
        ("stats broken.jpg -o -", 2, "--json"),
        ("warmup --dtype complex64", 2, "--dtype must"),
        ("stats gone", 1, "error: no such file or folder: 'gone'"),
        ("stats broken.jpg", 1, "broken.jpg: it is empty; --skip-bad"),
        ("stats broken.jpg pictures --each", 1, "broken.jpg: it is empty; --skip-bad"),
        ("stats broken.jpg --skip-bad", 1, "skipped as broken"),
        ("stats broken.jpg --skip-bad --each", 1, "skipped as broken"),
        ("stats pictures --kind array", 1, "change --kind"),
        ("stats pictures unit*", 1, "but unit=True per kind.png is 16-bit, so their pixels are"),
        ("stats pictures unit*", 1, "; --unit maps each"),
        ("stats mixed.npz", 1, "--select or --exclude one"),
        ("stats mixed.npz --unit", 1, "error: --unit is ambiguous for b"),
        ("stats shapes.npz --per 1", 1, "--per needs them alike"),
        ("stats steps.safetensors", 1, "use --select '*'"),
    ],
)
def test_refusals(ogive, command, status, message):
    ran = ogive(*shlex.split(command))
    assert (ran.status, ran.out) == (status, "")
    assert message in ran.err
    assert "summarize" not in ran.err


def test_notes_name_flags(ogive):
    save_file({"w": np.zeros(2), "steps": np.zeros(2, np.int64)}, "model.safetensors")
    assert "; --select reads them" in ogive("stats", "model.safetensors").err
    err = ogive("stats", "pictures", "shapes.npz", "--exclude", "cat").err
    assert "; --kind chooses which" in err
    assert "note: --exclude 'cat' matches nothing" in err


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_output_never_replaces_an_input(ogive, pictures, link):
    before = (output := pictures / "gray.png").read_bytes()
    if link:
        link(output, output := "stats.json")
    assert ogive("stats", pictures, "-o", output).status == 2
    assert (pictures / "gray.png").read_bytes() == before


def test_bad_data_leaves_an_earlier_output_alone(ogive, tmp_path):
    (output := tmp_path / "stats.json").write_text("earlier")
    assert ogive("stats", "broken.jpg", "-o", output).status == 1
    assert output.read_text() == "earlier"


def test_a_full_disk_still_shows_the_table(ogive, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, out, err = ogive("stats", "pictures", "-o", "stats.json")
    assert (status, err) == (1, "error: cannot write stats.json: No space left on device\n")
    assert "Normalize" in out
    assert not os.path.exists("stats.json")


def test_running_out_of_memory(ogive, monkeypatch):
    def exhausted(*args, **options):
        raise MemoryError

    monkeypatch.setattr(og, "summarize", exhausted)
    status, _, err = ogive("stats", "pictures")
    assert status == 1
    assert err.startswith("error: out of memory")
