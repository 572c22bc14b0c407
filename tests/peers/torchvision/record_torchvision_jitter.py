"""Records torchvision's results of the calls in `jitter_cases`, for `make test`."""

from pathlib import Path

import numpy as np
from jitter_cases import recorded_calls
from torchvision.transforms import v2

if __name__ == "__main__":
    results = {
        group: np.concatenate([np.ravel(call(image)) for _, call in calls])
        for group, (image, calls) in recorded_calls(v2).items()
    }
    np.savez_compressed(Path(__file__).parents[2] / "data/torchvision/jitter_pixels.npz", **results)
