"""Runs the kernels on the GPU if there is one, and otherwise under Triton's interpreter.

There, every torch tensor stands for one on a GPU, and only NumPy's arrays are the host's.
"""

import os
import pickle
import threading
import warnings
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from ogive.core import devices

INTERPRETED = not torch.cuda.is_available()


def interpret():
    os.environ["TRITON_INTERPRET"], devices.GPU = "1", "cpu"
    import triton.language as tl
    from triton.runtime import interpreter

    convert, patch, patched = interpreter._implicit_cvt, interpreter._patch_lang, set()

    def widened(argument):
        """The compiled kernels take every integer as an int64."""
        if type(argument) is not int:
            return convert(argument)
        return tl.tensor(interpreter.TensorHandle(np.array([argument]), tl.int64), tl.int64)

    def patch_once(function):
        """Redoing this at every call of a function took most of the tests' time."""
        if function.__module__ not in patched:
            patched.add(function.__module__)
            patch(function)
        return SimpleNamespace(restore=lambda: None)

    interpreter._implicit_cvt, interpreter._patch_lang = widened, patch_once
    # It would work out whether each sum overflows, and then ignore the result.
    builder = interpreter.interpreter_builder
    builder.options = replace(builder.options, sanitize_overflow=False)


if INTERPRETED:
    interpret()


def pytest_addoption(parser):
    parser.addoption("--launched", type=Path, help="a folder in which to list the kernels run")


def pytest_collection_modifyitems(items):
    for item in items:
        if INTERPRETED and item.get_closest_marker("hardware"):
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session")
def device():
    return torch.device("cpu") if INTERPRETED else torch.device("cuda", 0)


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
