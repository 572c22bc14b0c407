"""Compiling kernels from text. The compiler reads source, so each is written to a file first."""

import importlib.util
import itertools
import textwrap

from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.machine import Passes

HEADER = """\
import math
import numpy as np
from typing import NamedTuple
from ogive.kernels.compiler import vectors as v
from ogive.kernels.compiler.arguments import OtherKernel, call_kernel
from ogive.kernels.compiler.arithmetic import wrapped
from ogive.kernels.compiler.arrays import compress, get, load, load_some, put, store
from ogive.kernels.compiler.roles import inline, routine
from ogive.kernels.cpu.annotations import *
"""
_numbers = itertools.count()


def module_of(source, folder):
    path = folder / f"snippet_{next(_numbers)}.py"
    path.write_text(HEADER + textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def kernel_of(source, folder, checked=False, dtype=None):
    """Return the function `f` of some source, compiled."""
    return Kernel(module_of(source, folder).f, Passes.CLEAN_UP, checked)[dtype]


def function_of(body, parameters="a: int, b: int, x: float, ints: Ints"):
    """Return the source of `f`, which returns an int, with lines that are separated by `;;`."""
    lines = [*body.split(";; "), "return 0"]
    return f"def f({parameters}) -> int:\n" + "".join(f"    {line}\n" for line in lines)
