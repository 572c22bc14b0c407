"""The table of formats.

A reader is a module with `entries(file: File, options: Options) -> Iterable[Entry]`. It opens files
only through `options.fs`. It may raise any exception for a bad file, and the catalog turns that
into a `BadFileError`.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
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
    """The reader's module within `ogive.sources`, which is imported on first use."""
    extensions: str
    container: bool = False
    """Whether a file holds entries with names of their own."""
    rank: int = 0
    """Among the files of one kind that a search finds, only those of the lowest rank are read."""
    on_request: bool = False
    """Whether its files give way to those of the other formats, unless the user asks for them.

    Set this for every format that is added, so that a folder keeps giving the same result.
    """

    @cached_property
    def entries(self) -> "Reader":
        reader: Reader = import_module(f"ogive.sources.{self.module}").entries
        return reader


@dataclass(slots=True)
class File:
    """A data file that a search found."""

    path: str
    name: str
    """Its path relative to the common folder of all the paths that the user gave."""
    size: int
    format: Format
    named: bool
    """Whether a path or a pattern matched it directly, and not just its folder."""
    owns: Collection[str] = ()
    """For a shard, the tensors that its index puts in it."""
    indexed: Collection[str] = ()
    """For a shard, all the tensors that its index lists."""
    literal: bool = False
    """Whether the user gave its exact path, which overrides the rank of its format."""
    version: Hashable = None
    """Its `FileInfo.version` when it was found, if the search has noted that."""

    @property
    def rank(self) -> int:
        return 0 if self.literal else self.format.rank


Reader: TypeAlias = Callable[[File, Options], Iterable[Entry]]

SAFETENSORS = Format("checkpoint", "safetensors", ".safetensors", container=True)
PYTORCH = Format("checkpoint", "pytorch", ".pt .pth .ckpt", container=True, rank=1)
ZARR = Format("array", "zarr", ".zarr", container=True, rank=1)
DICOM = Format("volume", "dicom.reader", ".dcm .dicom .ima", on_request=True)
"""A volume is made of many files, so this reader has `volumes` in place of `entries`."""
COLUMNAR = (
    Format("table", "tables.parquet", ".parquet .pq", container=True, rank=1),
    Format(
        "table",
        "tables.ipc",
        ".arrow .arrows .feather .ipc",
        container=True,
        rank=1,
        on_request=True,
    ),
)
"""The tables whose columns may hold encoded images or audio."""
COMPRESSED_CSV = Format(
    "table",
    "tables.delimited",
    ".csv.gz .csv.bz2 .csv.xz .csv.zst .tsv.gz .tsv.bz2 .tsv.xz .tsv.zst",
    container=True,
    rank=2,
    on_request=True,
)
FORMATS = (
    Format("image", "images.reader", ".jpg .jpeg .jpe .jfif .png .tif .tiff .webp .bmp .gif"),
    Format("array", "npy", ".npy"),
    Format("array", "npz", ".npz", container=True),
    Format("array", "hdf5", ".h5 .hdf5", container=True, rank=1),
    ZARR,
    Format("array", "netcdf_files", ".nc .nc4 .cdf", container=True, rank=1, on_request=True),
    SAFETENSORS,
    PYTORCH,
    Format(
        "audio", "audio.reader", ".wav .rf64 .flac .ogg .oga .opus .mp3 .aif .aiff .aifc .au .sph"
    ),
    Format("audio", "audio.reader", ".aac .m4a", on_request=True),
    Format("volume", "nifti", ".nii .nii.gz", rank=1),
    DICOM,
    Format("volume", "nrrd", ".nrrd .nhdr", rank=1, on_request=True),
    # 3D Slicer saves segmentations beside their scans.
    Format("volume", "nrrd", ".seg.nrrd .seg.nhdr", rank=2, on_request=True),
    Format("video", "video.reader", ".mp4 .m4v .mov .mkv .webm .avi", rank=1),
    *COLUMNAR,
    # CSV ranks last, since labels and logs lie beside data of every kind, often one per sample.
    Format("table", "tables.delimited", ".csv .tsv", container=True, rank=2),
    COMPRESSED_CSV,
)
KINDS = tuple(dict.fromkeys(each.kind for each in FORMATS))
LAYOUTS = {"image": "HWC", "audio": "tC", "volume": "DHW", "video": "FHWC", "table": "NC"}
BY_EXTENSION = {extension: each for each in FORMATS for extension in each.extensions.split()}
_BY_LAST_EXTENSION = {
    extension: each
    for extension, each in BY_EXTENSION.items()
    if sum(other.endswith(extension) for other in BY_EXTENSION) == 1
}
"""Without those that also end a longer extension, as ".nrrd" ends ".seg.nrrd"."""
ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
"""The files that make a folder a Zarr store, whatever its name."""


def extension_of(name: str) -> str:
    name = name.lower()
    dot = name.rfind(".")
    double = name[name.rfind(".", 0, dot) :]  # Such as ".nii.gz".
    return double if double in BY_EXTENSION else name[dot:]


def is_index(name: str) -> bool:
    """Whether `name` is a checkpoint's `*.index.json`, or a variant such as `*.index.fp16.json`."""
    return name.lower().endswith(".json") and format_of(name) is not None


def format_of(name: str) -> Format | None:
    """Return the format that a file's base name indicates, or None if ogive does not read it."""
    if found := _BY_LAST_EXTENSION.get(name[name.rfind(".") :]):
        return found
    if found := BY_EXTENSION.get(extension := extension_of(name)):
        return found
    name = name.lower()
    if extension == ".json" and ".safetensors.index." in name:
        return SAFETENSORS
    if extension == ".bin" or (extension == ".json" and ".bin.index." in name):
        return PYTORCH if "pytorch_model" in name or name == "adapter_model.bin" else None
    return None


def layout_of(kind: str, samples: Iterable[Sample]) -> str | None:
    """Return the layout, such as "HWC", that all of `samples` share, or None if there is none."""
    if kind != "volume":
        return LAYOUTS.get(kind)
    ranks = {len(sample.shape or ()) for sample in samples}
    return {3: LAYOUTS[kind], 4: LAYOUTS[kind] + "C"}.get(ranks.pop()) if len(ranks) == 1 else None


def kind_score(files: Sequence[File]) -> tuple[float, int, int]:
    """Return a sort key for choosing which kind of files to read. The greatest wins.

    `files` share one rank. The key is their number, discounted for higher ranks, and then their
    size.
    """
    rank = files[0].rank
    return len(files) / (1, 2, 10)[rank], -rank, sum(file.size for file in files)


def preferred(files: Collection[File]) -> list[File]:
    """Return the files of the lowest rank."""
    if not any(file.format.rank for file in files):
        return list(files)
    lowest = min(file.rank for file in files)
    return [file for file in files if file.rank == lowest]
