"""Plans and tallies as bytes.

Merging changes a tally, and Dask may run a task twice on the same input, so tasks exchange bytes.
"""

import io
import pickle
import zlib
from typing import Any

from ogive.core import dtypes
from ogive.core.dtypes import Array
from ogive.kernels.pages import Allowance, Pages, padded


class _Packer(pickle.Pickler):
    limit: float

    def reducer_override(self, value: Any) -> Any:
        """Send only the used part of each page of keys, and none once they pass the limit."""
        if type(value) is not Pages:
            return NotImplemented
        logs = [page[:used] for page, used in value if used]
        overflowed = value.overflowed or sum(log.nbytes for log in logs) > self.limit
        return _pages, (dtypes.of(value.last.dtype), [] if overflowed else logs, overflowed)


def _pages(dtype: dtypes.DType, logs: list[Array], overflowed: bool) -> Pages:
    pages = Pages(dtype, Allowance(0))
    pages.lend(padded([log]) for log in logs)
    pages.overflowed = overflowed
    return pages


def packed(value: object, limit: float) -> bytes:
    """Pack tallies, for `pickle.loads`. They can then be merged and finished, but not scanned."""
    packer = _Packer(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    packer.limit = limit
    packer.dump(value)
    return stream.getvalue()


def zipped(value: object) -> bytes:
    """Pack what goes out with the tasks: plans, which are mostly zeros, and lists of files."""
    return zlib.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL), 1)


def unzipped(parcel: bytes) -> Any:
    return pickle.loads(zlib.decompress(parcel))
