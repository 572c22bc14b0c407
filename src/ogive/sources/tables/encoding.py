"""Reading the first lines of a CSV, and detecting their encoding."""

import codecs
from typing import NamedTuple

from charset_normalizer import from_bytes

from ogive.sources.faults import FormatError, damaged, not_a
from ogive.sources.filesystem import Stream

_LEAST, _LONG, _MOST = 1 << 15, 1 << 20, 1 << 26
_LINES, _LONG_LINES = 40, 3
_ARCHIVES = {
    b"PK\3\4": "it is a spreadsheet or a zip archive, not a CSV file; export or unpack a CSV",
    b"\x1f\x8b": "it is compressed with gzip, but its name does not say so; add .gz to it",
}


class Head(NamedTuple):
    encoding: str
    """Latin-1 stands for Windows-1252, because it can decode and encode every byte."""
    start: int
    """The length of the byte-order mark."""
    text: str
    whole: bool
    """Whether the text is all of the file."""


def head_of(stream: Stream, skipped: int) -> Head:
    """Return enough text to detect the dialect of a table that starts after `skipped` lines."""
    data = stream.read(_LEAST)
    while not _is_enough(data, skipped) and (more := stream.read(len(data))):
        data += more
    whole = not stream.read(1)
    for magic, reason in _ARCHIVES.items():
        if data.startswith(magic):
            raise FormatError(reason)
    encoding = _encoding(data, whole)
    marks = codecs.BOM_UTF8, "\ufeff".encode(encoding, "ignore")
    start = max(len(mark) for mark in (b"", *marks) if data.startswith(mark))
    text = data[start:].decode(encoding, "replace")
    if (at := text.find("\0")) >= 0:
        lines = text[:at].splitlines(keepends=True)
        if not lines[1:] or not "".join(text[:at].split()).isprintable():
            raise not_a("a CSV file", data)
        raise damaged(f"it has NUL bytes, the first after {text[:at][-20:]!r}")
    if text.startswith("version https://git-lfs"):
        raise not_a("a CSV file", data)
    return Head(encoding, start, text.removesuffix("\x1a") if whole else text, whole)


def _is_enough(data: bytes, skipped: int) -> bool:
    ending = b"\n" if b"\n" in data else b"\r"
    if len(data) >= _LONG and data.count(ending, _LEAST) >= skipped + _LONG_LINES:
        return True
    return len(data) >= _MOST or (len(data) < _LONG and data.count(ending) > skipped + _LINES)


def _encoding(data: bytes, whole: bool) -> str:
    """Return which of UTF-8, UTF-16, UTF-32 and Latin-1 `data` is valid in, preferring UTF-8."""
    # charset-normalizer rejects text that ends inside a character, so cut it after ASCII.
    stop = len(data) - len(data) % 2 if 0 in data else len(data)
    while not whole and stop and not data[stop - 2 : stop].isascii():
        stop -= 4
    allowed = ["utf_8", "utf_16", "utf_32", "latin_1"]
    if data[:4].count(0) == 2 and not data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        allowed = ["utf_16_le" if data[0] else "utf_16_be"]
    # The library's scores are made for prose, and take rows of numbers for UTF-16 or for binary
    # data. They are turned off here, so UTF-16 needs a byte-order mark or the zero bytes tested
    # above.
    found = from_bytes(
        data[:stop], 1, 1, float("inf"), cp_isolation=allowed, preemptive_behaviour=False
    ).best()
    if found is None:
        raise not_a("a CSV file", data)
    name = found.encoding.replace("_", "-")
    return name + ("-le" if data[0] == 0xFF else "-be") if name in ("utf-16", "utf-32") else name
