"""The job table, from which each program of a launch reads its sample and its tile."""

from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias

import numpy as np
import torch
import triton
import triton.language as tl

from ogive.core import devices
from ogive.core.batch import Batch
from ogive.core.dtypes import Array
from ogive.core.ragged import is_uniform
from ogive.kernels.gpu.launch import Kernel
from ogive.kernels.stages.launch import as_fields
from ogive.kernels.stages.terms import Read, Table

P = ParamSpec("P")
Column: TypeAlias = Any
"""An array with one integer per sample, or one `int` for all, which makes planning much faster."""


class Pending(NamedTuple):
    queue: Callable[[Any], None]
    """Takes the tensor for the output, and queues the work on its device's current stream."""
    working_bytes: int = 0


def deferred(queue: Callable[Concatenate[Any, P], None]) -> Callable[P, Pending]:
    """Turn a function whose first parameter is the output into a planner that returns `Pending`."""
    return lambda *given, **named: Pending(lambda output: queue(output, *given, **named))


def column_of(values: Array) -> Column:
    return values.item(0) if len(values) == 1 or is_uniform(values) else values


def columns_of(rows: Array) -> list[Column]:
    if len(rows) == 1 or is_uniform(rows):
        return list(rows[0].tolist())
    return list(map(column_of, rows.T))


def bits_of(values: Array) -> Column:
    """Encode numbers of any dtype as table fields, for `from_field` to decode."""
    if len(values) == 1:
        return int.from_bytes(values.tobytes().ljust(8, b"\0"), "little", signed=True)
    return as_fields(values)


def ever(condition: Any) -> bool:
    """Tell whether a comparison of columns holds for any sample."""
    return condition if type(condition) is bool else bool(np.count_nonzero(condition))


def mean_of(column: Column) -> int:
    return column if type(column) is int else -(-int(column.sum()) // len(column))


def most_of(column: Column) -> int:
    return column if type(column) is int else int(column.max())


def base_of(origin: Any) -> int:
    """Return the base address of a read's offsets. A stage that has not run is queued first."""
    if isinstance(origin, Batch):
        return 0
    return int((origin if isinstance(origin, torch.Tensor) else origin.memory()).data_ptr())


class Attached(NamedTuple):
    """A field that holds the address of data which is uploaded together with the table."""

    offset: Column


class Jobs:
    """A job table, with one row of fields per sample. A kernel finds its row with `job`."""

    def __init__(self, samples: int, *fields: Column) -> None:
        self.samples, self.fields = samples, list(fields)
        self._attached = bytearray()

    def add(self, *fields: Column) -> int:
        """Append fields, and return the index of the first."""
        self.fields += fields
        return len(self.fields) - len(fields)

    def attach(self, values: Array, offsets: Column = 0) -> int:
        """Upload an array with the table, and add a field that points `offsets` bytes into it."""
        place = self.add(Attached(offsets + len(self._attached)))
        self._attached += values.tobytes() + bytes(-values.nbytes % 16)
        return place

    def add_address(self, read: Read | Table) -> int:
        """Add the field for where a read starts."""
        origin = read.origin
        if isinstance(origin, np.ndarray):
            start = origin.__array_interface__["data"][0]
            return self.attach(origin, column_of(read.offsets) - start)
        base = base_of(origin)
        return self.add(read.offsets + base if base else read.offsets)

    def launch(
        self, kernel: Kernel, device: Any, tiles: Column, *arguments: Any, **constants: Any
    ) -> None:
        """Queue a program for each of each sample's `tiles`."""
        share, samples, firsts = most_of(tiles), None, 0
        if not share:
            return
        if share > 2 * mean_of(tiles):
            # Every row gets `share` programs, so give a large sample several rows rather than give
            # every small one idle programs.
            share = mean_of(tiles)
            counts = -(-tiles // share)
            samples = np.repeat(np.arange(self.samples), counts)
            firsts = (np.arange(len(samples)) - (np.cumsum(counts) - counts)[samples]) * share
        rows, width = self.samples if samples is None else len(samples), 2 + len(self.fields)
        end = rows * width + 1 & -2
        staged = devices.pinned(size := end + len(self._attached) // 8, torch.int64)
        table = torch.empty(size, dtype=torch.int64, device=device)
        words, start = staged.numpy(), table.data_ptr() + 8 * end
        if self._attached:
            words[end:] = np.frombuffer(self._attached, np.int64)
        fields: list[Column] = [tiles, 0]
        fields += [x.offset + start if type(x) is Attached else x for x in self.fields]
        filled = words[: rows * width].reshape(rows, width)
        filled[:] = [x if type(x) is int else 0 for x in fields]
        for i, field in enumerate(fields):
            if type(field) is not int:
                filled[:, i] = field if samples is None or len(field) == 1 else field[samples]
        if samples is not None:
            filled[:, 1] = firsts
        table.copy_(staged, non_blocking=True)
        kernel(device, rows * share, table, width, share, *arguments, **constants)


@triton.jit
def job(table: tl.tensor, width: tl.tensor, share: tl.tensor) -> tl.tensor:
    """Return this program's fields, its tile's index, and whether its sample has such a tile."""
    number = tl.program_id(0) // share.to(tl.int32)
    row = table + number * width
    tile = tl.load(row + 1).to(tl.int32) + (tl.program_id(0) - number * share.to(tl.int32))
    return row + 2, tile, tile < tl.load(row)


@triton.jit
def split(tile: tl.tensor, extent: tl.tensor, size: tl.constexpr) -> tl.tensor:
    """Split one axis off a flat tile index.

    Return the tile's start on it, and the remaining index.
    """
    count = ((extent + (size - 1)) // size).to(tl.int32)
    rest = tile // count
    return (tile - rest * count).to(tl.int64) * size, rest
