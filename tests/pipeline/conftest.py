import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """A folder of 23 small JPEGs and PNGs in three classes."""
    rng = np.random.default_rng(0)
    for i in range(23):
        path = tmp_path / "photos" / f"class {i % 3}" / f"é{i:02}.{'png' if i % 5 == 0 else 'JPG'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (20 + i, 40 - i, 3), np.uint8)).save(path)
    return tmp_path / "photos"
