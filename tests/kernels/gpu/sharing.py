"""Taking the CPU's tests and their inputs to the GPU."""

import numpy as np
import pytest
import torch

from ogive.core import devices
from ogive.core.samples import as_sample

INTERPRETED = not torch.cuda.is_available()
_FIXTURE = type(pytest.fixture(lambda: None))


def to_gpu(x):
    """Return a tensor with an array's values, and its strides as far as torch has such."""
    x = as_sample(x.numpy() if isinstance(x, torch.Tensor) else x, "the input")
    strides = [abs(stride) // x.itemsize for stride in x.strides]
    if any(stride % x.itemsize for stride in x.strides) or not x.size:
        return torch.from_numpy(x.copy()).to(devices.GPU)
    # The memory starts one value on, so that it is not always aligned.
    first = x.ctypes.data // x.itemsize % 2
    room = np.zeros(first + 1 + np.dot(np.subtract(x.shape, 1), strides).astype(int), x.dtype)
    np.ndarray(x.shape, x.dtype, room, first * x.itemsize, np.abs(x.strides))[...] = x
    return torch.from_numpy(room).to(devices.GPU).as_strided(x.shape, strides, first)


def adopt(namespace, module, hardware="", left_out=""):
    """Make a module's tests and fixtures those of another. Some need `hardware` to be quick."""
    assert {f"test_{x}" for x in f"{hardware} {left_out}".split()} <= vars(module).keys()
    for name, test in vars(module).items():
        short = name.removeprefix("test_")
        if short == name:
            if isinstance(test, _FIXTURE):
                namespace[name] = test
        elif short not in left_out.split() and not (INTERPRETED and short in hardware.split()):
            namespace[f"{module.__name__}_{short}"] = test
