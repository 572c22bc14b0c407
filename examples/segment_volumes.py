"""Cut augmented training patches from 3-D scans, as nnU-Net does, in DALI's style.

    python examples/segment_volumes.py [FOLDER]

FOLDER holds pairs of files, NAME_x.npy with a float32 scan and NAME_y.npy with its uint8 labels,
both with the axes (C, D, H, W). Without it, a few small scans are made up. With `nvidia.dali` in
place of `ogive.compat.dali`, this is a program for DALI itself.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from ogive.compat.dali import fn, math, types
from ogive.compat.dali.pipeline import pipeline_def


def sometimes(chance, changed, unchanged):
    """Choose by arithmetic, which needs no conditionals and so is what most programs do."""
    heads = fn.random.coin_flip(probability=chance, dtype=types.BOOL)
    return heads * changed + (heads ^ True) * unchanged


def read(folder, suffix):
    # Readers with the same seed shuffle alike, which keeps each scan with its labels.
    files = sorted(str(path) for path in Path(folder).glob(f"*_{suffix}.npy"))
    volumes = fn.readers.numpy(files=files, shuffle_after_epoch=True, seed=1, name=suffix)
    return fn.reshape(volumes, layout="CDHW")


def around_an_object(scan, labels, patch, chance):
    start, end = fn.segmentation.random_object_bbox(
        labels, format="start_end", foreground_prob=chance, cache_objects=True
    )
    corner = fn.roi_random_crop(labels, roi_start=start, roi_end=end, crop_shape=[1, *patch])
    shape = types.Constant(np.array(patch), dtype=types.INT64)
    return fn.slice([scan, labels], corner[1:], shape, axis_names="DHW")


def zoomed(scan, labels, patch, chance):
    share = sometimes(chance, fn.random.uniform(range=(0.7, 1)), 1.0)
    depth, height, width = (share * side for side in patch)
    scan, labels = fn.crop([scan, labels], crop_d=depth, crop_h=height, crop_w=width)
    return (
        fn.resize(scan, size=patch, interp_type=types.INTERP_CUBIC),
        fn.resize(labels, size=patch, interp_type=types.INTERP_NN),
    )


def with_other_intensities(scan, chance):
    noise = fn.random.normal(scan, stddev=fn.random.uniform(range=(0, 0.33)))
    scan = sometimes(chance, scan + noise, scan)
    blurred = fn.gaussian_blur(scan, sigma=fn.random.uniform(range=(0.5, 1.5)))
    scan = sometimes(chance, blurred, scan)
    scan = scan * sometimes(chance, fn.random.uniform(range=(0.7, 1.3)), 1.0)
    contrast = sometimes(chance, fn.random.uniform(range=(0.65, 1.5)), 1.0)
    return math.clamp(scan * contrast, fn.reductions.min(scan), fn.reductions.max(scan))


@pipeline_def(device_id=None)
def training(folder, patch, on_object=0.4, chance=0.15):
    scan, labels = around_an_object(read(folder, "x"), read(folder, "y"), patch, on_object)
    scan, labels = zoomed(scan, labels, patch, chance)
    flips = {axis: fn.random.coin_flip() for axis in ("depthwise", "vertical", "horizontal")}
    scan, labels = fn.flip([scan, labels], **flips)
    return with_other_intensities(scan, chance), labels


def make_scans(folder, count=6, shape=(40, 48, 44), channels=2):
    """Write noisy scans in which a few balls, each of two nested classes, are brighter."""
    rng = np.random.default_rng(0)
    for number in range(count):
        sides = [side + rng.integers(side // 8) for side in shape]
        grid, labels = np.ogrid[tuple(map(slice, sides))], np.zeros((1, *sides), np.uint8)
        for _ in range(3):
            squares = sum((axis - rng.integers(axis.size)) ** 2 for axis in grid)
            radius = rng.uniform(0.08, 0.2) * min(sides)
            labels[0, squares < radius**2] = 1
            labels[0, squares < radius**2 / 4] = 2
        scan = rng.random((channels, *sides), np.float32) / 2 + labels
        np.save(Path(folder, f"{number}_x.npy"), scan)
        np.save(Path(folder, f"{number}_y.npy"), labels)


def main(folder, patch=(128, 128, 128)):
    pipeline = training(folder, patch, batch_size=2, num_threads=2, seed=0)
    pipeline.build()
    for _ in range(-(-pipeline.epoch_size("x") // 2)):
        scans, labels = (output.as_array() for output in pipeline.run())
        print(f"patches of shape {scans.shape}, {(labels > 0).mean():.1%} of them foreground")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        main(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as made_up:
            make_scans(made_up)
            main(made_up, (32, 32, 32))
