"""Runs the kernels on the GPU if there is one, and otherwise under Triton's interpreter."""

import os
import pickle
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from sharing import INTERPRETED

if INTERPRETED:
    import interpreting  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--launched", type=Path, help="a folder in which to list the kernels run")


def pytest_collection_modifyitems(items):
    for item in items:
        if INTERPRETED and item.get_closest_marker("hardware"):
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session")
def device():
    return torch.device("cpu") if INTERPRETED else torch.device("cuda", 0)


@pytest.fixture
def downloads(monkeypatch):
    """Make parts small, so that a block takes several, and check that the test downloads some."""
    from ogive.stats.plans import retain

    calls, on_host = [], retain.on_host
    monkeypatch.setattr(retain, "_SPILLED", 200)
    monkeypatch.setattr(retain, "on_host", lambda *args: calls.append(1) or on_host(*args))
    yield
    assert calls


@pytest.fixture(scope="session", autouse=True)
def launched(request):
    """Every version of a kernel that has run, for `compile_launched.py`."""
    from ogive.kernels.gpu.launch import Kernel

    versions, run = set(), Kernel.run
    alone = threading.RLock()  # The interpreter keeps the program's number in a global.

    def recorded(kernel, version, *rest):
        versions.add((kernel.module, kernel.name, version))
        with alone, np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            run(kernel, version, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "run", recorded)
        yield versions
    if folder := request.config.getoption("--launched"):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{os.getpid()}.pickle").write_bytes(pickle.dumps(versions))
