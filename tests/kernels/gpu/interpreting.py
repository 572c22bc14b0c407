"""Makes Triton's interpreter run the kernels as compiled ones run, and quickly. Import it first.

Every torch tensor then stands for one on a GPU, and only NumPy's arrays are the host's.
"""

import os
from dataclasses import replace
from types import SimpleNamespace

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle

from ogive.core import devices
from ogive.kernels.emit.elementary import FUNCTIONS

_convert, _patch, _patched = interpreter._implicit_cvt, interpreter._patch_lang, set()


def _widened(argument):
    """The compiled kernels take every integer as an int64."""
    if type(argument) is not int:
        return _convert(argument)
    return tl.tensor(TensorHandle(np.array([argument]), tl.int64), tl.int64)


def _patch_once(function):
    """Redoing this at every call of a function would take most of the tests' time."""
    if function.__module__ not in _patched:
        _patched.add(function.__module__)
        _patch(function)
    return SimpleNamespace(restore=lambda: None)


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


devices.GPU = "cpu"
interpreter._implicit_cvt, interpreter._patch_lang = _widened, _patch_once
interpreter.InterpreterBuilder.create_splat = _splat
# It would work out whether each sum overflows, and then ignore the result.
_builder = interpreter.interpreter_builder
_builder.options = replace(_builder.options, sanitize_overflow=False)
# CUDA's library of functions exists only in compiled kernels.
for _name in FUNCTIONS.keys() - {"sqrt", "rsqrt"} | {"fmod"}:
    setattr(libdevice, _name, _by_numpy(_name))
