from typing import NamedTuple

import numpy as np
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


@pytest.fixture
def trips(tmp_path):
    """A table with a mask, weights and two columns of labels. One city's name looks like markup."""
    (tmp_path / "trips.csv").write_text(
        "city,km,fare,riders,paid,year\n"
        "Oslo,2,9,1,1,2023\nOslo,8,30,2,1,2024\n"
        "[red]<i>,5,4,3,1,2023\n[red]<i>,11,7,1,1,2024\n[red]<i>,3,3,2,0,2024\n"
    )


@pytest.fixture
def labelled_scenes(tmp_path):
    """The folders `scenes` and `classes`. It gives the pixels and labels of each scene as rows."""
    random, found = np.random.default_rng(0), {}
    for folder in "scenes", "classes":
        (tmp_path / folder).mkdir()
    for name, height in ("a_1", 9), ("a_10", 3), ("a_2", 5), ("b", 7):
        labels = random.integers(0, 3, (height, 8), np.uint8)
        pixels = random.integers(0, 100, (height, 8, 3), np.uint8) + 60 * labels[..., None]
        Image.fromarray(pixels).save(tmp_path / "scenes" / f"{name}.png")
        Image.fromarray(labels).save(tmp_path / "classes" / f"{name}_mask.png")
        found[f"{name}.png"] = pixels.reshape(-1, 3), labels.ravel()
    return found
