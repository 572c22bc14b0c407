"""What lets the CPU's tests of operators and pipelines run on a GPU. Import it after `conftest`."""

import numpy as np
import pytest
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

import ogive as og
from ogive.core import devices
from ogive.core.batch import as_sample
from ogive.fn import _random
from ogive.graph import node
from ogive.kernels.emit.elementary import FUNCTIONS

INTERPRETED = devices.GPU == "cpu"


def _by_numpy(name):
    def function(*operands):
        operands = tl.broadcast(*operands) if len(operands) == 2 else operands
        values, first = [x.handle.data for x in operands], operands[0]
        found = getattr(np, name)(*(x.astype(float) for x in values)).astype(values[0].dtype)
        return tl.tensor(TensorHandle(found, first.dtype), first.type)

    return function


def _splat(builder, kind, scalar):
    """The interpreter's own gives a comparison's result the dtype of its operands."""
    return TensorHandle(np.full(kind.shape, scalar.data.item(0), scalar.data.dtype), scalar.dtype)


if INTERPRETED:
    InterpreterBuilder.create_splat = _splat
    # CUDA's library of functions exists only in compiled kernels.
    for name in FUNCTIONS.keys() - {"sqrt", "rsqrt"} | {"fmod"}:
        setattr(libdevice, name, _by_numpy(name))


def to_gpu(x):
    """Return a tensor with an array's values, and its strides as far as torch has such."""
    x = as_sample(x, "the input")
    strides = [abs(stride) // x.itemsize for stride in x.strides]
    if any(stride % x.itemsize for stride in x.strides) or not x.size:
        return torch.from_numpy(x.copy()).to(devices.GPU)
    # The memory starts one value on, so that it is not always aligned.
    first = x.ctypes.data // x.itemsize % 2
    room = np.zeros(first + 1 + np.dot(np.subtract(x.shape, 1), strides).astype(int), x.dtype)
    np.ndarray(x.shape, x.dtype, room, first * x.itemsize, np.abs(x.strides))[...] = x
    return torch.from_numpy(room).to(devices.GPU).as_strided(x.shape, strides, first)


def batch_on_gpu(batch):
    samples = list(map(to_gpu, batch)) if batch._whole is None else to_gpu(batch._whole)
    moved = og.Batch(samples, batch.layout)
    moved._meaning = batch._meaning
    return moved


def from_gpu(result):
    if isinstance(result, tuple):
        return tuple(map(from_gpu, result))
    if isinstance(result, og.Batch):
        assert result.device == "cuda:0"
        return result._downloaded()
    assert devices.on_gpu(result)
    return devices.download(result)


def _moved(x):
    if isinstance(x, og.Batch):
        return batch_on_gpu(x)
    return to_gpu(x) if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" else x


@pytest.fixture
def _through_gpu(monkeypatch):
    """Send the inputs of each eager call and each pipeline to the GPU, and bring results back."""
    at_once, build, advance = node._at_once, og.Pipeline.__init__, og.Pipeline._next

    def eager(declared, inputs, arguments):
        moved = list(map(_moved, inputs))
        if not inputs and declared.draws:  # An input of the shape gives the draws a device.
            shape = arguments.get("shape", ())
            if not isinstance(shape, og.Batch):
                moved, arguments = [to_gpu(np.zeros(shape, bool))], arguments | {"shape": None}
                counts = [len(x) for x in arguments.values() if isinstance(x, og.Batch)]
                moved = [og.Batch(moved * counts[0])] if counts else moved
        if all(a is b for a, b in zip(moved[: declared.data], inputs, strict=False)) and (
            inputs or not moved
        ):
            return at_once(declared, inputs, arguments)
        return from_gpu(at_once(declared, moved, arguments))

    def advanced(pipeline):
        result = advance(pipeline)
        return from_gpu(result) if isinstance(result, tuple) else result

    monkeypatch.setattr(node, "_at_once", eager)
    monkeypatch.setattr(_random, "_FEW", 0)
    monkeypatch.setattr(og.Pipeline, "_next", advanced)
    monkeypatch.setitem(build.__kwdefaults__, "device", "cuda")


def adopt(namespace, module, hardware="", left_out=""):
    """Make a module's tests and fixtures those of another. Some need `hardware` to be quick."""
    assert {f"test_{x}" for x in f"{hardware} {left_out}".split()} <= vars(module).keys()
    for name, test in vars(module).items():
        short = name.removeprefix("test_")
        if short == name:
            if isinstance(test, type(_through_gpu)):
                namespace[name] = test
        elif short not in left_out.split() and not (INTERPRETED and short in hardware.split()):
            namespace[f"{module.__name__}_{short}"] = test
