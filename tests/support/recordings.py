"""What DALI 2.4.0 gave for some hundred calls: see "format" in data/dali/cases.json."""

import json
from functools import cache
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parents[1] / "data" / "dali"
CASES = json.loads((FOLDER / "cases.json").read_text())["cases"]


@cache
def _arrays(op):
    with np.load(FOLDER / f"{op}.npz") as arrays:
        return dict(arrays)


def samples(case, name):
    """Return the samples of an input or output, such as "in0" or "out"."""
    arrays, key = _arrays(case["op"]), f"{case['id']}/{name}"
    keys = [key, *(f"{key}_s{i}" for i in range(1, case["batch_size"]))]
    return [arrays[key] for key in keys if key in arrays]


def label(case):
    return f"{case['op']}-{case['id']}"
