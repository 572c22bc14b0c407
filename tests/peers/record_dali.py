"""Record DALI's outputs for some examples of the operators that are named, or of all."""

import sys
from pathlib import Path

import numpy as np
from nvidia import dali

sys.path.append(str(Path(__file__).parents[1] / "support"))
from operator_examples import as_dali_program, drawers, save

CASES = 6

if __name__ == "__main__":
    for name in sys.argv[1:] or drawers():
        calls = [drawers()[name](np.random.default_rng(seed)) for seed in range(CASES)]
        save(name, [(call, as_dali_program(dali, name, call)) for call in calls])
