"""Errors and notes name flags where the library's own messages name arguments.

`tests/data/cli-messages.txt` holds commands, each followed by exactly what it prints on stderr.
"""

import os
import pickle
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
import zarr
from PIL import Image
from safetensors.numpy import save_file

import ogive as og
from ogive.cli.messages import explained
from ogive.core.errors import OgiveError

TRANSCRIPT = Path(__file__).parents[1] / "data" / "cli-messages.txt"
CASES = [case.partition("\n")[::2] for case in f"\n{TRANSCRIPT.read_text()}".split("\n$ ")[1:]]
LONG = 2**53 + 1
FILLER = "1,2.5\n" * 30_000
"""Enough rows that what lies between two runs of them is seen only when it is read."""
TABLES = {
    "ab": "a,b\n1,2\n",
    "ac": "a,c\n1,2\n",
    "ab-text": "a,b\n1,x\n",
    "lone": "a:b\nx:y\n",
    "index": ",a\n0,1\n",
    "index-only": ",a\n0,x\n",
    "long": f"a,b\n{LONG},1.5\n",
    "late-long": f"a,b\n{FILLER}{LONG},1\n{FILLER}",
    "late-text": f"a,b\n{FILLER}x,1\n{FILLER}",
    "late-fraction": f"a,b\n{LONG},1\n" + "1,2\n" * 40_000 + "1,2.5\n" + "1,2\n" * 40_000,
    "late-wide": f"a\n{LONG}\n" + "1\n" * 80_000 + "2.5\n" + "1\n" * 80_000,
    "late-doubt": "a;b\n" + "1;2\n" * 40_000 + "1;2.500\n" + "1;2\n" * 40_000,
    "title": "Results\n\na,b,c\n1,2,3\n4,5,6\n",
    "headless": "1,2\n3,4\n",
    "years": "2020,2021\n3,4\n5,6\n",
    "units": "a,b\nm,s\n1,2\n3,4\n",
    "rivals-spaces": "1  2,5\n3  4,5\n",
    "points": "a,b\n1.234,2\n",
    "commas": 'a,b\n"1,234",2\n',
    "decimal-commas": 'a,b\n"1,5",2\n',
    "spaced": "a,b\n1 234,2\n",
    "doubt": "a;b\n1.234;2\n",
    "apostrophes": "a,b\n1,2\n3,4\n'x,y',5\n",
    "ragged": "a,b\n1,2,3\n4,5\n6,7\n8,9\n",
    "stray-quote": "a,b\n" + "x,1\n" * 50 + '"x,2\ny",3\n5" pipe,4\n',
    "joining-quotes": "a,b\n" + "x,1\n" * 50 + '"x,2\ny",3\n',
    "open-quote": "a,b\n" + "x,1\n" * 50 + '"x,2\n',
}


def write_files():
    for name, text in TABLES.items():
        Path(f"{name}.csv").write_text(text)
    os.mkdir("both")
    np.save("both/a.npy", np.zeros((2, 3)))
    for name in "both/a.png", "both/b.png":
        Image.new("L", (2, 2)).save(name)
    Image.fromarray(np.zeros((2, 2), np.uint16)).save("deep.png")
    np.savez("mixed.npz", a=np.zeros((2, 3)), b=np.zeros((2, 3), np.int8))
    np.savez("shapes.npz", a=np.zeros((2, 3)), b=np.zeros((2, 4)))
    torch.save({"w": torch.zeros(2)}, "archive.npz")
    torch.save({"w": torch.zeros(2, dtype=torch.complex64)}, "complex.pt")
    zarr.create_array("complex.zarr", shape=(2,), dtype="complex64")
    save_file({"w": np.zeros(2, np.complex64)}, "complex.safetensors")
    save_file({"steps": np.zeros(2, np.int64)}, "steps.safetensors")
    save_file({"weight": np.ones((2, 2)), "steps": np.zeros(2, np.int64)}, "model.safetensors")
    save_file({"weight": np.full((2, 2), np.nan)}, "nan.safetensors")
    for name, rate, channels in ("slow", 8000, 1), ("fast", 16000, 1), ("stereo", 8000, 2):
        soundfile.write(f"{name}.wav", np.zeros((8, channels)), rate)
    lists = [[1.0, 2.0]] * 2000 + [[1.0], [1.0, 2.0, 3.0]]
    pq.write_table(pa.table({"a": lists}), "lists.parquet")
    pq.write_table(pa.table({"a": [LONG], "b": [1.5]}), "long.parquet")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(made := tmp_path_factory.mktemp("messages"))
        write_files()
    return made


@pytest.mark.parametrize(("command", "expected"), CASES, ids=[command for command, _ in CASES])
def test_what_a_command_says(ogive, folder, monkeypatch, command, expected):
    monkeypatch.chdir(folder)
    said = ogive(*shlex.split(command)).err.replace(f"{folder}{os.sep}", "")
    assert said.splitlines() == expected.splitlines()


@pytest.mark.parametrize(
    "name", ["x; header=0 y", "x; select it alone, or exclude it", "x; mono=True averages"]
)
def test_a_name_is_never_taken_for_an_argument(ogive, name):
    Path("a.csv").write_text(f'"{name}",b\nx,1\n')
    assert f"({name}: text" in ogive("stats", "a.csv").err
    Path(f"{name}.npy").touch()
    assert f"{name}.npy: it is empty" in ogive("stats", f"{name}.npy").err


@pytest.mark.parametrize("glob", ["cat", "a b", "it's", "it's $HOME", "a\\b", "'\"", "none"])
def test_a_shell_reads_a_printed_value_back(ogive, pictures, glob):
    said = ogive("stats", pictures, "--select", glob).err.removeprefix("error: ")
    printed = said.partition(" matches nothing")[0]
    assert shlex.split(printed) == ["--select", glob]
    assert not printed.startswith('--select "') or "$" not in printed


@pytest.mark.parametrize(
    ("name", "options", "python", "command_line"),
    [
        ("doubt.csv", {}, "decimal='.' reads", "--decimal '.' reads"),
        ("late-text.csv", {}, "or exclude it", "or --exclude it"),
        ("mixed.npz", {"per": 5}, "per=5 is", "--per 5 is"),
        ("archive.npz", {}, "out of select", "out of --select"),
    ],
)
def test_an_error_keeps_its_arguments_when_pickled(folder, name, options, python, command_line):
    with pytest.raises(OgiveError) as caught:
        og.summarize(folder / name, **options)
    error = pickle.loads(pickle.dumps(caught.value))
    assert python in str(error) == str(caught.value)
    assert command_line in explained(error)
