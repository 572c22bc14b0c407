"""The table of formats.

A reader is a module with `entries(file: File, options: Options) -> Iterable[Entry]`. It may raise
anything for a bad file: the catalog names the file.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import TypeAlias

from ogive.sources.options import Options
from ogive.sources.sample import Sample


@dataclass
class Unmeasurable:
    """An entry whose values are not real numbers."""

    name: str
    path: str
    reason: str


Entry: TypeAlias = Sample | Unmeasurable


@dataclass(frozen=True)
class Format:
    kind: str
    module: str
    """The reader, imported on first use."""
    extensions: str
    container: bool = False
    """Whether a file holds entries with names of their own."""

    @cached_property
    def entries(self) -> "Reader":
        reader: Reader = import_module(f"ogive.sources.{self.module}").entries
        return reader


@dataclass(slots=True)
class File:
    """A data file that a search found."""

    path: str
    name: str
    """Its path below the folder common to all that was asked for."""
    size: int
    format: Format
    named: bool
    """Whether it was asked for by name or pattern, and not merely lay in a folder."""
    owns: Collection[str] = ()
    """For a shard, the tensors that its index puts in it."""
    indexed: Collection[str] = ()
    """For a shard, all the tensors that its index lists."""


Reader: TypeAlias = Callable[[File, Options], Iterable[Entry]]

SAFETENSORS = Format("checkpoint", "safetensors", ".safetensors", container=True)
FORMATS = (
    Format("image", "images.reader", ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif"),
    Format("array", "npy", ".npy"),
    Format("array", "npz", ".npz", container=True),
    SAFETENSORS,
    Format(
        "audio", "audio.reader", ".wav .rf64 .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .sph"
    ),
)
KINDS = tuple(dict.fromkeys(each.kind for each in FORMATS))
LAYOUTS = {"image": "HWC", "audio": "tC"}
BY_EXTENSION = {extension: each for each in FORMATS for extension in each.extensions.split()}

# Media that no reader takes. Ignoring them like text files would hide part of a dataset.
OTHER_IMAGES = frozenset(
    {".avif", ".dng", ".exr", ".heic", ".heif", ".jp2", ".jxl", ".pbm", ".pgm", ".ppm", ".tga"}
)
OTHER_AUDIO = frozenset({".aac", ".amr", ".ape", ".caf", ".m4a", ".w64", ".wma", ".wv"})


def extension_of(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_index(name: str) -> bool:
    """Whether `name` is `*.safetensors.index.json`, or a variant such as `*.index.fp16.json`."""
    name = name.lower()
    return name.endswith(".json") and ".safetensors.index." in name


def format_of(name: str) -> Format | None:
    """Return the format that a file's base name announces."""
    return BY_EXTENSION.get(extension_of(name)) or (SAFETENSORS if is_index(name) else None)
