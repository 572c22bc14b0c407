"""NumPy's .npy files."""

from functools import lru_cache
from io import BytesIO
from tokenize import TokenError

from numpy.lib import format as npy_format

from ogive.sources.faults import FormatError, damaged, not_a, note, truncated
from ogive.sources.filesystem import Stream, stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.raw import Header, RawSample, header_of

_LONGEST_HEADER = 1 << 16


def entries(file: File, options: Options) -> list[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        header, offset = read_header(stream, size)
    if isinstance(header, str):
        return [Unmeasurable(file.name, file.path, header)]
    if spare := size - offset - header.nbytes:
        note(f"{file.path} has {spare:,} bytes after its first array, which are not read")
    return [RawSample(file.name, file.path, stamp, offset, header, options)]


def read_header(stream: Stream, size: int) -> tuple[Header | str, int]:
    """Return the header of a .npy stream of `size` bytes, and the offset of its values.

    If the values are not real numbers, the first item is a string that says what they are.
    """
    head = stream.read(128)
    if not head.startswith(npy_format.MAGIC_PREFIX):
        raise not_a("a .npy file", head)
    version = head[6:8]
    if version not in (b"\1\0", b"\2\0", b"\3\0"):
        if len(version) < 2:
            raise truncated("it ends inside its header")
        raise FormatError(f"its .npy version {tuple(version)} is unknown; save it again")
    offset = header_length(head)
    if offset > size:
        raise truncated("it ends inside its header")
    if offset > _LONGEST_HEADER:
        raise FormatError(f"its header of {offset:,} bytes is too long for an array of numbers")
    head += stream.read(max(0, offset - len(head)))
    header = _parsed(head[:offset])
    if isinstance(header, Header) and header.nbytes > size - offset:
        raise truncated(f"its header claims {header.nbytes:,} bytes and {size - offset:,} follow")
    return header, offset


def header_length(head: bytes) -> int:
    """Return the offset of the values in a file that starts with the 12 bytes `head`."""
    start = 10 if head[6:7] == b"\1" else 12
    return start + int.from_bytes(head[8:start], "little")


@lru_cache(256)  # The files of a dataset share a few headers, and parsing one is slow.
def _parsed(head: bytes) -> Header | str:
    # Version 3 differs from 2 only in how it spells field names, and records are refused anyway.
    parse = npy_format.read_array_header_1_0 if head[6] == 1 else npy_format.read_array_header_2_0
    try:
        shape, fortran, stored = parse(BytesIO(head[8:]), max_header_size=_LONGEST_HEADER)
    except (ValueError, SyntaxError, TokenError) as error:
        if str(error).startswith("descr is not"):  # ml_dtypes saves float8_e5m2 as "<f1".
            return "a type that NumPy lacks; save the values as float32"
        raise damaged("its header does not give a dtype, an order and a shape") from error
    return header_of(stored, shape, fortran)
