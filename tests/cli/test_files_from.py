"""`ogive stats --files-from`: plain lists and Kaldi's `wav.scp`."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ogive.cli.app import run


@pytest.fixture(autouse=True)
def _clips(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, frames in ("a.wav", 10), ("b c.wav", 20), ("unlisted.wav", 40):
        soundfile.write(name, np.zeros(frames), 8000)


def names(capsys, *arguments):
    assert run(["stats", "--each", "--json", "--files-from", *arguments]) == 0
    return list(json.loads(capsys.readouterr().out)["each"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_as_editors_save_it(capsys, encoding):
    Path("list.txt").write_bytes("b c.wav\r\n\r\n a.wav \r\n".encode(encoding))
    assert names(capsys, "list.txt") == ["b c.wav", "a.wav"]
    assert names(capsys, "list.txt", "unlisted.wav") == ["unlisted.wav", "b c.wav", "a.wav"]


@pytest.mark.parametrize("source", ["wav.scp", "-"])
def test_keys_name_the_samples(capsys, monkeypatch, tmp_path, source):
    text = f"utt1\tb c.wav\nutt2 {(tmp_path / 'a.wav').as_uri()}\n".encode()
    Path("wav.scp").write_bytes(text)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text)))
    assert names(capsys, source) == ["utt1", "utt2"]


def test_a_repeated_path_gets_a_note(capsys):
    Path("wav.scp").write_text("x a.wav\ny a.wav\n")
    assert run(["stats", "--files-from", "wav.scp"]) == 0
    assert "repeats a path on 1 line" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x a.wav\n\ny touch ran |\n", "line 3 of wav.scp ends in |"),
        ("x feats.ark:123\n", "offset into a Kaldi archive ('feats.ark:123')"),
        ("x a.wav\nx b c.wav\n", "repeats the key 'x' of line 1"),
        ("a.wav\n", "no path"),
        ("x gone.wav\n", "gone.wav"),
        ("\n", "lists no files"),
        ("RIFF\0\0", "NUL bytes"),
    ],
)
def test_bad_lists(capsys, text, message):
    Path("wav.scp").write_text(text)
    assert run(["stats", "--files-from", "wav.scp"]) != 0
    assert message in " ".join(capsys.readouterr().err.split())
    assert not Path("ran").exists()


def test_a_missing_list_and_one_that_would_be_overwritten(capsys):
    assert run(["stats", "--files-from", "list.txt"]) != 0
    assert "cannot read the list list.txt" in capsys.readouterr().err
    Path("list.txt").write_text("a.wav\n")
    assert run(["stats", "--files-from", "list.txt", "-o", "list.txt"]) != 0
    assert Path("list.txt").read_text() == "a.wav\n"
