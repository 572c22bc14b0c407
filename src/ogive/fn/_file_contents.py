"""The `io.file.read` operator."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.errors import ArgumentTypeError, DataError
from ogive.fn._arguments import Data
from ogive.fn._operands import operand
from ogive.fn._stored_files import contents
from ogive.graph.lazy import Lazy
from ogive.graph.node import UNKNOWN, operator
from ogive.graph.run import current, refuse
from ogive.sources.filesystem import remote_of
from ogive.sources.locations import located
from ogive.sources.prefetch import start_files


@operator("io.file.read", data=0)
def read(filepaths: Data, /, *, storage_options: Mapping[str, Any] | None = None) -> Data:
    """Read the file that each sample names, and give its bytes as uint8.

    Args:
        filepaths: A path or URL in UTF-8, as a one-dimensional array of uint8 or int8. An eager
            call also takes a string or a `Path`.
        storage_options: What fsspec's driver needs, if the paths are URLs such as `s3://...`.

    Examples:
        >>> read(np.frombuffer(__file__.encode(), np.uint8)).size == os.path.getsize(__file__)
        True
    """
    run = current()
    fs, paths = located([] if filepaths is UNKNOWN else _paths(filepaths), storage_options)
    if not run.size:
        return Lazy.of(Batch(np.empty((0, 0), np.uint8)))
    run.names = paths  # Later operators then name the file in their errors.
    if remote := remote_of(fs):
        remote.describe(paths)
    # The downloads overlap for as long as something refers to them.
    _downloads = start_files(fs, paths, sys.maxsize) if remote else None
    return contents(run, fs, paths)


def _paths(data: Data) -> list[str]:
    if isinstance(data, str | bytes | os.PathLike):
        data = np.frombuffer(os.fsencode(data), np.uint8)
    x = operand(data, on_host=True)
    if x.dtype.name not in ("uint8", "int8") or x.ndim != 1:
        raise ArgumentTypeError(
            f"the input must be a path's bytes, as uint8 with one axis, not {x.dtype} with "
            f"{x.ndim}; use np.frombuffer(path.encode(), np.uint8)"
        )
    # Zeros at the end are padding, with which paths of different lengths fit into one array.
    paths = [os.fsdecode(sample.tobytes().rstrip(b"\0")) for sample in x.batch()]
    refuse(
        np.array([not path or "\0" in path for path in paths], bool),
        lambda i: f"{paths[i][:80]!r} is not a path; give its name, not a file's contents",
        DataError,
    )
    return paths
