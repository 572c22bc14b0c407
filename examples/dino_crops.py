"""Train a small student to follow its teacher on DINO's crops, decoding each image once.

python examples/dino_crops.py FOLDER    # with at least one folder of images in it
python examples/dino_crops.py           # on scikit-image's brick, grass and gravel
"""

import argparse
import copy
import tempfile

import torch
from torch import nn
from train_images import write_textures

from ogive.compat.torchvision import DataLoader, datasets, transforms


def view(size, scale, blur, solarize=0.0):
    """Return the transform for one crop. `blur` and `solarize` are probabilities."""
    bicubic = transforms.InterpolationMode.BICUBIC
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size, scale, interpolation=bicubic),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply([transforms.GaussianBlur(9, (0.1, 2))], p=blur),
            transforms.RandomSolarize(128, p=solarize),
            transforms.ToTensor(),
            transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )


def train(folder, epochs, size):
    # A list of transforms gives a list of batches. Each entry has its own random draws.
    large = [view(size, (0.4, 1), blur=1.0), view(size, (0.4, 1), blur=0.1, solarize=0.2)]
    small = [view(size * 3 // 7, (0.05, 0.4), blur=0.5)] * 8
    torch.manual_seed(0)
    loader = DataLoader(datasets.ImageFolder(folder, large + small), 32, True, num_workers=2)

    student = nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 4), nn.GELU(), nn.Conv2d(16, 32, 3, 2), nn.GELU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 64)),
    )
    teacher, center = copy.deepcopy(student).requires_grad_(False), torch.zeros(64)
    optimizer = torch.optim.AdamW(student.parameters(), 1e-3)
    for epoch in range(epochs):
        for crops, _ in loader:
            taught = torch.stack([teacher(crop) for crop in crops[:2]])
            targets = ((taught - center) / 0.04).softmax(-1)
            losses = [
                nn.functional.cross_entropy(scores / 0.1, target)
                for i, scores in enumerate(map(student, crops))
                for j, target in enumerate(targets)
                if i != j
            ]
            optimizer.zero_grad()
            (loss := torch.stack(losses).mean()).backward()
            optimizer.step()
            center.lerp_(taught.mean((0, 1)), 0.1)
            for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
                slow.lerp_(fast.detach(), 0.004)
        sides = [crop.shape[-1] for crop in crops]
        print(f"epoch {epoch}: crops of {sides} pixels, loss {loss.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--size", type=int, default=224, help="the side of the two large crops")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as textures:
        if options.folder is None:
            write_textures(textures)
        train(options.folder or textures, options.epochs, options.size)
