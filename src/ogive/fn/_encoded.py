"""Validating the input of a decoder, which is the bytes of a file for each sample."""

import os
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ogive.core.batch import Batch
from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentTypeError
from ogive.core.ragged import dense_offsets
from ogive.fn._operands import operand
from ogive.graph.run import SAMPLES_IN_A_SHARD, current


def encoded_files(data: Any) -> tuple[list[Array], Sequence[str]]:
    """Return each sample's bytes, and its name for error messages."""
    batch, names = _checked(data)
    return list(map(np.ascontiguousarray, batch)), names


def encoded_views(data: Any) -> tuple[list[memoryview], Sequence[str]]:
    """Like `encoded_files`, but with views that are quicker than arrays to make and to slice."""
    batch, names = _checked(data)
    if batch._flat is None:
        return [np.ascontiguousarray(sample).data for sample in batch], names
    flat, ends = batch._flat.data, dense_offsets(batch._shapes, 1).tolist()
    return [flat[start:end] for start, end in pairwise(ends)], names


def _checked(data: Any) -> tuple[Batch, Sequence[str]]:
    if isinstance(data, str | os.PathLike):
        raise ArgumentTypeError("the input is a file's bytes, not its path; use Path.read_bytes")
    x = operand(np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data, on_host=True)
    if x.dtype is not UINT8 or x.ndim != 1:
        raise ArgumentTypeError(
            f"the input must be a file's bytes, as uint8 with one axis, not {x.dtype} with {x.ndim}"
        )
    run = current()
    if run.broken is None:
        names = x.names or [run.sample(i) for i in range(run.size)]
    else:  # Skipped samples are listed by name, so the name must be unique across batches.
        numbers = (run.ids % SAMPLES_IN_A_SHARD).tolist()
        names = x.names or [f"sample {number} of the epoch" for number in numbers]
    return x.batch(), names
