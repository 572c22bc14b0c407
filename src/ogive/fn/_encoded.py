"""The input of a decoder."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ogive.core.dtypes import UINT8, Array
from ogive.core.errors import ArgumentTypeError
from ogive.fn._operands import operand
from ogive.graph.run import current


def encoded_files(data: Any) -> tuple[list[Array], Sequence[str]]:
    """Return each sample's bytes, and what errors call it."""
    if isinstance(data, str | os.PathLike):
        raise ArgumentTypeError("the input is a file's bytes, not its path; use Path.read_bytes")
    x = operand(np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data)
    if x.dtype is not UINT8 or x.ndim != 1:
        raise ArgumentTypeError(
            f"the input must be a file's bytes, as uint8 with one axis, not {x.dtype} with {x.ndim}"
        )
    names = x.names or [current().sample(i) for i in range(len(x.shapes))]
    return list(map(np.ascontiguousarray, x.batch())), names
