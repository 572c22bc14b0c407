"""Ctrl-C, SIGTERM and SIGHUP each end a command with its own status, and leave no file behind."""

import json
import os
import select
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from signal import SIGHUP, SIGINT, SIGTERM

import numpy as np
import pytest
from robot_datasets import write_example
from safetensors.numpy import save_file

import ogive as og

# The alarm ends a child that nothing else has, even if the tests themselves are killed.
PRELUDE = """
import hashlib, os, signal, time, ogive, ogive.cli
from pathlib import Path
from ogive.core import atomic

signal.alarm(120)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

def stall(*args, **options):
    os.write(1, b"stalled")
    while not os.path.exists("go"):
        time.sleep(0.01)
"""
IN_A_WRITE = """
def fsync(descriptor):
    if any(Path().rglob(".ogive-*")):  # It is an output, and not a kernel for the cache.
        stall()

os.fsync = fsync
"""
# Stands for a compilation or a decode that never returns to Python, with a progress bar showing.
IN_NATIVE_CODE = """
from ogive.core.progress import Progress

def stuck(*args, **options):
    with Progress(2, True) as progress:
        progress.advance(1)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

ogive.summarize = stuck
"""
PRUNE = "prune model.safetensors --amount 0.5 -o"


@contextmanager
def started(setup, command, stderr=subprocess.PIPE):
    program = [sys.executable, "-c", f"{PRELUDE}{setup}\nogive.cli.main()", *command.split()]
    env = os.environ | {"TERM": "xterm", "TMPDIR": os.getcwd()}
    with subprocess.Popen(program, stdout=subprocess.PIPE, stderr=stderr, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(descriptor, wanted):
    shown = b""
    while wanted not in shown:
        assert select.select([descriptor], [], [], 60)[0], shown
        more = os.read(descriptor, 4096)
        assert more, shown
        shown += more
    return shown


def send_when_stalled(process, number):
    read_until(process.stdout.fileno(), b"stalled")
    process.send_signal(number)


def everything():
    return {x: x.is_file() and x.read_bytes() for x in Path().rglob("*")}


@pytest.fixture(autouse=True)
def _inputs(_in_an_empty_folder, pictures):
    save_file({"weight": np.arange(9, dtype="f4").reshape(3, 3)}, "model.safetensors")
    og.summarize(pictures, per="C").save("stats.json")
    Path("config.json").write_text(json.dumps({"image_mean": [0.5] * 3}))
    write_example("arm")


@pytest.mark.parametrize(
    ("command", "number"),
    [
        (f"{PRUNE} out.safetensors", SIGINT),
        (f"{PRUNE} out.safetensors", SIGTERM),
        (f"{PRUNE} folder", SIGHUP),
        ("stats pictures -o stats.json", SIGTERM),
        ("export huggingface stats.json config.json", SIGTERM),
        ("export lerobot arm", SIGTERM),
    ],
)
def test_a_write_that_is_stopped_leaves_nothing(command, number):
    before = everything()
    with started(IN_A_WRITE, command) as process:
        send_when_stalled(process, number)
        assert process.wait(60) == 128 + number
        assert all(line.startswith(b"note: ") for line in process.stderr)
    assert everything() == before


def test_scratch_files_and_the_drafts_of_abandoned_threads_are_removed():
    setup = """
def compiling(*args, **options):
    with atomic.new_file("kernel"):
        stall()

ogive.summarize = compiling
"""
    before = everything()
    with started(setup, "warmup --dtype uint8") as process:
        send_when_stalled(process, SIGTERM)
        assert process.wait(60) == 143
    assert everything() == before


def test_a_second_signal_does_not_stop_the_cleanup():
    setup = """
import shutil
remove = shutil.rmtree

def signalled(*args, **options):
    shutil.rmtree = remove
    signal.raise_signal(signal.SIGTERM)

shutil.rmtree = signalled
"""
    before = everything()
    with started(IN_A_WRITE + setup, f"{PRUNE} folder") as process:
        send_when_stalled(process, SIGTERM)
        assert process.wait(60) == 143
    assert everything() == before


def test_a_signal_that_lands_in_a_finalizer_is_not_lost():
    setup = """
class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

os.fsync = lambda _: Finalized() and None
"""
    before = everything()
    with started(setup, "export huggingface stats.json config.json") as process:
        assert process.wait(60) == 143
    assert everything() == before


def test_under_nohup_a_command_outlives_its_terminal():
    setup = IN_A_WRITE + "signal.signal(signal.SIGHUP, signal.SIG_IGN)"
    with started(setup, f"{PRUNE} out.safetensors") as process:
        send_when_stalled(process, SIGHUP)
        Path("go").touch()
        assert process.wait(60) == 0
    assert os.path.getsize("out.safetensors") == os.path.getsize("model.safetensors")


@pytest.mark.parametrize("number", [SIGINT, SIGTERM])
def test_native_code_is_abandoned_and_the_cursor_restored(number):
    before = everything()
    screen, terminal = os.openpty()
    with (
        open(screen, "rb", 0),
        open(terminal, "wb", 0),
        started(IN_NATIVE_CODE, "stats pictures -o new.json", terminal) as process,
    ):
        shown = read_until(screen, b"measuring")
        process.send_signal(number)
        shown += read_until(screen, b"\x1b[?25h")
        assert (process.wait(60), process.stdout.read()) == (128 + number, b"")
    assert b"Traceback" not in shown
    assert everything() == before


def test_a_call_from_python_installs_no_handler(ogive):
    before = [signal.getsignal(number) for number in (SIGINT, SIGTERM, SIGHUP)]
    assert ogive(*PRUNE.split(), "out.safetensors").status == 0
    assert [signal.getsignal(number) for number in (SIGINT, SIGTERM, SIGHUP)] == before
