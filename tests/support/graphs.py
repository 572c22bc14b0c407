"""Pipelines that several tests use."""

import random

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


class Shuffling:
    """Gives its items in an order of its own in each epoch, and can be asked where it is."""

    def __init__(self, items):
        self.items, self.resumed, self.state = items, None, {}

    def __iter__(self):
        state = self.resumed or {"seed": random.random(), "given": 0}
        self.state, self.resumed = state, None
        shuffled = random.Random(state["seed"]).sample(self.items, len(self.items))
        for item in shuffled[state["given"] :]:
            state["given"] += 1
            yield item

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.resumed = state
