"""Prepare training images with AutoAugment, RandAugment or TrivialAugment, in DALI's style.

    python examples/auto_augment.py FOLDER [auto | rand | trivial]

FOLDER holds a folder of JPEGs for each class. With `nvidia.dali` in place of `ogive.compat.dali`,
this is a program for DALI itself.
"""

import sys

from ogive.compat.dali import fn, types
from ogive.compat.dali.auto_aug import auto_augment, rand_augment, trivial_augment
from ogive.compat.dali.pipeline import pipeline_def

SIDE = 224
METHODS = {
    "auto": lambda x: auto_augment.auto_augment_image_net(x, shape=(SIDE, SIDE)),
    "rand": lambda x: rand_augment.rand_augment(x, n=2, m=9, shape=(SIDE, SIDE)),
    "trivial": lambda x: trivial_augment.trivial_augment_wide(x, shape=(SIDE, SIDE)),
}


@pipeline_def(device_id=None, enable_conditionals=True)
def training(folder, method):
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True, name="photos")
    crops = fn.decoders.image_random_crop(files, random_area=(0.08, 1))
    crops = fn.resize(crops, size=(SIDE, SIDE), interp_type=types.INTERP_LINEAR, antialias=False)
    crops = METHODS[method](fn.flip(crops, horizontal=fn.random.coin_flip()))
    mean, std = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
    return fn.crop_mirror_normalize(crops, mean=mean, std=std), labels


def main(folder, method="auto"):
    pipeline = training(folder, method, batch_size=16, num_threads=2, seed=0)
    pipeline.build()
    for _ in range(-(-pipeline.epoch_size("photos") // 16)):
        images, _ = pipeline.run()
        batch = images.as_array()
        print(f"a batch of shape {batch.shape}, from {batch.min():.2f} to {batch.max():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
