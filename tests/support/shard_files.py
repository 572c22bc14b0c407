"""Writers of WebDataset shards and TFRecord files, and of DALI's indexes for them."""

import io
import struct
import tarfile

from crc32c import crc32c


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    """Write pairs of a name and its bytes, and return the path as a string."""
    with tarfile.open(path, "w", format=format) as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5
            tar.addfile(info, io.BytesIO(data))
    return str(path)


def tar_index(path):
    """Return the lines of a shard's index."""
    samples = {}
    with tarfile.open(path) as tar:
        for x in tar:
            extension = x.name.split("/")[-1].partition(".")[2]
            key = x.name.removesuffix(extension)
            samples.setdefault(key, []).append(f"{extension} {x.offset_data} {x.size} {x.name}")
    return [f"v1.2 {len(samples)}\n", *(" ".join(x) + "\n" for x in samples.values())]


def _varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)


def _field(number, data):
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _feature(values):
    if isinstance(values[0], bytes):
        return _field(1, b"".join(_field(1, x) for x in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, b"".join(map(_varint, values))))


def framed(data):
    def checksum(part):
        crc = crc32c(part)
        return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)

    length = struct.pack("<Q", len(data))
    return length + checksum(length) + data + checksum(data)


def record(features):
    """Return the record of an `Example` with lists of values by name, encoded without protobuf."""
    entries = (
        _field(1, k.encode()) + _field(2, _feature(x) if x else b"") for k, x in features.items()
    )
    return framed(_field(1, b"".join(_field(1, entry) for entry in entries)))


def write_tfrecord(path, examples):
    """Write a file, and its index under the same name with ".idx" added. Return the first path."""
    with open(path, "wb") as file, open(f"{path}.idx", "w", encoding="ascii") as index:
        for data in map(record, examples):
            index.write(f"{file.tell()} {len(data)}\n")
            file.write(data)
    return str(path)
