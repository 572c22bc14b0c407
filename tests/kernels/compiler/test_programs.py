"""Generated programs give what CPython gives, or raise in bounds mode."""

import copy
import random

import numpy as np
import programs
import pytest
from snippets import module_of

from ogive.kernels.compiler.kernel import Kernel
from ogive.kernels.compiler.machine import Passes

RUNS = 40


def spelled(results, ints, floats):
    """Spelling floats out makes NaN equal itself, and keeps the two zeros apart."""
    return [int(n) for n in (*results, *ints)], [repr(float(x)) for x in floats]


def interpreted(function, arguments):
    *numbers, ints, floats = copy.deepcopy(arguments)
    return spelled(function(*numbers, ints, floats), ints, floats)


def compiled(kernel, arguments):
    *numbers, ints, floats = arguments
    ints, floats = np.array(ints, np.int64), np.array(floats)
    return spelled(kernel(*numbers, ints, floats), ints, floats)


@pytest.mark.parametrize("seed", range(60))
def test_a_program_runs_as_in_python(seed, tmp_path):
    text = programs.Writer(seed).program()
    function = module_of(programs.plain(text), tmp_path).f
    monitored = module_of(programs.MONITORS + text, tmp_path).f
    fast = Kernel(function, list(Passes)[seed % len(Passes)], checked=False)
    checked = Kernel(function, checked=True)
    rng = random.Random(seed)
    for _ in range(RUNS):
        arguments = programs.arguments(rng)
        try:
            interpreted(monitored, arguments)
        except (ArithmeticError, IndexError, ValueError):
            with pytest.raises((ArithmeticError, IndexError, ValueError), match="in kernel f at"):
                compiled(checked, arguments)
        else:
            expected = interpreted(function, arguments)
            assert compiled(checked, arguments) == expected, arguments
            assert compiled(fast, arguments) == expected, arguments


def test_the_programs_both_finish_and_fail(tmp_path):
    """Otherwise the test above would exercise only one of its two outcomes."""
    finished = []
    for seed in range(40):
        function = module_of(programs.MONITORS + programs.Writer(seed).program(), tmp_path).f
        for run in range(10):
            try:
                finished.append(bool(interpreted(function, programs.arguments(random.Random(run)))))
            except (ArithmeticError, IndexError, ValueError):
                finished.append(False)
    assert 0.4 < np.mean(finished) < 0.95
