"""Small datasets in nnU-Net's raw format."""

import json
from pathlib import Path

import nibabel
import nrrd
import numpy as np
from PIL import Image


def scans(channels=2, dtype=np.int16, count=4, seed=0):
    """Return cases with margins of zeros. The second has no foreground, and the third's spills."""
    random, cases = np.random.default_rng(seed), {}
    for i in range(count):
        shape = 20 + i, 17, 12 + 2 * i
        images = np.zeros((channels, *shape), dtype)
        for channel, image in enumerate(images):
            inner = image[2 + channel : -3, i:-1, 1 : -1 - channel]
            inner[...] = random.normal(100 + 10 * i, 15 + channel, inner.shape).clip(1)
        labels = np.zeros(shape, np.uint8)
        inner = labels[...] if i == 2 else labels[5 : 9 + 2 * i, 5:12, 3:9]
        inner[...] = random.integers(0, 3, inner.shape) * (i != 1)
        cases[f"case_{9 + i}"] = list(images), labels
    return cases


def pictures(bands=(3,), dtype=np.uint8):
    """Return 2-D cases whose channels are all in one file."""
    return {
        name: ([np.stack(images, -1)[:, :, 4].reshape(*labels.shape[:2], *bands)], labels[:, :, 4])
        for name, (images, labels) in scans(max(bands, default=1), dtype).items()
    }


def save(path, values, spacing=(0.7, 0.8, 2.5)):
    if ".nii" in path.suffixes:
        nibabel.save(nibabel.Nifti1Image(values, np.diag([*spacing, 1]), dtype=values.dtype), path)
    elif path.suffix == ".nrrd":
        nrrd.write(str(path), values, {"spacings": np.float32(spacing[: values.ndim]).tolist()})
    else:
        Image.fromarray(values).save(path)


def write(root, cases, ending=".nii.gz", channels=None, save=save, **entries):
    """Write `cases`, which has the images and labels of each name. `entries` go in dataset.json."""
    root = Path(root)
    for folder in "imagesTr", "labelsTr":
        (root / folder).mkdir(parents=True)
    for name, (images, labels) in cases.items():
        for number, image in enumerate(images):
            save(root / "imagesTr" / f"{name}_{number:04}{ending}", image)
        save(root / "labelsTr" / f"{name}{ending}", labels)
    content = {
        "channel_names": {str(i): "CT" for i in range(channels or len(images))},
        "labels": {"background": 0, "organ": 1, "lesion": 2},
        "numTraining": len(cases),
        "file_ending": ending,
    }
    (root / "dataset.json").write_text(json.dumps(content | entries))
    return root
