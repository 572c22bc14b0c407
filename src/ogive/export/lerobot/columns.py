"""The numeric columns of a data file as arrays, checked against their features."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ogive.core.dtypes import Array
from ogive.export.lerobot.info import Feature, is_numeric
from ogive.export.lerobot.shards import opened
from ogive.sources.faults import FormatError

BATCH_BYTES = 8 << 20


def frame_bytes(feature: Feature) -> int:
    return math.prod(feature.shape) * max(int(feature.type.bit_width) // 8, 1)


def check_present(file: Any, features: Sequence[Feature]) -> None:
    names = file.schema_arrow.names
    for feature in features:
        if feature.name not in names:
            raise FormatError(f"it has no column {feature.name}, which meta/info.json lists")


def batches(path: str, features: Sequence[Feature]) -> Iterator[list[Array]]:
    """Yield a `(rows, width)` array for each feature. All axes but the last give rows."""
    frames, first = max(BATCH_BYTES // sum(map(frame_bytes, features)), 1), 0
    with opened(path) as file:
        check_present(file, features)
        names = [feature.name for feature in features]
        for batch in file.iter_batches(frames, columns=names, use_threads=False):
            yield [_values(batch.column(x.name), x, first) for x in features]
            first += batch.num_rows
        if first != file.metadata.num_rows:
            raise FormatError(f"it is damaged ({first:,} of its rows can be read)")


def _values(column: Any, feature: Feature, first: int) -> Array:
    shape: list[int] = []

    def fault(what: str, wrong: Any) -> FormatError:
        row = first + int(np.argmax(wrong)) // math.prod(shape)
        return FormatError(f"{feature.name} {what} in row {row:,}; repair or delete its episode")

    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    while True:
        if column.null_count:
            raise fault("has a null", column.is_null().to_numpy(zero_copy_only=False))
        if isinstance(column, pa.FixedSizeListArray):
            width = column.type.list_size
        elif isinstance(column, pa.ListArray | pa.LargeListArray):
            lengths = np.diff(column.offsets.to_numpy())
            width = (*feature.shape[len(shape) :], 1)[0]
            if (wrong := lengths != width).any():
                length = lengths[wrong][0]
                raise fault(f"has {length} values, where meta/info.json says {width},", wrong)
        else:
            break
        shape.append(width)
        column = column.flatten()
        if not width:
            break
    if [n for n in shape if n != 1] != [n for n in feature.shape if n != 1]:
        raise FormatError(
            f"{feature.name} has shape {shape or [1]}, but meta/info.json says {[*feature.shape]}"
        )
    values: Array = _cast(column, feature).to_numpy(zero_copy_only=False)
    return values.reshape(-1, feature.shape[-1])


def _cast(column: Any, feature: Feature) -> Any:
    """Convert to the declared dtype, as LeRobot does when it loads a file."""
    if column.type == feature.type:
        return column
    try:
        if is_numeric(column.type):
            return column.cast(feature.type, safe=not pa.types.is_floating(feature.type))
    except pa.ArrowException:
        pass
    raise FormatError(
        f"{feature.name} holds {column.type} values, but meta/info.json says {feature.type}"
    )
