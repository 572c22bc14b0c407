from typing import NamedTuple

import pytest
from PIL import Image

from ogive.cli.app import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def ogive(capsys):
    """Run a command in this process. Whether kernels were cached is left out of stderr."""

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        lines = [line for line in err.splitlines(True) if "compiling kernels" not in line]
        return Ran(status, out, "".join(lines))

    return call


@pytest.fixture
def pictures(tmp_path):
    """A folder whose channels have means 50, 75 and 150."""
    (folder := tmp_path / "pictures").mkdir()
    Image.new("RGB", (4, 2), (0, 50, 200)).save(folder / "color.png")
    Image.new("L", (4, 2), 100).save(folder / "gray.png")
    return folder
