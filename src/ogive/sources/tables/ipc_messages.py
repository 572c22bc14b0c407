"""Where the record batches of an Arrow IPC file lie, and how many rows each has.

pyarrow tells this only by reading each batch's data. So the few numbers that are needed are taken
from the headers here, which are FlatBuffers tables as Arrow's Message.fbs and File.fbs define them.
"""

import struct
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from ogive.sources.faults import FormatError, damaged, not_a, truncated, unsupported
from ogive.sources.filesystem import Stream
from ogive.sources.ranges import Range

_MAGIC, _CONTINUATION = b"ARROW1", b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY, _BATCH = 1, 2, 3


class RecordBatch(NamedTuple):
    span: Range
    rows: int
    dictionaries: tuple[Range, ...]
    """In the stream format, the messages of the dictionaries that it uses."""

    @property
    def nbytes(self) -> int:
        return self.span[1] - self.span[0]


class Contents(NamedTuple):
    schema: Range | None
    """The message of the schema in the stream format. The file format has it in its footer."""
    batches: list[RecordBatch]
    lengths: list[int]
    """The number of values of each field over all batches. Each field precedes its children."""
    closed: bool
    """Whether it has a footer or the mark that ends a stream."""


class _Fields:
    """A FlatBuffers table, whose fields are numbered in the order of their declaration."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + self._read("<I", pointer)
        self._slots = self._start - self._read("<i", self._start)

    def number(self, field: int, code: str) -> int:
        return self._read(code, at) if (at := self._place(field)) else 0

    def table(self, field: int) -> "_Fields":
        return _Fields(self._data, self._place(field))

    def structs(self, field: int, code: str) -> Iterator[tuple[int, ...]]:
        if not (at := self._place(field)):
            return iter(())
        at += self._read("<I", at)
        size = self._read("<I", at) * struct.calcsize(code)
        return struct.iter_unpack(code, self._data[at + 4 : at + 4 + size])

    def _place(self, field: int) -> int:
        slot = 4 + 2 * field
        offset = slot < self._read("<H", self._slots) and self._read("<H", self._slots + slot)
        return offset and self._start + offset

    def _read(self, code: str, at: int) -> int:
        return int(struct.unpack_from(code, self._data, at)[0])


class _Message(NamedTuple):
    kind: int
    header: _Fields
    span: Range


def contents(stream: Stream, size: int) -> Contents:
    """Index a file in either format, and check that it is complete."""
    head = stream.read(64)
    if head.startswith(b"FEA1"):
        raise unsupported("version 1 of Feather", "write it again with pyarrow.feather")
    if not head.startswith((_MAGIC, _CONTINUATION)):
        raise not_a("an Arrow file", head)
    in_file = head.startswith(_MAGIC)
    schema, batches, lengths, end = None, [], list[int](), 0
    dictionaries: dict[int, tuple[Range, ...]] = {}
    try:
        for kind, header, span in (_of_file if in_file else _of_stream)(stream, size):
            end = span[1]
            if kind == _SCHEMA and not span[0]:
                schema = span
            elif kind == _DICTIONARY:
                number, is_delta = header.number(0, "<q"), header.number(2, "<B")
                dictionaries[number] = (*(dictionaries.get(number, ()) if is_delta else ()), span)
            elif kind == _BATCH and (in_file or schema) and (rows := header.number(0, "<q")) >= 0:
                batches.append(RecordBatch(span, rows, sum(dictionaries.values(), ())))
                own = (length for length, _ in header.structs(1, "<qq"))
                lengths = [a + b for a, b in zip_longest(lengths, own, fillvalue=0)]
            else:
                raise _bad_header()
    except struct.error:
        raise _bad_header() from None
    if not (in_file or schema):
        raise _bad_header()
    if not in_file and size > end + 8:
        raise FormatError("more data follows the end of its stream; save each stream by itself")
    return Contents(schema, batches, lengths, in_file or end < size)


def _of_stream(stream: Stream, size: int) -> Iterator[_Message]:
    at = 0
    while at < size and (message := _message_at(stream, at, size)):
        yield message
        at = message.span[1]


def _of_file(stream: Stream, size: int) -> Iterator[_Message]:
    """Yield the record batches that the footer lists."""
    stream.seek(end := max(size - 10, 0))
    if end < 8 or (tail := stream.read(10))[4:] != _MAGIC:
        raise truncated("its footer is missing")
    if (length := int.from_bytes(tail[:4], "little")) > end:
        raise _bad_header()
    stream.seek(end - length)
    for at, _, _ in _Fields(stream.read(length)).structs(3, "<Qi4xq"):
        if at >= size or (message := _message_at(stream, at, size)) is None:
            raise _bad_header()
        yield message


def _message_at(stream: Stream, at: int, size: int) -> _Message | None:
    """Return None at the mark that ends a stream."""
    stream.seek(at)
    if len(prefix := stream.read(8)) < 8:
        raise truncated("it ends inside a header")
    if not prefix.startswith(_CONTINUATION):
        raise _bad_header()
    if not (length := int.from_bytes(prefix[4:], "little")):
        return None
    if at + 8 + length > size:
        raise truncated("it ends inside a header")
    message = _Fields(stream.read(length))
    length += 8 + message.number(3, "<Q")
    if at + length > size:
        raise truncated("it ends inside a record batch")
    return _Message(message.number(1, "<B"), message.table(2), (at, at + length))


def _bad_header() -> FormatError:
    return damaged("a header cannot be decoded")
