"""A sample's bits depend on neither fusion, nor threads, nor the rest of its batch."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from random_chains import Chain


@pytest.mark.parametrize("seed", range(12))
def test_fused_equals_eager(seed):
    chain = Chain(seed)
    chain.check(declared=True, threads=1)
    chain.check(declared=False, threads=3)
    if seed % 3 == 0:
        chain.check_alone()


def _apart(code, **variables):
    """Run code in a process of its own, since a stray read would end it."""
    imports = "from random_calls import *; from random_chains import *\n"
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-W", "error::RuntimeWarning", "-c", imports + code],
        cwd=Path(__file__).parent,
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_reads_stay_inside_the_inputs():
    _apart("""
for seed in range(100, 104):
    for end in range(2):
        for name in ("crop_mirror_normalize", "slice", "flip", "resize"):
            check_against_formula(name, seed, guard(end))
        Chain(seed, guard(end)).check()
""")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_oldest_processor():
    code = """
for name in ("crop_mirror_normalize", "cast", "resize", "normalize", "hsv"):
    check_against_formula(name, 0)
Chain(1).check()
halves = og.Batch([np.float16([-7.5, 2])])
assert (halves // 2)[0].tolist() == [-4, 1] and (halves % 2)[0].tolist() == [-1.5, 0]
"""
    _apart(code, OGIVE_CPU="x86-64")
