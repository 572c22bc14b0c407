"""Every `$ ogive ...` line in a console block of the documentation runs, and prints what is shown.

A line that shows no output need only succeed. In shown output, notes and errors come first, and
`...` stands for any text. If Python examples come before a page's first command, they make the
files that its commands read. Other pages get those of `write_data`.
"""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import soundfile
from doc_pages import PAGES, page_name, python_examples, run_doctests
from PIL import Image
from robot_datasets import write_example
from safetensors.numpy import save_file


def examples(page):
    blocks = re.findall(r"^```console\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    parts = (part for block in blocks for part in re.split(r"^\$ ", block, flags=re.M))
    return [part.split("\n", 1) for part in parts if part.startswith("ogive ")]


def trimmed(text):
    return "".join(line.rstrip() + "\n" for line in text.strip("\n").splitlines())


def write_data(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in "astronaut.png", "coffee.png", "chelsea.png", "rocket.jpg":
        shutil.copy(Path(skimage.data.__path__[0], name), tmp_path / "photos")
    (tmp_path / "classes").mkdir()
    for photo in (tmp_path / "photos").iterdir():
        bright = np.asarray(Image.open(photo).convert("L")) > 127
        Image.fromarray(bright.astype(np.uint8)).save(f"classes/{photo.stem}.png")
    Path("trips.csv").write_text(
        "city,km,fare,riders\nOslo,2,9,1\nLima,5,4,3\nOslo,8,30,2\nLima,11,7,1\nLima,3,3,2\n"
    )
    random = np.random.RandomState(0)  # Unlike a Generator's, its stream never changes.
    shapes = {"conv.weight": (64, 3, 7, 7), "fc.weight": (1000, 64), "fc.bias": (1000,)}
    tensors = {x: random.normal(0, 0.05, shape).astype(np.float32) for x, shape in shapes.items()}
    save_file(tensors, "model.safetensors")
    (tmp_path / "speech").mkdir()
    soundfile.write("speech/hiss.flac", random.normal(0, 0.1, (4410, 2)), 44_100)
    (tmp_path / "vit").mkdir()
    Path("vit/preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}'
    )
    write_example("arm")


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=page_name)
def test_console_examples(ogive, page, tmp_path, monkeypatch):
    # The real work of `ogive warmup` takes long, and has a test of its own.
    monkeypatch.setattr("ogive.cli.workload.calls", lambda *_: [lambda: None])
    if setup := python_examples(page.read_text("utf-8").partition("```console")[0]):
        run_doctests(setup, page)
    else:
        write_data(tmp_path)
    for command, shown in examples(page):
        arguments = shlex.split(command, comments=True)[1:]
        status, out, err = ogive(*arguments)
        assert (status != 0) == ("error: " in shown), f"{command}\n{err}"
        wanted, got = trimmed(shown), trimmed(err + out)
        if wanted and not doctest.OutputChecker().check_output(wanted, got, doctest.ELLIPSIS):
            assert got == wanted, command
