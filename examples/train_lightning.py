"""Train a small classifier with Lightning on two ranks, from a torchvision-style loader.

python examples/train_lightning.py FOLDER    # with a folder for each class in it
python examples/train_lightning.py           # on scikit-image's brick, grass and gravel
"""

import argparse
import tempfile

import lightning
import torch
from torch import nn
from train_images import write_textures

from ogive.compat.torchvision import DataLoader, datasets, transforms

TRAINING = transforms.Compose(
    [
        transforms.RandomResizedCrop(32, scale=(0.4, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.5], [0.25]),
    ]
)


class Classifier(lightning.LightningModule):
    def __init__(self, classes):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, 2), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)),
        )
        self.hits = []

    def training_step(self, batch):
        images, labels = batch
        scores = self.layers(images)
        self.hits.append(scores.argmax(1) == labels)
        return nn.functional.cross_entropy(scores, labels)

    def on_train_epoch_end(self):
        hits, self.hits = self.all_gather(torch.cat(self.hits).float()), []
        ranks, each = hits.shape
        self.print(
            f"epoch {self.current_epoch}: {ranks} ranks of {each} images, {hits.mean():.0%} right"
        )

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


def train(folder, epochs):
    lightning.seed_everything(0)
    images = datasets.ImageFolder(folder, TRAINING)
    # Lightning builds this loader again on each rank, with a DistributedSampler.
    loader = DataLoader(images, batch_size=16, shuffle=True, num_workers=2)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=epochs,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(len(images.classes)), loader)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as textures:
        if options.folder is None:
            write_textures(textures)
        train(options.folder or textures, options.epochs)
