"""NRRD volumes: pynrrd parses the header, and voxels follow in it or in a file of their own."""

import bz2
import io
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from typing import Any

import numpy as np

from ogive.core.errors import missing_extra
from ogive.sources.faults import FormatError, damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import FileSystem, Stream, is_file, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.raw import (
    DEFLATE_RATIO,
    GzippedSample,
    Header,
    RawSample,
    SerialSample,
    header_of,
)

try:
    import nrrd
except ImportError as error:
    raise missing_extra("reading NRRD files needs pynrrd", "nrrd") from error

# pynrrd sees only these fields, since it refuses repeats and oddities in those that do not matter.
_FIELDS = re.compile(
    rb"(dimension|type|sizes|encoding|endian|kinds|spacings|space directions"
    rb"|(line|byte) ?skip):(?!=)"
)
_DATA_FILE = re.compile(rb"data ?file:(?!=)(.*)")
_SEVERAL_FILES = re.compile(r"LIST( \d+)?|\S*%\d*d\S*( -?\d+){3,4}")
_GRID_KINDS = ("domain", "space", "time", "???", "none")
_LONGEST_LINE = 1 << 24
_STEP = 1 << 16
_ENCODINGS = {"gz": "gzip", "bz2": "bzip2", "txt": "text", "ascii": "text"}


class _Encoded(SerialSample):
    """Voxels in a stream that has to be decoded, which starts `start` bytes into the file."""

    compressed = True
    start: int


class _Gzipped(_Encoded, GzippedSample):
    def unpacked(self, file: Stream) -> Any:
        file.seek(self.start)
        return super().unpacked(file)


class _Bzipped(_Encoded):
    def unpacked(self, file: Stream) -> bz2.BZ2File:
        file.seek(self.start)
        return bz2.BZ2File(file)


class _Text(_Encoded):
    def unpacked(self, file: Stream) -> BufferedIOBase:
        file.seek(self.start)
        return io.BufferedReader(_Numbers(file, self.header.stored))

    def finish(self, stream: BufferedIOBase) -> None:
        if stream.read(1):
            raise damaged("it has more values than its header says")


class _Numbers(io.RawIOBase):
    """The bytes of the numbers that a file holds as text."""

    def __init__(self, file: Stream, stored: np.dtype[Any]) -> None:
        self._file, self._stored = file, stored
        self._word, self._ready = b"", memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        more = True
        while more and not self._ready:
            more = bool(text := self._file.read(_STEP).replace(b",", b" "))
            words = (self._word + text).split()
            # The last number may go on in the next block.
            self._word = words.pop() if more and not text[-1:].isspace() else b""
            self._ready = memoryview(self._parsed(words))
        count = min(len(buffer), len(self._ready))
        buffer[:count], self._ready = self._ready[:count], self._ready[count:]
        return count

    def _parsed(self, words: list[bytes]) -> bytes:
        try:
            if len(self._word) > _STEP:
                raise ValueError
            numbers = list(map(float if self._stored.kind == "f" else int, words))
            with np.errstate(over="ignore"):
                return np.array(numbers, self._stored).tobytes()
        except (ValueError, OverflowError):
            raise damaged(f"its text holds something other than {self._stored} numbers") from None


def entries(file: File, options: Options) -> list[Entry]:
    fs, path = options.fs, file.path
    with fs.open(path) as stream:
        stamp = stamp_of(fs, path, stream)
        fields, data_file, start = _read_header(stream)
    if fields["type"] == "block":
        return [Unmeasurable(file.name, path, "opaque blocks; save the values as numbers")]
    if data_file is not None:
        path, start = _beside(path, data_file), 0
        if not is_file(fs, path):
            raise FormatError(f"its data file {data_file} is missing; put it beside the header")
        with fs.open(path) as stream:
            stamp = stamp_of(fs, path, stream)
    lines, skip = (fields.get(f"{x} skip", fields.get(f"{x}skip", 0)) for x in ("line", "byte"))
    encoding = fields["encoding"].lower()
    encoding = _ENCODINGS.get(encoding, encoding)
    if lines < 0 or skip < -1 or (skip == -1 and encoding == "text"):
        raise damaged("its header has a negative line skip or byte skip")
    if lines:
        with fs.open(path) as stream, _buffered(stream, start) as text:
            for _ in range(lines):
                if not (line := text.readline(_LONGEST_LINE)):
                    raise truncated("it ends inside the lines that are to be skipped")
                start += len(line)
    header = _array_header(fields, encoding)
    left = stamp[0] - start
    sample: RawSample | _Encoded
    if encoding == "raw":
        skip = max(0, left - header.nbytes) if skip == -1 else skip
        sample, room = RawSample(file.name, path, stamp, start + skip, header, options), left - skip
    elif encoding == "text":
        sample, room = _Text(file.name, path, stamp, 0, header, options), left * 8
        sample.start = start + skip
    elif encoding in ("gzip", "bzip2") and skip >= 0:
        reader = _Gzipped if encoding == "gzip" else _Bzipped
        sample = reader(file.name, path, stamp, skip, header, options)
        sample.start, room = start, left * DEFLATE_RATIO ** (1 if encoding == "gzip" else 3)
    else:
        what = f"the encoding {encoding!r}" + (" with a byte skip of -1" if skip < 0 else "")
        raise unsupported(what, "save it again as raw or gzip")
    if header.nbytes > room:
        raise truncated(f"its header claims {header.nbytes:,} bytes and its data has {left:,}")
    sample.own_name, sample.header_path = True, None if data_file is None else file.path
    return [sample]


def spacing_of(fs: FileSystem, path: str) -> list[float]:
    """Return the step along each axis of a file, as ITK reads it. One that is not given is 1."""
    with fs.open(path) as stream:
        fields, _, _ = _read_header(stream)
    steps = fields.get("spacings", [1.0] * fields["dimension"])
    if "space directions" in fields:
        steps = [math.sqrt(sum(x * x for x in axis)) for axis in fields["space directions"]]
    return [1.0 if math.isnan(step) else abs(float(step)) for step in steps]


@contextmanager
def _buffered(stream: Any, start: int) -> Iterator[io.BufferedReader]:
    """Read lines of `stream` from `start`, and leave it open."""
    stream.seek(start)
    reader = io.BufferedReader(stream)
    try:
        yield reader
    finally:
        reader.detach()


def _read_header(stream: Stream) -> tuple[dict[str, Any], str | None, int]:
    """Return the fields, the name of the data file if there is one, and where the header ends."""
    data_file = None
    with _buffered(stream, 0) as text:
        if not (line := text.readline(64)).startswith(b"NRRD"):
            raise not_a("an NRRD file", line)
        kept, end = [line], len(line)
        while line.strip():
            end += len(line := text.readline(_LONGEST_LINE))
            if _FIELDS.match(line):
                kept.append(line)
            elif named := _DATA_FILE.match(line):
                data_file = os.fsdecode(named[1].strip())
    if not line and data_file is None:
        raise truncated("it ends inside its header")
    fields = dict(nrrd.read_header(kept))
    if lacking := [x for x in ("dimension", "type", "sizes", "encoding") if x not in fields]:
        raise damaged(f"its header lacks the field {lacking[0]!r}")
    if fields["dimension"] != len(fields["sizes"]):
        raise damaged("its header does not give a size for each dimension")
    return fields, data_file, end


def _beside(path: str, name: str) -> str:
    """Return the path of the data file that the header at `path` calls `name`."""
    if _SEVERAL_FILES.fullmatch(name):
        raise unsupported("a volume that is split into several data files", "save it as one .nrrd")
    steps = [step for step in re.split(r"[/\\]", name) if step != "."]
    if not steps or not steps[0] or ":" in steps[0] or ".." in steps:
        raise FormatError(
            f"its data file {name} is not named by a path within the header's folder; move it "
            "there and correct the header"
        )
    return os.path.join(os.path.dirname(path), *steps)


def _array_header(fields: dict[str, Any], encoding: str) -> Header:
    """Return the axes in the file's order, fastest first as in NIfTI, but with channels last."""
    sizes = [int(size) for size in fields["sizes"]]
    stored = _dtype(fields, encoding)
    axes = list(range(len(sizes)))
    channels = [axis for axis in axes if _holds_channels(fields, axis)]
    if len(channels) == 1 and len(sizes) == 3:  # A picture in colour is a volume of one slice.
        axes, sizes = [*axes, 3], [*sizes, 1]
    axes.sort(key=channels.__contains__)
    header = header_of(stored, tuple(sizes[axis] for axis in axes))
    assert isinstance(header, Header)
    order = tuple(axes.index(axis) for axis in reversed(range(len(axes))))
    return Header(header.dtype, header.stored, header.shape, order)


def _holds_channels(fields: dict[str, Any], axis: int) -> bool:
    """Whether an axis has no place in space, such as one of colours, vectors or segments."""
    if axis < len(directions := fields.get("space directions", ())):
        return directions[axis] is None or bool(np.isnan(directions[axis]).all())
    kinds = fields.get("kinds", ())
    return axis < len(kinds) and kinds[axis].lower() not in _GRID_KINDS


def _dtype(fields: dict[str, Any], encoding: str) -> np.dtype[Any]:
    """Return the type of the voxels, which pynrrd tells only by reading some."""
    one = {"dimension": 1, "sizes": np.array([1]), "type": fields["type"].lower()}
    one["encoding"] = "text" if encoding == "text" else "raw"
    if "endian" in fields:
        one["endian"] = fields["endian"].lower()
    try:
        data = io.BytesIO(b"0" if encoding == "text" else bytes(8))
        stored: np.dtype[Any] = nrrd.read_data(one, data).dtype
    except KeyError:
        raise damaged(f"its header has the unknown type {fields['type']!r}") from None
    return stored
