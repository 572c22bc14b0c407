"""`ImageFolder` and `DataLoader` beside torchvision's, under Lightning, and in the examples."""

import re
import subprocess
import sys
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
import torchvision
from lightning.pytorch.callbacks import ModelCheckpoint
from PIL import Image

from ogive.compat.torchvision import DataLoader, datasets, transforms

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    folders = ["b", "B", "a b", "b/x", "b/x-1", "b/x/y", ".hidden", "10", "2"]
    for folder in folders:
        (tmp_path / folder).mkdir()
        for name in ("1.JPEG", "10.png", "2.webp", "z.gif", ".a.jpg"):
            picture = Image.fromarray(rng.integers(0, 256, (9, 12, 3), np.uint8))
            picture.resize(rng.integers(200, 400, 2).tolist()).save(tmp_path / folder / name)
    (tmp_path / "2/link").symlink_to(tmp_path / "10")
    return tmp_path


def validation(t):
    return t.Compose([t.Resize(256), t.CenterCrop(224), t.ToTensor()])


def test_the_folder_has_torchvisions_attributes(root):
    for options in {}, {"is_valid_file": lambda path: "x" in path[-12:], "allow_empty": True}:
        ours = datasets.ImageFolder(root, **options)
        theirs = torchvision.datasets.ImageFolder(root, **options)
        for name in ["root", "classes", "class_to_idx", "samples", "imgs", "targets", "extensions"]:
            assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("folder", [datasets.ImageFolder, torchvision.datasets.ImageFolder])
@pytest.mark.parametrize("loader", [DataLoader, torch.utils.data.DataLoader])
def test_shuffled_batches_match(root, folder, loader, caplog):
    def epoch(loader, dataset):
        torch.manual_seed(0)
        return list(loader(dataset, 16, shuffle=True, num_workers=2))

    theirs = torchvision.datasets.ImageFolder(root, validation(torchvision.transforms))
    ours = epoch(loader, folder(root, validation(transforms)))
    torch.testing.assert_close(ours, epoch(torch.utils.data.DataLoader, theirs), rtol=0, atol=0.008)
    assert not caplog.records


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(1)), []

    def training_step(self, batch):
        self.seen.append(batch)
        return self.weight * batch[0].mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.parametrize("done", [2, 7])
def test_lightning_resumes_with_the_batches_that_would_have_followed(root, done):
    crop = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
    dataset, kept = datasets.ImageFolder(root, crop), root / "checkpoints"

    def fit(checkpoint=None):
        saver = ModelCheckpoint(kept, "{step}", every_n_train_steps=1, save_top_k=-1)
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=3, logger=False, callbacks=saver)
        trainer.fit(model := Recorder(), DataLoader(dataset, 8, True), ckpt_path=checkpoint)
        return model.seen

    whole, rest = fit(), fit(kept / f"step={done}.ckpt")
    assert len(whole) == 15
    torch.testing.assert_close(rest, whole[done:], rtol=0, atol=0)


def output(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=500).stdout


def test_lightning_trains_on_two_ranks():
    accuracies = re.findall(r"2 ranks of 96 images, (\d+)% right", output("train_lightning.py"))
    assert len(accuracies) == 10
    assert max(map(int, accuracies[-3:])) > 75


def test_dino_gets_ten_crops():
    printed = output("dino_crops.py", "--size", "56", "--epochs", "2")
    assert printed.count(f"crops of {[56] * 2 + [24] * 8} pixels") == 2
    assert "nan" not in printed
