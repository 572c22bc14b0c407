"""Checkpoints in safetensors: a length, a JSON header, then little-endian tensors in C order."""

from collections.abc import Iterator
from typing import Any

from ogive.core import dtypes
from ogive.sources.faults import damaged, not_a, parsed_json, truncated, unmeasurable
from ogive.sources.filesystem import stamp_of
from ogive.sources.formats import Entry, File, Unmeasurable
from ogive.sources.options import Options
from ogive.sources.raw import Header, RawSample
from ogive.sources.shards import owned

_LONGEST_HEADER = 100_000_000  # The format's own limit.
_DTYPES = {
    "BOOL": dtypes.BOOL,
    **{f"U{bits}": dtypes.named(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": dtypes.named(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": dtypes.named(f"float{bits}") for bits in (16, 32, 64)},
    "BF16": dtypes.BFLOAT16,
    "F8_E4M3": dtypes.FLOAT8_E4M3,
    "F8_E5M2": dtypes.FLOAT8_E5M2,
}


def entries(file: File, options: Options) -> Iterator[Entry]:
    with options.fs.open(file.path) as stream:
        stamp = size, _ = stamp_of(options.fs, file.path, stream)
        head = stream.read(64)
        length = int.from_bytes(head[:8], "little")
        if length > _LONGEST_HEADER or not head[8:].lstrip().startswith(b"{"):
            raise not_a("a safetensors file", head)
        start = 8 + length
        if start > size:
            raise truncated("it ends inside its header")
        stream.seek(8)
        tensors = parsed_json(stream.read(length), "its header")
    tensors.pop("__metadata__", None)
    _check_offsets(tensors, size - start)

    for name, tensor in sorted(owned(file, tensors).items()):
        dtype = _DTYPES.get(tensor["dtype"])
        if dtype is None:
            yield Unmeasurable(name, file.path, unmeasurable(f"{tensor['dtype']} values"))
            continue
        header = Header(dtype, dtype.storage.newbyteorder("<"), tuple(tensor["shape"]))
        begin, end = tensor["data_offsets"]
        if header.nbytes != end - begin:
            raise damaged(
                f"its header gives {name!r} {end - begin:,} bytes, "
                f"but {dtype} of shape {header.shape} takes {header.nbytes:,}"
            )
        yield RawSample(name, file.path, stamp, start + begin, header, options)


def _check_offsets(tensors: dict[str, Any], nbytes: int) -> None:
    """Check that the tensors cover the `nbytes` after the header exactly, as the format demands."""
    for name, tensor in tensors.items():
        match tensor:
            case {"dtype": str(), "shape": list(), "data_offsets": [int(), int()]}:
                pass
            case _:
                raise damaged(f"its header gives {name!r} no valid dtype, shape and offsets")
    reached = 0
    for (begin, end), name in sorted((each["data_offsets"], key) for key, each in tensors.items()):
        if begin != reached or end < begin:
            raise damaged(f"its header leaves a gap or an overlap at {name!r}")
        reached = end
    if reached > nbytes:
        raise truncated(f"its header claims {reached:,} bytes and {nbytes:,} follow")
    if reached < nbytes:
        raise damaged(f"it has {nbytes - reached:,} bytes that belong to no tensor")
