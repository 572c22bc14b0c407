"""Sharded checkpoints, and folders that hold several copies of one model."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ogive.core.errors import BadFileError
from ogive.sources.faults import FormatError, not_a, note, parsed_json, reading, some
from ogive.sources.filesystem import FileSystem, is_file, read_bytes, real_path
from ogive.sources.formats import Entry, File, extension_of, is_index

T = TypeVar("T")

_NUMBERED = re.compile(r"(.*)-(\d+)-of-(\d+)([^/\\]*\.(?:safetensors|bin))", re.IGNORECASE)
# Precisions that Hugging Face libraries put in the name of a copy: `model.fp16.safetensors`.
_VARIANT = re.compile(r"\.(?:b?fp?(?:8|16|32)|non_ema|ema)(?=[.-])", re.IGNORECASE)


@dataclass
class _Checkpoint:
    file: File
    """Its index, or its only or first file."""
    name: str
    shards: list[File]
    sharded: bool

    @property
    def named(self) -> bool:
        return self.file.named or any(shard.named for shard in self.shards)


def resolve(
    fs: FileSystem, files: list[File], on_bad: Callable[[BadFileError], None]
) -> list[File]:
    """Replace each index by its shards, which share one name, and leave out second copies."""
    folders: dict[str, list[_Checkpoint]] = defaultdict(list)
    for checkpoint in _checkpoints(fs, files, on_bad):
        folders[_place(fs, checkpoint.file)[0]].append(checkpoint)
    return [
        replace(shard, name=checkpoint.name)
        for neighbours in folders.values()
        for checkpoint in _without_copies(neighbours)
        for shard in _present(fs, checkpoint, on_bad)
    ]


def owned(file: File, tensors: dict[str, T]) -> dict[str, T]:
    """Return a file's tensors, without copies of those that its index puts in another shard."""
    if absent := sorted(name for name in file.owns if name not in tensors):
        raise FormatError(f"it lacks {some(absent)}, which its index puts there; download it again")
    return {
        key: each for key, each in tensors.items() if key in file.owns or key not in file.indexed
    }


def note_repeats(entries: Sequence[Entry], keys: Sequence[str | None]) -> None:
    """Log a note if two files in a folder have a tensor name in common, as copies would."""
    first: dict[tuple[str, str | None], str] = {}
    for entry, key in zip(entries, keys, strict=True):
        other = first.setdefault((os.path.dirname(entry.path), key), entry.path)
        if other != entry.path:
            note(
                f"{other} and {os.path.basename(entry.path)} both hold {key!r}, and both are "
                "counted; if they are copies of one model, name only one"
            )
            return


def _checkpoints(
    fs: FileSystem, files: list[File], on_bad: Callable[[BadFileError], None]
) -> list[_Checkpoint]:
    """Group files by their index, or failing that by `-00001-of-00003` in their names."""
    indexes: dict[str, list[File]] = {}
    for file in files:
        if is_index(os.path.basename(file.path)):
            try:
                indexes[file.path] = _read_index(fs, file)
            except BadFileError as error:
                on_bad(error)
                indexes[file.path] = []
    claimed = {_place(fs, shard) for shards in indexes.values() for shard in shards}
    found: dict[str, _Checkpoint] = {}
    for file in files:
        if indexes.get(file.path):
            found[file.name] = _Checkpoint(file, file.name, indexes[file.path], True)
        elif file.path not in indexes and _place(fs, file) not in claimed:
            numbered = _NUMBERED.fullmatch(file.name)
            name = numbered.expand(r"\1-*-of-\3\4") if numbered else file.name
            found.setdefault(name, _Checkpoint(file, name, [], bool(numbered))).shards.append(file)
    return list(found.values())


def _place(fs: FileSystem, file: File) -> tuple[str, str]:
    """Return the real path of a file's folder, and the file's name in it."""
    folder, name = os.path.split(file.path)
    return real_path(fs, folder), name


def _read_index(fs: FileSystem, index: File) -> list[File]:
    with reading(index.path):
        text = read_bytes(fs, index.path)
        if not text.lstrip().startswith(b"{"):
            raise not_a("a checkpoint index", text)
        homes = parsed_json(text, "its text").get("weight_map")
        if not isinstance(homes, dict) or {type(home) for home in homes.values()} != {str}:
            raise FormatError("it has no weight_map from tensor names to shards")
        held: dict[str, set[str]] = defaultdict(set)
        for name, shard in homes.items():
            held[shard].add(name)
        shards = []
        for shard in sorted(held):
            if os.path.isabs(shard) or ".." in shard.replace("\\", "/").split("/"):
                raise FormatError(f"it names the shard {shard!r}, outside its own folder")
            path = os.path.join(os.path.dirname(index.path), os.path.normpath(shard))
            shards.append(replace(index, path=path, owns=held[shard], indexed=homes, version=None))
    return shards


def _without_copies(checkpoints: list[_Checkpoint]) -> list[_Checkpoint]:
    """Keep the main checkpoint of a folder and any that the user named, and drop likely copies.

    Tensor names cannot identify a copy: `consolidated.safetensors` uses other names for the same
    weights than the shards beside it do.
    """
    families: dict[str, _Checkpoint] = {}
    for each in sorted(checkpoints, key=lambda each: (not each.sharded, len(each.name))):
        families.setdefault(_family(each), each)
    sharded = [each for each in families.values() if each.sharded]
    # Beside pytorch_model.bin, a trainer saves optimizer.pt, scheduler.pt and rng_state.pth.
    models = [each for each in families.values() if extension_of(each.name) == ".bin"]
    main = {each.name for each in sharded or models or families.values()}
    kept = [each for each in checkpoints if each.named or each.name in main]
    if copies := [each.name for each in checkpoints if not each.named and each.name not in main]:
        note(
            f"left out {some(copies)}, which may repeat the weights of "
            f"{some([each.name for each in kept])}; name a file to read it"
        )
    if sharded and len(kept) > 1:
        note(
            f"{some([each.name for each in kept])} are all counted; "
            "if they are copies of one model, name only one"
        )
    return kept


def _family(checkpoint: _Checkpoint) -> str:
    """Return a checkpoint's name without its precision, shard numbers and extension."""
    name = _VARIANT.sub("", os.path.basename(checkpoint.name))
    return re.split(r"-\*-of-|\.safetensors|\.bin\b", name, maxsplit=1, flags=re.IGNORECASE)[0]


def _present(
    fs: FileSystem, checkpoint: _Checkpoint, on_bad: Callable[[BadFileError], None]
) -> list[File]:
    """Return the shards that exist, reporting the others."""
    if not checkpoint.sharded:
        return checkpoint.shards
    if not checkpoint.shards[0].indexed:
        numbered = _NUMBERED.fullmatch(checkpoint.file.name)
        total = int(numbered[3]) if numbered else 0
        if len(checkpoint.shards) < total and not checkpoint.named:
            folder, name = os.path.dirname(checkpoint.file.path), os.path.basename(checkpoint.name)
            reason = f"only {len(checkpoint.shards)} of its {total} shards are there; get the rest"
            on_bad(BadFileError(os.path.join(folder, name), reason))
        return checkpoint.shards
    present = []
    for shard in checkpoint.shards:
        if is_file(fs, shard.path):
            present.append(shard)
        else:
            index = os.path.basename(checkpoint.file.path)
            on_bad(BadFileError(shard.path, f"this shard of {index} is missing; download it"))
    return present
