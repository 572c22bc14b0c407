"""Measure a folder of images, then train a small classifier from a pipeline.

python examples/train_images.py FOLDER    # with a folder for each class in it
python examples/train_images.py           # on scikit-image's brick, grass and gravel
"""

import argparse
import tempfile
from pathlib import Path

import torch
from torch import nn

import ogive as og
from ogive import fn
from ogive.torch import Loader


@og.pipeline_def(batch_size=32, seed=0, on_error="skip")
def training(folder, stats):
    files, labels = fn.readers.file(file_root=folder, random_shuffle=True)
    images = fn.random_resized_crop(fn.decoders.image(files), size=32, random_area=[0.4, 1])
    images = fn.brightness(images, brightness=fn.random.uniform(range=[0.9, 1.1]))
    return fn.crop_mirror_normalize(images, stats=stats, mirror=fn.random.coin_flip()), labels


def train(folder, epochs):
    stats = og.summarize(og.open(folder, unit=True, on_error="skip"), per="C")
    print(stats)
    pipeline = training(folder, stats)
    print(pipeline.explain())

    torch.manual_seed(0)
    classes = sum(path.is_dir() for path in Path(folder).iterdir())
    model = nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(epochs):
        hits = []
        for images, labels in Loader(pipeline):
            scores, wanted = model(images), labels.squeeze(1).long()
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, wanted).backward()
            optimizer.step()
            hits.append(scores.argmax(1) == wanted)
        print(f"epoch {epoch}: {torch.cat(hits).float().mean():.0%} of the training images right")


def write_textures(folder):
    """Cut each of three photographs into 64 tiles."""
    from PIL import Image
    from skimage import data

    for name in ("brick", "grass", "gravel"):
        photo = Image.open(Path(data.__path__[0], f"{name}.png"))
        Path(folder, name).mkdir()
        for i in range(64):
            left, top = i % 8 * 64, i // 8 * 64
            photo.crop((left, top, left + 64, top + 64)).save(Path(folder, name, f"{i}.jpg"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as textures:
        if options.folder is None:
            write_textures(textures)
        train(options.folder or textures, options.epochs)
