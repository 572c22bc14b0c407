"""Threads, forks and other processors."""

import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import ogive as og
from ogive.core.pool import share


def python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_import_loads_no_compiler():
    code = (
        "import sys, ogive; ogive.Stats, ogive.open; print({'llvmlite', 'torch'} & {*sys.modules})"
    )
    assert python(code) == "set()"


def test_concurrent_callers():
    arrays = [np.random.default_rng(i).standard_normal(1_200_001 + 2 * i, "f4") for i in range(8)]
    with ThreadPoolExecutor(8) as callers:
        found = list(callers.map(lambda x: og.median(x, threads=3), arrays * 4))
    assert found == [np.median(x) for x in arrays] * 4


class Medians(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, i):
        return og.median(np.arange(3_000_001, dtype="f4") + i, threads=2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_inside_forked_loader_workers():
    assert Medians()[0] == 1_500_000  # The pool now has threads, which a fork does not copy.
    loader = torch.utils.data.DataLoader(
        Medians(), num_workers=2, multiprocessing_context="fork", timeout=120
    )
    assert [x.item() - 1_500_000 for x in loader] == [0, 1, 2, 3]


def test_the_pool_raises_the_earliest_error():
    later_failed = threading.Event()

    def work(items):
        for index, _ in items:
            if index == 0:
                later_failed.wait(60)
            later_failed.set()
            raise KeyError(index)

    with pytest.raises(KeyError, match="0"):
        share(range(100), work, 3)


def test_nested_use_of_the_pool():
    def total(items):
        return sum(sum(share(range(n), lambda some: sum(x for _, x in some), 3)) for _, n in items)

    assert sum(share(range(30), total, 3)) == sum(sum(range(n)) for n in range(30))


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="picks x86 features")
@pytest.mark.parametrize("level", ["x86-64", "x86-64-v2"])
def test_older_processors(level):
    """Without AVX2 and F16C, kernels take the paths that other architectures do."""
    code = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[1] / "support")!r})
import ogive as og
from oracles import *
x = noise("f2", 5000)
x = x[np.abs(x) != np.inf]
stats = og.summarize(x, quantiles=[0.1, 0.5])
assert_moments(stats, numbers(x))
assert_quantiles(stats.quantiles, numbers(x), [0.1, 0.5])
print("right")
"""
    assert python(code, OGIVE_CPU=level) == "right"


def test_a_processor_that_this_one_is_not():
    code = """
import ogive as og
try:
    og.median([1, 2])
except og.OgiveError as error:
    print(error)
"""
    assert "cannot run OGIVE_CPU=z80; unset it" in python(code, OGIVE_CPU="z80")


def test_import_loads_no_numpy_and_no_operators():
    assert python("import sys, ogive; print({'numpy', 'ogive.fn'} & {*sys.modules})") == "set()"


def test_statistics_load_no_operators():
    code = "import sys, ogive as og; print(og.median([1, 2, 4]), 'ogive.fn' in sys.modules)"
    assert python(code) == "2.0 False"


@pytest.mark.parametrize(
    "make",
    [
        "import ogive as og; batch = og.Batch([[1, 2]])",
        f"import pickle; batch = pickle.loads({pickle.dumps(og.Batch([[1, 2]]))!r})",
    ],
    ids=["constructed", "unpickled"],
)
def test_a_batch_has_arithmetic_before_fn_is_imported(make):
    code = f"import sys; {make}; print('ogive.fn' in sys.modules, (batch + 1).numpy().tolist())"
    assert python(code) == "False [[2, 3]]"
