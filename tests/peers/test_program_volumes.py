"""examples/segment_volumes.py, and the draws of the operators on masks, under DALI and ogive."""

from collections import Counter
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from nvidia import dali
from scipy import stats

from ogive.compat import dali as stand_in

EXAMPLE = Path(__file__).parents[2] / "examples" / "segment_volumes.py"
PATCH = (12, 16, 14)
BOTH = dali, stand_in


def program(package):
    names = {"__name__": EXAMPLE.stem}
    exec(EXAMPLE.read_text().replace("ogive.compat.dali", package.__name__), names)
    return names


def patches(package, folder, patch, batches, **options):
    training = program(package)["training"]
    pipeline = training(folder, patch, batch_size=20, num_threads=2, seed=1, **options)
    runs = [[np.array(x.as_array()) for x in pipeline.run()] for _ in range(batches)]
    return [np.concatenate(column) for column in zip(*runs, strict=True)]


def test_without_changes_a_patch_is_a_mirrored_scan(tmp_path):
    program(dali)["make_scans"](tmp_path, 1, (20, 24, 22))
    scan, labels = np.load(tmp_path / "0_x.npy"), np.load(tmp_path / "0_y.npy")
    axes = [tuple(np.flatnonzero([0, *flips])) for flips in np.ndindex(2, 2, 2)]
    for package in BOTH:
        seen = set()
        for x, y in zip(*patches(package, tmp_path, scan.shape[1:], 4, chance=0), strict=True):
            (flips,) = (own for own in axes if np.allclose(x, np.flip(scan, own), atol=1e-5))
            assert np.array_equal(y, np.flip(labels, flips))
            seen.add(flips)
        assert len(seen) == 8


@pytest.mark.parametrize("options", [{}, {"on_object": 1, "chance": 0.7}], ids=str)
def test_patches_have_the_same_distribution(tmp_path, options):
    program(dali)["make_scans"](tmp_path, 5, (24, 28, 26))

    def measures(package):
        scans, labels = patches(package, tmp_path, PATCH, 40, **options)
        assert (scans.shape, scans.dtype) == ((800, 2, *PATCH), np.float32)
        assert (labels.shape, labels.dtype) == ((800, 1, *PATCH), np.uint8)
        steps = [np.abs(np.diff(scans, axis=axis)) for axis in (2, 3, 4)]
        columns = (
            scans,
            scans**2,
            scans * labels,
            labels == 1,
            labels == 2,
            labels[:, :, :6],
            *steps,
        )
        return [x.reshape(800, -1).mean(axis=1) for x in columns]

    for theirs, ours in zip(*map(measures, BOTH), strict=True):
        assert stats.ks_2samp(theirs, ours).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("segmentation.random_mask_pixel", {}),
        ("segmentation.random_mask_pixel", {"foreground": 1, "threshold": 1.5}),
        ("segmentation.random_mask_pixel", {"foreground": 1, "value": 9}),
        *(
            ("segmentation.random_object_bbox", {"format": "box", **arguments})
            for arguments in [
                {"foreground_prob": 0.7},
                {"ignore_class": True, "threshold": [1, 1, 2]},
                {"ignore_class": True, "k_largest": 4},
                {"k_largest": 2, "background": 1},
                {"class_weights": [1, 5, 2, 9]},
                {"class_weights": [1, 5, 2], "background": 2, "cache_objects": True},
                {"classes": [3, 0], "class_weights": [2, 1]},
            ]
        ),
        (
            "roi_random_crop",
            {"crop_shape": [2, 2, 4], "roi_start": [1, 0, 1], "roi_end": [2, 4, 3]},
        ),
    ],
    ids=str,
)
def test_draws_have_the_same_distribution(name, arguments):
    mask = np.random.default_rng(0).choice(4, (3, 4, 5), p=[0.4, 0.3, 0.2, 0.1]).astype(np.uint8)

    def counts(package):
        pipeline = package.Pipeline(4000, 1, None, seed=1)
        with pipeline:
            masks = package.fn.external_source(lambda: [mask] * 4000)
            pipeline.set_outputs(reduce(getattr, name.split("."), package.fn)(masks, **arguments))
        return Counter(map(tuple, pipeline.run()[0].as_array().tolist()))

    theirs, ours = map(counts, BOTH)
    assert theirs.keys() == ours.keys()
    assert stats.chi2_contingency([[theirs[x], ours[x]] for x in ours]).pvalue > 1e-4
