"""What only a real process shows: signals, pipes, encodings and imports."""

import os
import pty
import signal
import subprocess
import sys

import pytest

import ogive as og

OGIVE = [sys.executable, "-m", "ogive"]
# Stands for a compilation or a decode that never returns to Python, with a progress bar showing.
STUCK = """
import hashlib, ogive, ogive.cli
from ogive.measure.progress import Progress

def stuck(*args, **options):
    with Progress(2, True) as progress:
        progress.advance(1)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

ogive.summarize = stuck
ogive.cli.main()
"""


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


def test_ctrl_c_abandons_native_code_and_restores_the_cursor(pictures, tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", STUCK, "stats", pictures, "-o", "stats.json"]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as process:
        os.close(terminal)
        try:
            shown = b""
            while b"measuring" not in shown:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while b"\x1b[?25h" not in shown:
                shown += os.read(screen, 4096)
            assert (process.wait(60), process.stdout.read()) == (130, b"")
        finally:
            process.kill()
            os.close(screen)
    assert b"Traceback" not in shown
    assert os.listdir(tmp_path) == ["pictures"]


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
