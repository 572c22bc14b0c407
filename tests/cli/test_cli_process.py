"""What only a real process shows: pipes, encodings and imports."""

import os
import subprocess
import sys

import pytest

import ogive as og

OGIVE = [sys.executable, "-m", "ogive"]


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["--help"], "warmup"),
        (["stats", "--help"], "--skip-bad"),
        (["--version"], f"ogive {og.__version__}\n"),
    ],
)
def test_help_loads_no_compiler(arguments, shown):
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    ran = subprocess.run([*OGIVE, *arguments], capture_output=True, text=True, env=env, check=True)
    assert shown in ran.stdout
    assert "typer" in ran.stderr
    assert "llvmlite" not in ran.stderr
    assert "numpy" not in ran.stderr


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_quiet_and_the_file_is_saved(pictures, flags):
    expected = og.summarize(pictures, per="C", histogram=True)
    reader, writer = os.pipe()
    os.close(reader)
    command = [*OGIVE, "stats", pictures, "-o", "stats.json", *flags]
    ran = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert ran.returncode == 1
    assert all(b"compiling" in line for line in ran.stderr.splitlines())
    assert og.Stats.load("stats.json") == expected


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_stdout_is_an_error(pictures):
    with open("/dev/full", "w") as full:
        ran = subprocess.run([*OGIVE, "stats", pictures], stdout=full, stderr=subprocess.PIPE)
    assert ran.returncode == 1
    assert ran.stderr.endswith(b"error: cannot write the output: No space left on device\n")


def test_an_ascii_stdout(pictures):
    os.rename(pictures / "gray.png", pictures / "grå.png")
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output([*OGIVE, "stats", pictures, "--each"], env=env).decode("ascii")
    assert r"gr\xe5.png" in out
    assert "###" in out


def test_a_warmup_that_cannot_save_fails(tmp_path):
    (tmp_path / "file").touch()
    env = os.environ | {"OGIVE_CACHE_DIR": str(tmp_path / "file" / "cache")}
    # One call is enough to compile a kernel that cannot be saved.
    program = """
import runpy, ogive
from ogive.cli import workload
workload.calls = lambda *_: [lambda: ogive.median([1.0, 2.0])]
runpy.run_module("ogive", run_name="__main__")
"""
    command = [sys.executable, "-c", program, "warmup", "--dtype", "uint8"]
    ran = subprocess.run(command, capture_output=True, text=True, env=env)
    assert (ran.returncode, ran.stdout) == (1, "")
    assert f"could not be saved in {tmp_path / 'file' / 'cache'}," in ran.stderr
