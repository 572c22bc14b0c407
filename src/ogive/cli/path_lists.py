"""Lists of paths: one on each line, or Kaldi's `wav.scp`, which puts a key before each."""

import codecs
import os
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from ogive.core.errors import ArgumentError, MissingFileError
from ogive.sources import urls
from ogive.sources.dataset import Dataset, catalog_of
from ogive.sources.faults import counted, note
from ogive.sources.filesystem import read_bytes
from ogive.sources.locations import located, plain

_OFFSET = re.compile(r".*\.\w+:\d+(\[[\d:,]*\])?")
_ENDINGS = ".scp", ".txt", ".list", ".lst"


class PathList(NamedTuple):
    paths: list[str]
    keys: list[str]
    """The key of each path in a `wav.scp`. A plain list has none."""


def expanded(sources: Sequence[str]) -> list[str]:
    """Replace each source that is named as a list, or is "-", by the paths in it."""
    paths = []
    for source in sources:
        named = urls.shown(source).lower().endswith(_ENDINGS) and not os.path.isdir(source)
        paths += read(source).paths if named or source == "-" else [source]
    return paths


def read(source: str) -> PathList:
    """Read the list in the file `source`, or on standard input if that is "-".

    It is a `wav.scp` if its name ends in `.scp`, or if its first line only makes sense as one.
    """
    called = "standard input" if source == "-" else urls.shown(source)
    numbered = enumerate(re.split(r"\r\n?|\n", _text(source, called)), 1)
    lines = {number: text for number, line in numbered if (text := line.strip())}
    if not lines:
        raise ArgumentError(f"{called} lists no files; write one path on each line")
    keyed = called.lower().endswith(".scp") or _has_key(next(iter(lines.values())))
    paths: list[str] = []
    keys: dict[str, int] = {}
    for number, line in lines.items():
        key, path = _split(line) if keyed else ("", line)
        if fault := _fault(key, path, keys):
            raise ArgumentError(f"line {number:,} of {called} {fault}")
        paths.append(path)
        if keyed:
            keys[key] = number
    if repeats := len(paths) - len(set(paths)):
        note(f"{called} repeats a path on {counted(repeats, 'line')}; each file counts once")
    return PathList(paths, list(keys))


def named_by_keys(dataset: Dataset, listing: PathList) -> Dataset:
    """Name the samples of a new `dataset` by their keys, unless some file holds several."""
    if not listing.keys:
        return dataset
    catalog = catalog_of(dataset)
    keys: dict[str, str] = {}
    for path, key in zip(listing.paths, listing.keys, strict=True):
        keys.setdefault(urls.absolute(urls.shown(os.path.expanduser(plain(path)))), key)
    if len({sample.path for sample in catalog.samples}) < len(catalog.samples):
        return dataset
    samples: Sequence[Any] = catalog.samples  # Only subclasses have a slot for the name.
    for sample in samples:
        sample.name = keys.get(urls.absolute(sample.path), sample.name)
    return Dataset(catalog)


def _text(source: str, called: str) -> str:
    try:
        if source == "-":
            data = sys.stdin.buffer.read() if sys.stdin else b""
        else:
            fs, (path,) = located([source])
            data = read_bytes(fs, path)
    except OSError as error:
        raise MissingFileError(
            f"cannot read the list {called}: {error.strerror or error}"
        ) from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell writes these.
        text = data.decode("utf-16", "replace")
    else:
        text = os.fsdecode(data.removeprefix(codecs.BOM_UTF8))
    if "\0" in text:
        raise ArgumentError(f"{called} is not text with one path on each line: it has NUL bytes")
    return text


def _split(line: str) -> tuple[str, str]:
    key, *rest = line.split(maxsplit=1)
    return key, "".join(rest)


def _has_key(line: str) -> bool:
    """Tell a key and a path from a path with a space in it."""
    _, path = _split(line)
    if not path or urls.is_url(line) or os.path.lexists(line):
        return False
    return bool(path.endswith("|") or _OFFSET.fullmatch(path) or urls.is_url(path)) or (
        os.path.isabs(path) or os.path.lexists(path)
    )


def _fault(key: str, path: str, keys: dict[str, int]) -> str | None:
    """Return why a line cannot be used, if it cannot."""
    if not path:
        return f"has the key {key!r} and no path; a .scp file has both on each line"
    if key in keys:
        return f"repeats the key {key!r} of line {keys[key]:,}; give each file its own"
    if path.endswith("|"):
        return "ends in |, so it is a command, which ogive never runs; list the files themselves"
    if path[-1] in "0123456789]" and _OFFSET.fullmatch(path) and not urls.is_url(path):
        return (
            f"names an offset into a Kaldi archive ({path!r}), which ogive does not read; "
            "list the audio files themselves"
        )
    return None
