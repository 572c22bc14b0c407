"""Record the outputs of DALI's augmentations, and the definitions of its suites and policies."""

import sys
from pathlib import Path

import numpy as np
from nvidia import dali

sys.path.append(str(Path(__file__).parents[1] / "support"))
from augmenting import NAMES, RECORDED, definitions, recorded_case

if __name__ == "__main__":
    outputs = {name: recorded_case(dali, name) for name in NAMES}
    np.savez_compressed(RECORDED, definitions=np.array(definitions(dali), "S"), **outputs)
