"""The one dtype and scale in which the samples of a dataset are pooled."""

from typing import NamedTuple, Self

from ogive.core import dtypes
from ogive.core.dtypes import DType
from ogive.core.errors import DataError, DTypeError
from ogive.core.messages import alternatives, argument
from ogive.sources.catalog import Catalog

PICTURES = ("image", "video")
"""The kinds whose integers are fractions of a full scale, so that bit depths cannot be mixed."""


class Depth(NamedTuple):
    dtype: DType
    full_scale: int | None
    """The value that stands for 1, if the values are unsigned integers."""
    name: str
    """A sample that has this depth."""

    def __str__(self) -> str:
        return f"{self.full_scale.bit_length()}-bit" if self.full_scale else self.dtype.name

    def joined(self, other: Self, catalog: Catalog) -> "Depth":
        """Return a depth that holds both, which is this one if possible."""
        if catalog.unit and other.dtype.kind == "i":
            raise DataError(
                argument("unit", True)
                + f" is ambiguous for {other.name}, which holds signed integers "
                f"({other.dtype}); leave " + argument("unit") + " out"
            )
        if self[:2] == other[:2]:
            return self
        floats = self.dtype.kind == other.dtype.kind == "f"
        if catalog.unit and not floats:
            # 65535 is a multiple of 255, so the usual mix stays integers, and exact.
            low, high = sorted((self, other), key=lambda depth: depth.full_scale or 0)
            if low.full_scale and high.full_scale and high.full_scale % low.full_scale == 0:
                return high
            return Depth(dtypes.FLOAT64, None, self.name)
        if catalog.kind in PICTURES and not floats:
            raise DataError(
                f"{self.name} is {self} but {other.name} is {other}, so their pixels are on "
                "different scales; "
                + argument("unit", True)
                + " maps each to 0..1 by its own depth"
            )
        common = dtypes.common(self.dtype, other.dtype)
        if catalog.kind == "volume" and common is None:
            # Voxels are physical values, whatever their type. Floats hold integers of 32 bits.
            pair = self.dtype, other.dtype
            if all(each.kind == "f" or each.itemsize < 8 for each in pair):
                common = dtypes.common(*map(dtypes.work, pair))
        if common is None:
            raise DTypeError(
                f"{other.name} is {other.dtype}, which cannot be pooled exactly with "
                f"{self.name}, which is {self.dtype}; "
                + alternatives("select or exclude", "use --each, or --select or --exclude")
                + " one of them"
            )
        return self if common is self.dtype else Depth(common, None, other.name)

    def factors(self, full_scale: int | None) -> tuple[int, int]:
        """Return by what to multiply and to divide values of `full_scale`, under `unit`."""
        if self.full_scale and full_scale:
            return self.full_scale // full_scale, 1
        return 1, full_scale or 1
