"""Record torchvision's augmentations for tests/compat/test_torchvision_policies.py."""

from pathlib import Path

import numpy as np
import policy_examples as examples
from torchvision.transforms import v2

if __name__ == "__main__":
    image = examples.picture(*examples.RECORDED_SIZE)
    outputs = {
        key: examples.chosen_in_torchvision(getattr(v2, policy)(**options), image, layout, choices)
        for key, policy, options, layout, choices in examples.recorded_cases()
    }
    np.savez_compressed(Path(__file__).parents[2] / "data/torchvision/policies.npz", **outputs)
