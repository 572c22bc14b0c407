"""The cache of machine code only ever saves time."""

import gc
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import platformdirs
import pytest

import ogive
from ogive.kernels.compiler import cache, machine, source

PROGRAM = """
import logging, sys, numpy as np
from ogive.kernels import finish, methods
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message).9s")
print(finish.positions(methods.METHODS["lower"], np.array([9]), np.array([0.5]))[0][0, 0])
"""
COMPILED, LOADED = ["compiling", "4"], ["4"]
PLACES = "OGIVE_CACHE_DIR", "NUMBA_CACHE_DIR"


def start(prelude="", **variables):
    environment = {name: value for name, value in os.environ.items() if name not in PLACES}
    environment |= {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-c", prelude + PROGRAM]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    text = process.communicate()[0]
    assert process.returncode == 0
    return text.split()


def run(*prelude, **variables):
    return output(start(*prelude, **variables))


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "is_current", lambda: True)  # Even if a file is edited meanwhile.
    monkeypatch.setenv("OGIVE_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def install(tmp_path):
    """A copy of the package, with nothing cached beside it."""
    copy = tmp_path / "site" / "ogive"
    shutil.copytree(Path(ogive.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


@pytest.mark.parametrize("variable", PLACES)
def test_a_second_process_compiles_nothing(variable, tmp_path):
    folder = tmp_path / "new" / "café cache"
    assert [run(**{variable: folder}) for _ in range(2)] == [COMPILED, LOADED]
    assert len(list(folder.glob("*/*"))) == 2  # The kernel and the entry point.


def test_ogives_variable_comes_before_numbas(place, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(place / "numba"))
    cache.cached("kernel", lambda: b"code")
    assert [path.parent.parent for path in place.rglob("kernel")] == [place]


def test_damaged_machine_code_is_never_run(tmp_path):
    assert run(OGIVE_CACHE_DIR=tmp_path) == COMPILED
    for path in tmp_path.glob("*/*"):
        whole = path.read_bytes()
        path.write_bytes(whole[:200] + bytes(400) + whole[600:])
    assert [run(OGIVE_CACHE_DIR=tmp_path) for _ in range(2)] == [COMPILED, LOADED]


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved, _: b"",
        lambda saved, _: saved[:32],
        lambda saved, _: saved[:-1],
        lambda saved, _: saved + b"\0",
        lambda saved, _: bytes([saved[0] ^ 1]) + saved[1:],
        lambda saved, another: another,
    ],
)
def test_any_damage_costs_one_compile(damage, place):
    cache.cached("another", lambda: b"other code")
    cache.cached("kernel", lambda: b"first")
    (path,) = place.glob("*/kernel")
    path.write_bytes(damage(path.read_bytes(), path.with_name("another").read_bytes()))
    assert cache.cached("kernel", lambda: b"second") == b"second"
    assert cache.cached("kernel", lambda: b"third") == b"second"


def test_a_write_that_fails_leaves_no_file(place, monkeypatch):
    def full(_):
        raise OSError("no space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert cache.cached("kernel", lambda: b"code") == b"code"
    assert not list(place.glob("*/*"))


def test_a_place_that_cannot_be_a_folder(place, monkeypatch):
    (place / "file").touch()
    monkeypatch.setenv("OGIVE_CACHE_DIR", str(place / "file"))
    assert cache.cached("kernel", lambda: b"code") == b"code"


def test_processes_may_fill_one_cache_at_once(tmp_path):
    processes = [start(OGIVE_CACHE_DIR=tmp_path) for _ in range(4)]
    assert [output(process)[-1] for process in processes] == ["4"] * 4
    assert run(OGIVE_CACHE_DIR=tmp_path) == LOADED
    assert len(list(tmp_path.glob("*/*"))) == 2


# Permissions do not bind root, so these refuse every change under a folder.
READ_ONLY = """
import os, sys
def refuse(event, arguments):
    writes = event in ("os.mkdir", "os.utime") or event == "open" and arguments[2] & os.O_CREAT
    if writes and str(arguments[0]).startswith({folder!r}):
        raise PermissionError("read-only")
sys.addaudithook(refuse)
"""


def test_a_read_only_cache_is_used(tmp_path):
    read_only = READ_ONLY.format(folder=str(tmp_path))
    assert [run(read_only, OGIVE_CACHE_DIR=tmp_path) for _ in range(2)] == [COMPILED, COMPILED]
    run(OGIVE_CACHE_DIR=tmp_path)
    assert run(read_only, OGIVE_CACHE_DIR=tmp_path) == LOADED


@pytest.mark.skipif(sys.platform != "linux", reason="names the user's cache as Linux does")
def test_the_cache_is_beside_the_package_or_else_the_users(install, tmp_path):
    read_only = READ_ONLY.format(folder=str(install))

    def as_user(name, *prelude):
        return run(*prelude, PYTHONPATH=install.parent, XDG_CACHE_HOME=tmp_path / name)

    assert [as_user("one", read_only), as_user("one", read_only)] == [COMPILED, LOADED]
    assert as_user("builder") == COMPILED
    assert as_user("two", read_only) == LOADED
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one", "site"]


def test_a_user_without_a_home_leaves_nothing_in_the_working_folder(monkeypatch):
    for variable in PLACES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: Path("~/.cache/ogive"))
    assert [folder.is_absolute() for folder in cache._folders()] == [True]


@pytest.mark.parametrize("edited", ["core/dtypes.py", "kernels/compiler/values.py"])
def test_an_edit_to_any_file_that_kernels_use_compiles_again(edited, install, tmp_path):
    variables = {"PYTHONPATH": install.parent, "OGIVE_CACHE_DIR": tmp_path / "cache"}
    run(**variables)
    with (install / edited).open("a") as file:
        file.write("# Edited.\n")
    assert run(**variables) == COMPILED


def test_an_upgrade_under_a_running_process_is_not_cached(install, tmp_path):
    upgrade = f"""
import pathlib, time, ogive.kernels.finish
time.sleep(0.05)
path = pathlib.Path({str(install / "kernels/cpu/ranks.py")!r})
path.write_text("# Every line has moved.\\n" + path.read_text())
"""
    variables = {"PYTHONPATH": install.parent, "OGIVE_CACHE_DIR": tmp_path / "cache"}
    assert run(upgrade, **variables) == COMPILED
    assert not (tmp_path / "cache").exists()


def test_a_zipped_install_runs_and_is_not_cached(install, tmp_path):
    archive = shutil.make_archive(tmp_path / "zipped", "zip", install.parent)
    assert run(PYTHONPATH=archive, OGIVE_CACHE_DIR=tmp_path / "cache") == COMPILED
    assert not (tmp_path / "cache").exists()


def test_any_spelling_of_the_installs_path_is_cached(install, tmp_path):
    prelude = f"import sys; sys.path.insert(0, {str(install.parent) + '/./'!r})"
    assert [run(prelude, OGIVE_CACHE_DIR=tmp_path) for _ in range(2)] == [COMPILED, LOADED]


def test_the_digest_covers_every_module_that_the_kernels_import():
    code = """
import importlib, pkgutil, sys, ogive.kernels.cpu as cpu
for module in pkgutil.iter_modules(cpu.__path__, "ogive.kernels.cpu."):
    importlib.import_module(module.name)
print(*(module.__file__ for name, module in sys.modules.items() if name[:6] == "ogive."), sep="\\n")
"""
    files = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(files) > 40
    assert set(files) <= set(map(str, source.files()))


def test_old_versions_are_pruned_and_nothing_else(place):
    def folder(name, days):
        (place / name).mkdir()
        (place / name / "kernel").touch()
        os.utime(place / name, (used := time.time() - days * 86400, used))
        return name

    versions = [folder(f"ogive-kernels-{days:016x}", days) for days in range(12)]
    strangers = [folder("numba_module_1234", 400), folder("ogive-kernels-notes", 400)]
    cache.cached("kernel", lambda: b"code")
    kept = {cache._version(), *versions[: cache.KEPT_VERSIONS - 1], *strangers}
    assert set(os.listdir(place)) == kept

    for name in kept - {*versions[:2], *strangers}:
        shutil.rmtree(place / name)
    folder("ogive-kernels-" + "f" * 16, cache.KEPT_DAYS + 1)
    cache.cached("kernel", lambda: b"code")
    assert set(os.listdir(place)) == {cache._version(), *versions[:2], *strangers}


def test_using_a_version_keeps_it_young(place):
    cache.cached("kernel", lambda: b"code")
    os.utime(folder := place / cache._version(), (0, 0))
    cache.cached("kernel", lambda: b"code")
    assert folder.stat().st_mtime > time.time() - 3600


@pytest.mark.parametrize("enabled", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was(enabled):
    (gc.enable if enabled else gc.disable)()
    try:
        with pytest.raises(KeyError), machine.compiling():
            raise KeyError
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
