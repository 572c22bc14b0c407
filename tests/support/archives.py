"""Writing tar and zip archives for tests."""

import io
import random
import tarfile
import zipfile

import numpy as np
import pyarrow as pa


def npy(values):
    np.save(stream := io.BytesIO(), values)
    return stream.getvalue()


def contents(folder, seed=0):
    """Return a folder's files in no particular order, as tar finds them."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    random.Random(seed).shuffle(paths)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def packed(path, members):
    """Write names and their bytes in the format of the path's ending, and return the path."""
    members = members.items() if isinstance(members, dict) else members
    if path.suffix == ".zip":
        method = zipfile.ZIP_STORED if ".stored" in path.name else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
            for name, data in members:
                archive.writestr(name, data)
        return path
    mode = {".tgz": "w:gz", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w")
    with tarfile.open(path, mode, **({"compresslevel": 1} if mode == "w:gz" else {})) as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    if path.suffix == ".zst":
        path.write_bytes(pa.compress(path.read_bytes(), "zstd", asbytes=True))
    return path
