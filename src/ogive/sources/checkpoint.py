"""Finding one safetensors checkpoint: its shards, its tied tensors and the files beside it."""

import json
import os
import re
from dataclasses import dataclass, replace
from typing import NoReturn

from ogive.core.errors import ArgumentError, BadFileError, MissingFileError
from ogive.sources import shards
from ogive.sources.faults import reading, some
from ogive.sources.filesystem import (
    LOCAL,
    FileSystem,
    is_file,
    is_folder,
    is_subfolder,
    kind_of,
    visible_entries,
)
from ogive.sources.formats import SAFETENSORS, Entry, File, extension_of, format_of, is_index
from ogive.sources.listing import Search
from ogive.sources.locations import located
from ogive.sources.options import Options

PICKLED = (".bin", ".ckpt", ".pt", ".pth")
OTHER_WEIGHTS = (*PICKLED, ".gguf", ".h5", ".msgpack", ".onnx", ".onnx_data", ".ot", ".tflite")


@dataclass(frozen=True)
class Checkpoint:
    fs: FileSystem
    path: str
    """The file, index or folder that the user gave."""
    shards: dict[str, str]
    """The path of each shard, by its name in the checkpoint's folder."""
    index: dict[str, str]
    """The path of the index file, by its name. It is empty if there is no index."""
    entries: list[Entry]
    """Every tensor in the shards, even if two have the same name."""
    aliases: dict[str, str]
    """For each tied name that `safetensors.torch.save_model` dropped, the name that it kept."""

    def companions(self) -> tuple[dict[str, str], list[str]]:
        """Return the folder's other files by name, and separately the names of other weights.

        Both are empty unless the checkpoint was given as a folder.
        """
        if not is_folder(self.fs, self.path):
            return {}, []
        files = _files(self.fs, self.path, "")
        others = {x: path for x, path in files.items() if x not in self.shards | self.index}
        weights = [name for name in others if _holds_weights(name)]
        return {name: path for name, path in others.items() if name not in weights}, weights


def find(path: str, fs: FileSystem = LOCAL) -> Checkpoint:
    """Read the headers of a checkpoint, given as a file, an index or a folder."""
    fs, [path] = located([path], fs=fs)
    files = _candidates(fs, path)
    parts = shards.resolve(fs, files, _refuse)
    if len(names := list(dict.fromkeys(file.name for file in parts))) > 1:
        raise ArgumentError(f"{path} holds several checkpoints ({some(names)}); name one")
    # A threshold that is computed from one shard would ignore the rest of the model.
    if files[0].named and names != [files[0].name] and not re.search(r"-of-0*1\D", names[0]):
        raise ArgumentError(f"{path} is one shard of a checkpoint; name its folder or its index")
    entries: list[Entry] = []
    aliases: dict[str, str] = {}
    for file in parts:
        with reading(file.path):
            entries += SAFETENSORS.entries(replace(file, indexed=()), Options(fs=fs))
            aliases |= _metadata(fs, file.path)
    held = {entry.name for entry in entries}
    folder = os.path.dirname(files[0].path)
    return Checkpoint(
        fs,
        path,
        {os.path.relpath(file.path, folder): file.path for file in parts},
        {file.name: file.path for file in files if file.name in names and is_index(file.name)},
        entries,
        {alias: name for alias, name in aliases.items() if name in held and alias not in held},
    )


def _candidates(fs: FileSystem, path: str) -> list[File]:
    """Return the safetensors files and indexes at `path`, without those in subfolders."""
    if (kind := kind_of(fs, path)) is None:
        raise MissingFileError(f"{path} does not exist; name a .safetensors file or its folder")
    if kind == "folder":
        with reading(path):
            names = sorted(entry.name for entry in fs.list(path))
        files = Search(fs, [path], _refuse).files
    else:
        names = [os.path.basename(path)]
        files = Search(fs, [path], _refuse).files if format_of(names[0]) is SAFETENSORS else []
    if files := [x for x in files if x.format is SAFETENSORS and os.sep not in x.name]:
        return files
    if pickled := [name for name in names if extension_of(name.split(".index.")[0]) in PICKLED]:
        raise ArgumentError(
            f"{pickled[0]} is in PyTorch's own format, and this command takes safetensors; load "
            "it with torch.load(path, weights_only=True), then call ogive.torch.prune on the "
            "state dict, or convert that with safetensors.torch.save_file"
        )
    raise MissingFileError(
        f"found no checkpoint at {path}; name a .safetensors file, an index, or their own folder"
    )


def _refuse(error: BadFileError) -> NoReturn:
    raise error


def _metadata(fs: FileSystem, path: str) -> dict[str, str]:
    """Return the `__metadata__` of a safetensors file whose header has already been checked."""
    with fs.open(path) as stream:
        found = json.loads(stream.read(int.from_bytes(stream.read(8), "little"))).get(
            "__metadata__"
        )
    items = found.items() if isinstance(found, dict) else ()
    return {key: value for key, value in items if isinstance(value, str)}


def _files(fs: FileSystem, folder: str, prefix: str) -> dict[str, str]:
    """Return the path of each regular file below a folder by its name, leaving out hidden ones."""
    with reading(folder):
        entries = visible_entries(fs, folder)
    found: dict[str, str] = {}
    for entry in entries:
        if is_subfolder(fs, entry):
            found |= _files(fs, entry.path, prefix + entry.name + os.sep)
        elif is_file(fs, entry.path):
            found[prefix + entry.name] = entry.path
    return found


def _holds_weights(name: str) -> bool:
    """Return whether a loader might take a file for the model's weights.

    Safetensors files in subfolders do not count, since they belong to other parts of the model.
    """
    if format_of(os.path.basename(name)) is SAFETENSORS:
        return os.sep not in name
    return extension_of(name) in OTHER_WEIGHTS or is_index(os.path.basename(name))
