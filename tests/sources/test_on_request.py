"""Formats that are read on request leave the result of a folder of other formats as it is."""

from pathlib import Path

import numpy as np
import pytest

import ogive as og
from ogive.sources import formats


@pytest.fixture
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """One `.npy` array, and more files of two formats that are read on request."""
    for kind, extension in ("array", ".more"), ("volume", ".scan"):
        added = formats.Format(kind, "npy", extension, on_request=True)
        monkeypatch.setitem(formats.BY_EXTENSION, extension, added)
    for name in "a.npy", "b.more", "c.more", "d.scan", "e.scan", "f.scan":
        with (tmp_path / name).open("wb") as file:
            np.save(file, np.zeros((2, 2, 2)))
    return tmp_path


@pytest.mark.parametrize(
    ("paths", "kind", "expected"),
    [
        ([""], None, "a"),
        (["*"], None, "a"),
        ([""], "array", "a"),
        ([""], "volume", "def"),
        (["*.more"], None, "bc"),
        (["*.npy", "*.more"], None, "abc"),
        (["a.npy", "c.more"], None, "ac"),
    ],
)
def test_what_is_read(folder: Path, paths: list[str], kind: str | None, expected: str) -> None:
    dataset = og.open([folder / path for path in paths], kind=kind)
    assert "".join(name[0] for name in dataset.names) == expected


def test_the_note_says_how_to_ask(folder: Path, caplog: pytest.LogCaptureFixture) -> None:
    og.open(folder)
    assert "left out 5 files (b.more, c.more, d.scan and 2 more)" in caplog.text
    assert "'**/*.more'" in caplog.text
    og.open([folder / "a.npy", folder / "?.s*"])
    assert "kind='volume' chooses them" in caplog.text.replace('"', "'")


def test_they_are_read_when_alone(folder: Path) -> None:
    (folder / "a.npy").unlink()
    assert og.open(folder).names == ("d.scan", "e.scan", "f.scan")
