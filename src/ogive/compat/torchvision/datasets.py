"""torchvision's `ImageFolder` and `FakeData`."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ogive.compat.torchvision._folders import Folders, is_plain_folder
from ogive.compat.torchvision._fused import Job
from ogive.compat.torchvision._torch import torch
from ogive.compat.torchvision.transforms._base import seed_for
from ogive.compat.torchvision.transforms._items import leaves_of, pil_image, with_leaves
from ogive.core import checks
from ogive.core.batch import Batch
from ogive.core.errors import ArgumentError, ArgumentTypeError, MissingFileError, named
from ogive.core.recycling import Recycler
from ogive.fn._image_decoder import image
from ogive.graph.lazy import Lazy
from ogive.sources.faults import reading, some

__all__ = ["FakeData", "ImageFolder"]

_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
_memory = Recycler(1 << 30)
"""The buffers for the batches that torch's own `DataLoader` asks for."""


def default_loader(path: str) -> Any:
    """Return a file as a PIL image in RGB, without its EXIF rotation."""
    with reading(name := os.fspath(path)):
        data = np.frombuffer(Path(path).read_bytes(), np.uint8)
    named_file = Lazy.of(Batch(data[None]))._replace(names=[name])
    return pil_image(image(named_file, adjust_orientation=False))


class _Images(torch.utils.data.Dataset):  # type: ignore[misc]
    """A dataset of images and labels, with a transform for each."""

    def __init__(self, transform: Any, target_transform: Any) -> None:
        for name, parts in [
            ("transform", leaves_of(transform)),
            ("target_transform", [target_transform]),
        ]:
            for part in parts:
                if part is not None and not callable(part):
                    raise ArgumentTypeError(f"{name} must be callable, not a {type(part).__name__}")
        if not list(leaves_of(transform)):
            raise ArgumentError(f"transform is {transform!r}; give at least one, or None")
        self.transform, self.target_transform = transform, target_transform

    @property
    def transforms(self) -> Callable[[Any, Any], tuple[Any, Any]] | None:
        """A function that transforms an image and its label, or None if neither changes."""
        unchanged = self.transform is None and self.target_transform is None
        return None if unchanged else self._transformed

    def _transformed(self, picture: Any, target: Any) -> tuple[Any, Any]:
        results = (picture if x is None else x(picture) for x in leaves_of(self.transform))
        sample = with_leaves(self.transform, results)
        return sample, target if self.target_transform is None else self.target_transform(target)

    def __repr__(self) -> str:
        root = f" in {self.root}" if hasattr(self, "root") else ""
        return f"{type(self).__name__}({len(self):,} images{root}, transform={self.transform!r})"


class ImageFolder(_Images):
    """Images in a folder for each class, in torchvision's order and with its class numbers.

    Indexing gives `(image, label)`. A `DataLoader` runs the decoding and the transform of a whole
    batch as one pipeline.

    Args:
        root: The folder of the class folders, which may have subfolders of their own.
        transform: What is applied to each image, which starts as a PIL image in RGB. A list or dict
            of transforms gives a list or dict of results, for which the file is decoded once.
        target_transform: What is applied to each label.
        loader: Opens a path. With any but the default, the dataset runs as Python.
        is_valid_file: Tells from a path whether to take the file. By default its extension does.
        allow_empty: Whether a class may have no files.

    Attributes:
        classes: The names of the class folders, sorted.
        class_to_idx: The label of each class.
        samples: The path and label of each file. `imgs` is the same list.
        targets: The label of each file.

    Examples:
        >>> import tempfile
        >>> from PIL import Image
        >>> with tempfile.TemporaryDirectory() as root:
        ...     for name in ("dog", "cat"):
        ...         Path(root, name).mkdir()
        ...         Image.new("L", (6, 4)).save(Path(root, name, "1.png"))
        ...     pets = ImageFolder(root)
        ...     picture, label = pets[1]
        >>> pets.classes[label], picture.mode, picture.size
        ('dog', 'RGB', (6, 4))
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Any = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        with named("ImageFolder"):
            super().__init__(transform, target_transform)
            if not isinstance(root, str | os.PathLike):
                raise ArgumentTypeError(f"root must be a path, not a {type(root).__name__}")
            self.root = os.path.expanduser(root) if isinstance(root, str) else root
            self.loader, self.extensions = loader, None if is_valid_file else _EXTENSIONS
            self.classes, self.class_to_idx = self.find_classes(self.root)
            self.samples = self.imgs = self.make_dataset(
                self.root,
                class_to_idx=self.class_to_idx,
                extensions=self.extensions,
                is_valid_file=is_valid_file,
                allow_empty=allow_empty,
            )
        self.targets = [label for _, label in self.samples]

    def find_classes(self, directory: Any) -> tuple[list[str], dict[str, int]]:
        """Return the names of the classes, and the label of each. A subclass may choose others."""
        if not os.path.isdir(directory):
            raise MissingFileError(f"there is no folder {os.fspath(directory)!r}")
        with os.scandir(directory) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir())
        if not names:
            raise MissingFileError(f"{directory} holds no folders; give it one for each class")
        return names, {name: label for label, name in enumerate(names)}

    @staticmethod
    def make_dataset(
        directory: Any,
        class_to_idx: dict[str, int],
        extensions: Sequence[str] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """Return the path and label of each file, by class, then folder, then name."""
        if (extensions is None) == (is_valid_file is None):
            raise ArgumentError("give either extensions or is_valid_file")
        endings = extensions if isinstance(extensions, str) else tuple(extensions or ())
        wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        root = os.path.expanduser(directory)
        found = {
            name: list(filter(wanted, _files_below(os.path.join(root, name))))
            for name in sorted(class_to_idx)
        }
        if (empty := [name for name, paths in found.items() if not paths]) and not allow_empty:
            kind = "is_valid_file accepts" if is_valid_file else f"ends in {' '.join(endings)}"
            raise MissingFileError(
                f"no file that {kind} is in {some(empty)} of {root}; remove such folders, or "
                "pass allow_empty=True"
            )
        return [(path, class_to_idx[name]) for name, paths in found.items() for path in paths]

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        return self._transformed(self.loader(path), label)

    @property
    def __getitems__(self) -> Callable[[Sequence[int]], list[Any]]:
        """What torch's own `DataLoader` and `Subset` call for a whole batch. Only they see it."""
        # If a wrapper could forward this attribute, torch would pass over the wrapper's indexing.
        # Only the caller's frame tells who asks. Any other caller indexes, which is always right.
        asker = sys._getframe(1).f_locals.get("self")
        is_torchs = type(asker).__module__.startswith("torch.utils.data.")
        holds_it = is_torchs and getattr(asker, "dataset", None) is self
        if holds_it and is_plain_folder(self):
            return self._samples
        raise AttributeError("__getitems__")

    def _samples(self, indices: Sequence[int]) -> list[Any]:
        folders = Folders(self, Job(seed_for(None) or 0), _memory)
        return list(folders.samples(indices, np.arange(len(indices))).value)


def _files_below(top: str) -> Iterator[str]:
    listed = {folder: names for folder, _, names in os.walk(top, followlinks=True)}
    for folder in sorted(listed):
        prefix = os.path.join(folder, "")
        yield from (prefix + name for name in sorted(listed[folder]))


class FakeData(_Images):
    """Random images and labels, for trying a program without files. Each index keeps its own.

    Args:
        size: The number of images.
        image_size: Their channels, height and width.
        num_classes: The number of labels.
        transform: What is applied to each image, which starts as a PIL image.
        target_transform: What is applied to each label.
        random_offset: Added to an index to seed its image.

    Examples:
        >>> FakeData(5, (3, 4, 6))[0][0].size
        (6, 4)
    """

    def __init__(
        self,
        size: int = 1000,
        image_size: Sequence[int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Any = None,
        target_transform: Callable[[Any], Any] | None = None,
        random_offset: int = 0,
    ) -> None:
        with named("FakeData"):
            super().__init__(transform, target_transform)
            if np.shape(image_size) != (3,) or not 1 <= image_size[0] <= 4:
                raise ArgumentError(f"image_size is (1 to 4 channels, H, W), not {image_size!r}")
            self.size = checks.whole("size", size, 0)
            self.image_size = tuple(checks.whole("image_size", x, 1, 1 << 14) for x in image_size)
            self.num_classes = checks.whole("num_classes", num_classes, 1)
            self.random_offset = checks.whole("random_offset", random_offset, 0)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        draws = np.random.default_rng(range(self.size)[index] + self.random_offset)
        channels, height, width = self.image_size
        pixels = draws.integers(0, 256, (height, width, channels), np.uint8)
        return self._transformed(pil_image(pixels), int(draws.integers(self.num_classes)))


def __getattr__(name: str) -> Any:
    raise AttributeError(
        f"ogive.compat.torchvision.datasets has no {name}, only ImageFolder and FakeData; "
        "take other datasets from torchvision, and give them ogive's transforms"
    )
