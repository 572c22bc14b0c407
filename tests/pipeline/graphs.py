"""Pipelines that several tests use."""

import ogive as og
from ogive import fn


@og.pipeline_def(batch_size=4)
def training(root, **reader):
    files, labels = fn.readers.file(file_root=root, **({"random_shuffle": True} | reader))
    images = fn.random_resized_crop(fn.decoders.image(files), size=[8, 16])
    return fn.crop_mirror_normalize(images, std=64, mirror=fn.random.coin_flip()), labels


@og.pipeline_def(batch_size=4)
def numbers(root, **reader):
    """Give each file's position in the sorted list, and a draw."""
    _, positions = fn.readers.file(files=sorted(root.glob("*/*")), **reader)
    return positions, fn.random.uniform()


def samples(batches):
    """Return the bytes of each sample of each output, whatever the batches."""
    return [tuple(x.tobytes() for x in row) for each in batches for row in zip(*each, strict=True)]


def order(batches):
    return [int(label[0]) for each in batches for label in each[0]]
