"""The input of a decoder."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentTypeError
from ogive.fn._operands import operand
from ogive.graph.run import current


def encoded_files(data: Any) -> tuple[list[bytes], Sequence[str]]:
    """Return each sample's bytes, and what errors call it."""
    if isinstance(data, str | os.PathLike):
        raise ArgumentTypeError("the input is a file's bytes, not its path; use Path.read_bytes")
    x = operand(np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data)
    if x.dtype is not UINT8 or x.ndim != 1:
        raise ArgumentTypeError(
            f"the input must be a file's bytes, as uint8 with one axis, not {x.dtype} with {x.ndim}"
        )
    names = x.names or [current().sample(i) for i in range(len(x.shapes))]
    return [_as_bytes(sample) for sample in x.batch()], names


def _as_bytes(sample: Array) -> bytes:
    whole = isinstance(sample.base, bytes) and len(sample.base) == sample.size
    return sample.base if whole and sample.strides == (1,) else sample.tobytes()  # type: ignore[return-value]
