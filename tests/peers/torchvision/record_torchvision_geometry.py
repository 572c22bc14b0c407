"""Record torchvision's results for the cases in tests/support/torchvision_geometry.py."""

from pathlib import Path

import numpy as np
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision_geometry import CONVERSIONS, GEOMETRY, results

if __name__ == "__main__":
    arrays = {
        f"{name}.{key}": array
        for name in GEOMETRY | CONVERSIONS
        for key, array in results(name, v2, tv_tensors).items()
    }
    np.savez_compressed(Path(__file__).parents[2] / "data/torchvision/geometry_cases.npz", **arrays)
